// The notices that follow from what is stored. They come from timelines and the audit wherever those tell, so that an
// event that was over before anyone looked is still found.
import type { AuditEntry } from '../audit.js';
import {
  commandsForOperation,
  commandsForRollout,
  RESUME_SITE,
  SEE_MESH,
  withoutCommands,
} from '../operation/next-commands.js';
import { isTaken, type NodeRecord, type OperationRecord, type State } from '../operation/record.js';
import type { Timing } from '../record/story.js';
import { HOLD, isFollowed } from '../remediation/ladder.js';
import { isPausedByPerson, type RolloutRecord } from '../rollout/record.js';
import { DAY } from '../time.js';
import type { Notice, NoticeType } from './notice.js';
import { noticesOfStartBooking } from './start-booking.js';

const WAITS: Record<string, string> = { booked: 'booking', draining: 'users' };

export function noticesOfOperation(record: OperationRecord): Notice[] {
  const { id, state, summary, audit, changedAt, wait } = record;
  const reason = withoutCommands(record.reason);
  const nodes = record.nodes.filter(({ phase }) => phase !== 'elsewhere');
  const notice = (
    type: NoticeType,
    which: number,
    at: number,
    about: NodeRecord[],
    more?: Partial<Notice>,
  ): Notice => ({
    key: `${type}-${id}-${which}`,
    type,
    subject: 'operation',
    id,
    summary,
    reason,
    nodes: about.map(({ id, hostname }) => ({ id, hostname })),
    command: `mnme status ${id}`,
    at,
    ...more,
  });

  const forTenants = (['booked', 'draining'] as const).flatMap((type) =>
    [...entries(nodes, type, (at) => at)].map(([at, batch]) => {
      const until = wait?.kind === WAITS[type] ? wait?.until : undefined;
      return notice(type, at, at, batch.nodes, { until });
    }),
  );
  const evictions = audit
    .filter(({ action, dropped }) => action === 'evict' && !dropped)
    .map(({ at, values, reason }) =>
      notice('evicted', at, at, inPhaseAt(nodes, 'draining', at), { reason, users: values.users?.split('; ') }),
    );

  // Nodes are held one after another while the rest return, and that is one hold until a person answers it.
  const holdAt = (time: number): number =>
    answersIn(audit, ['retry', 'force-release']).filter(({ at }) => at < time).length;
  const present = holdAt(Infinity);
  const holds = [...entries(nodes, 'held', holdAt)].flatMap(([hold, { at, nodes: held }]) => {
    if (state === 'In Progress' && hold === present) return [];
    const stands =
      state === 'Held' &&
      held.some(({ phase, timeline }) => phase === 'held' && holdAt(timeline.at(-1)?.[1] ?? 0) === hold);
    return stands
      ? notice('held', hold, at, held, { command: commandsForOperation(record)[0]?.command })
      : notice('held', hold, at, held, { reason: `it was held, and is now ${state}: ${reason}` });
  });

  const { take } = record;
  const command = commandsForOperation(record)[0]?.command;
  const ofTake = take
    ? [
        notice('ready', 0, take.readyAt, nodes, { command, until: take.until }),
        ...(isTaken(record) && state === 'Held' ? [notice('held', take.until, take.until, nodes, { command })] : []),
      ]
    : [];

  // The ladder's last step tells of all that went before it.
  const { remedy } = record;
  const isExpected = record.isRetirement ?? (isFollowed(record) && !nodes.some(({ stuck }) => stuck));
  const faulty = nodes.filter(({ causes }) => causes.length > 0);
  const targets = nodes.filter(({ target }) => target);
  return [
    ...noticesOfStartBooking(record),
    ...forTenants,
    ...evictions,
    ...ofTake,
    ...(isExpected ? [] : holds),
    ...(state === 'Failed' && (!remedy || (remedy.name === HOLD && !record.touched))
      ? [notice('failed', 0, changedAt, faulty.length > 0 ? faulty : targets)]
      : []),
    ...(state === 'Completed' ? [notice('completed', 0, changedAt, targets)] : []),
  ];
}

/** The nodes that entered a phase, in groups. One that slips from guarded back to draining has not entered it anew. */
function entries(
  nodes: readonly NodeRecord[],
  wanted: string,
  groupOf: (at: number) => number,
): Map<number, { at: number; nodes: NodeRecord[] }> {
  const groups = new Map<number, { at: number; nodes: NodeRecord[] }>();
  for (const node of nodes) {
    for (const [place, [phase, at]] of node.timeline.entries()) {
      const before = node.timeline[place - 1]?.[0];
      if (phase !== wanted || (phase === 'draining' && (before === 'guarded' || before === 'draining'))) continue;
      const group = groups.get(groupOf(at)) ?? { at, nodes: [] };
      if (group.nodes.at(-1) !== node) group.nodes.push(node);
      groups.set(groupOf(at), group);
    }
  }
  return groups;
}

function inPhaseAt(nodes: readonly NodeRecord[], phase: string, time: number): NodeRecord[] {
  return nodes.filter(({ timeline }) => timeline.findLast(([, at]) => at <= time)?.[0] === phase);
}

function answersIn(audit: readonly AuditEntry[], actions: readonly string[]): AuditEntry[] {
  return audit.filter(({ action, dropped }) => actions.includes(action) && !dropped);
}

/** When open work becomes overdue, and why. Patient work that has no time to finish by is never late. */
export function dueOf({ from, finishBy, isPatient }: Timing, state: State): { at: number; why: string } | undefined {
  if (finishBy !== undefined) return { at: finishBy, why: `it was to finish by ${new Date(finishBy).toISOString()}` };
  return state === 'Scheduled' && !isPatient ? { at: from + DAY, why: 'it has waited a day to start' } : undefined;
}

export function overdueNotice(
  about: Omit<Notice, 'key' | 'type' | 'command' | 'at'>,
  due: { at: number; why: string },
): Notice {
  const reason = `${due.why}: ${withoutCommands(about.reason)}`;
  return {
    ...about,
    key: `overdue-${about.id}`,
    type: 'overdue',
    reason,
    command: `mnme status ${about.id}`,
    at: due.at,
  };
}

/** Without its nodes, which only its operations know. */
export function noticeOfRollout(id: string, summary: string, record: RolloutRecord): Notice | undefined {
  const { state, audit, changedAt: at } = record;
  const types: Partial<Record<typeof state, NoticeType>> = {
    Held: isPausedByPerson(id, record) ? 'paused' : 'held',
    Failed: 'failed',
    Completed: 'completed',
  };
  const type = types[state];
  if (!type) return undefined;
  const spell = state === 'Held' ? `-${answersIn(audit, ['resume']).length}` : '';
  const command = commandsForRollout(id, record)[0]?.command ?? '';
  return {
    key: `${type}-${id}${spell}`,
    type,
    subject: 'rollout',
    id,
    summary,
    reason: withoutCommands(record.reason),
    nodes: [],
    command,
    at,
  };
}

export function noticeOfPause({ by, reason, at }: { by: string; reason: string; at: number }): Notice {
  const summary = `the site was paused by ${by}`;
  return {
    key: `paused-site-${at}`,
    type: 'paused',
    subject: 'site',
    summary,
    reason,
    nodes: [],
    command: RESUME_SITE.command,
    at,
  };
}

export function noticeOfRecord(why: string, since: number): Notice {
  return {
    key: `paused-record-${since}`,
    type: 'paused',
    subject: 'site',
    summary: 'the record is behind, so notices, soaks and the baseline are waiting',
    reason: why,
    nodes: [],
    command: 'mnme doctor --site SITE_FILE',
    at: since,
  };
}

export interface MeshTrouble {
  mesh: string;
  since: number;
  problems: string[];
  needsPerson?: string;
  nodes: readonly string[];
}

/** One when the trouble begins, and another if automatic recovery gives up. */
export function noticeOfMesh({ mesh, since, problems, needsPerson, nodes }: MeshTrouble): Notice {
  return {
    key: `mesh-${since}-${needsPerson ? 'person' : 'down'}-${encodeURIComponent(mesh).replaceAll('.', '%2E')}`,
    type: 'mesh',
    subject: 'mesh',
    summary: `mesh ${mesh} ${needsPerson ? 'needs a person' : 'has a problem'}`,
    reason: problems.join('; '),
    nodes: nodes.map((id) => ({ id })),
    command: SEE_MESH.command,
    at: since,
  };
}
