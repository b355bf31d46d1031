// What an operation can be doing or waiting for, and the one place where that is put into words.
import type { Closed } from '../calendar/closed.js';
import { describeOutlook, toMinute } from '../drain/words.js';
import type { Outlook } from '../drain/weigh.js';
import { keyOf } from '../ledger/claim.js';
import { groupKeyOf } from '../ledger/groups.js';
import type { Denial, PauseCause, QueueWait } from '../ledger/messages.js';
import { isFollowed } from '../remediation/ladder.js';
import type { Activity } from '../request/activities.js';
import type { ImpactedNode } from '../request/scope.js';
import { describeGroup } from '../site/group-budgets.js';
import { count, someOf, splitAtCommands } from '../text.js';
import type { OpenChange } from './change-outcome.js';
import { describeCauses, describeHold } from './fault-words.js';
import type { OperationInput } from './input.js';
import { inPhase, nameOf, heldForCause, type NodeRecord, type OperationRecord, type Wait } from './record.js';
import { TRAY_COUNT } from '../stored-names.js';

export type Reason =
  | { kind: 'admission' | 'ledger-full' | 'ledger-away' | 'starting' | 'held' | 'retrying' | 'mended' | 'given-back' }
  | { kind: 'ledger-silent' | 'lost-job'; until: number }
  | { kind: 'queue'; wait: QueueWait }
  | { kind: 'calendar'; closed: Closed }
  | { kind: 'lending' }
  | { kind: 'mending'; words: string; until: number }
  | { kind: 'requeued' | 'taking-over' | 'ended'; why: string }
  | { kind: 'site'; why: string; until?: number }
  | { kind: 'health' | 'guarding'; nodes: NodeRecord[] }
  | { kind: 'dear'; outlook: Outlook }
  | { kind: 'resting'; why: string }
  | { kind: 'booked'; nodes: NodeRecord[]; until: number; lastUser?: string; unbookable: NodeRecord[]; error?: string }
  | { kind: 'users'; nodes: NodeRecord[]; until: number; isEvicting: boolean; error?: string }
  | { kind: 'conflict'; activity: Activity | 'take' | 'remedy'; operation?: string; until: number }
  | { kind: 'submitting'; activity: Activity; nodes: NodeRecord[]; by: (string | undefined)[]; titles?: string }
  | { kind: 'updater'; activity: Activity; why?: string }
  | { kind: 'jobs'; activity: Activity; changes: OpenChange[]; until: number; problem?: string }
  | { kind: 'check'; name: string; nodes: NodeRecord[]; until: number }
  | { kind: 'taken'; nodes: NodeRecord[]; until: number; isOverdue: boolean }
  | { kind: 'recovery' | 'release'; nodes: NodeRecord[]; until: number };

type Subject = { record: OperationRecord; input: OperationInput };

/** The reason in words and, if it is a wait, as data. Who was evicted, and that a node was opened, is said to the end. */
export function explain(op: Subject, reason: Reason): { reason: string; wait?: Wait } {
  const explained = explainReason(op, reason);
  const { nodes, evicted = [] } = op.record;
  const remarks = [describeOpenings(nodes, 2), evicted.length > 0 ? `Evicted ${someOf(evicted, 5, '; ')}` : ''].filter(
    Boolean,
  );
  if (remarks.length === 0) return explained;
  const [words, ...commands] = splitAtCommands(explained.reason);
  const offers = commands.length > 0 ? `. ${commands.join('; ')}` : '';
  return { ...explained, reason: `${[words, ...remarks].join('. ')}${offers}` };
}

function explainReason({ record, input }: Subject, reason: Reason): { reason: string; wait?: Wait } {
  const first = 'nodes' in reason ? reason.nodes[0]?.id : undefined;
  const until = 'until' in reason ? reason.until : undefined;
  const deadline = new Date(until ?? 0).toISOString();
  const waiting = (kind: Wait['kind'], words: string, more?: Partial<Wait>): { reason: string; wait: Wait } => ({
    reason: words,
    wait: { kind, node: first, until, ...more },
  });

  switch (reason.kind) {
    case 'admission':
      return waiting('ledger', 'waiting for admission');
    case 'ledger-full':
      return waiting('ledger', 'waiting for room in the ledger, which is full');
    case 'ledger-away':
      return waiting(
        'ledger',
        'waiting for the admission ledger, which is not running; any "mnme serve" starts it again',
      );
    case 'ledger-silent':
      return waiting('ledger', `waiting for the admission ledger, which does not answer, until ${deadline} at most`);
    case 'queue':
      return explainQueueWait(reason.wait, record.nodes);
    case 'calendar': {
      const { why, opensAt, isFreeze } = reason.closed;
      return waiting(isFreeze ? 'freeze' : 'window', `waiting for the calendar: ${why}`, { until: opensAt });
    }
    case 'lending':
      return waiting(
        'riders',
        'its own work is done; it keeps its nodes empty for the operations that were waiting for them',
      );
    case 'requeued':
      return waiting('ledger', `queueing again: ${reason.why}`);
    case 'site':
      return waiting('site', `waiting to ${until ? `go on, until ${deadline} at most` : 'start'}: ${reason.why}`);
    case 'health': {
      const wayPast = 'mend them, or cancel and send the request again with --ignore-alert for each classification';
      return waiting('health', `waiting for the health of ${describeNotes(reason.nodes)}; ${wayPast}`);
    }
    case 'starting':
      return { reason: 'starting' };
    case 'guarding':
      return { reason: `guarding ${count(reason.nodes.length, 'node')}` };
    case 'dear':
      return waiting('price', `waiting for a cheaper moment: ${describeOutlook(reason.outlook)}`);
    case 'resting':
      return waiting('price', `waiting for a cheaper moment: it gave its nodes back, as ${reason.why}`);
    case 'booked': {
      const { nodes, lastUser, unbookable, error } = reason;
      const parts = [
        `${count(nodes.length, 'node')} booked from ${toMinute(reason.until)}, and open to jobs that end before then`,
        lastUser && `the last to leave is ${lastUser}`,
        unbookable.length > 0 && `drained in place of a booking: ${describeNotes(unbookable)}`,
        error && `last error: ${error}`,
      ];
      return waiting('booking', parts.filter(Boolean).join('; '));
    }
    case 'users': {
      const { isEvicting, nodes, error } = reason;
      const yields = input.patience && !record.touched ? 'gives them back' : 'gives up';
      const then = isEvicting ? 'gives up' : input.timings.onGraceExpiry === 'fail' ? yields : 'evicts';
      const now = `${isEvicting ? 'evicting' : 'waiting for'} ${describeNotes(nodes)}`;
      return waiting('users', `${now}; it ${then} at ${deadline}${error ? `; last error: ${error}` : ''}`);
    }
    case 'conflict': {
      const { activity, operation } = reason;
      return waiting('operation', `${activity} is waiting for ${describeConflict(operation)}`, { operation });
    }
    case 'submitting':
      return {
        reason: `${reason.activity}: asking ${nameUpdaters(reason.by)} to start on ${count(reason.nodes.length, 'node')}${reason.titles ? ` (${reason.titles})` : ''}`,
      };
    case 'updater':
      return waiting('updater', `${reason.activity} has not started yet, and will be tried again: ${reason.why}`);
    case 'jobs': {
      const { activity, changes, problem } = reason;
      const what = `${describeChanges(changes)}${problem ? ` (${problem})` : ''}`;
      return waiting('hardware', `${activity}: waiting for ${what}, until ${deadline} at most`, {
        node: changes[0]?.id,
      });
    }
    case 'check': {
      const faults = describeCauses(inPhase(record, 'held'));
      const check = `check ${reason.name} on ${count(reason.nodes.length, 'node')}`;
      return waiting(
        'check',
        `waiting for ${check}, until ${deadline} at most${faults && `. Held meanwhile: ${faults}`}`,
      );
    }
    case 'taken': {
      const has = `${input.accepted.caller.name} has ${count(reason.nodes.length, 'node')}`;
      const words = reason.isOverdue
        ? `${has}, and the time ran out at ${deadline}; they stay out, as hands may be inside`
        : `safe to touch: ${has} until ${deadline}`;
      const ways = `"mnme give-back ${record.id}" checks and returns them; "mnme extend ${record.id} --for ..." adds time`;
      return waiting('give-back', `${words}. ${ways}`);
    }
    case 'lost-job':
      return waiting('hardware', `not safe to touch: a job that nobody follows may be running until ${deadline}`);
    case 'given-back':
      return { reason: 'its nodes have been given back' };
    case 'recovery':
      return waiting(
        'health',
        `waiting for the health of ${describeNotes(reason.nodes)}; it holds them at ${deadline}`,
      );
    case 'release':
      return waiting(
        'release',
        `waiting for the release of ${describeNotes(reason.nodes)}; it holds them at ${deadline}`,
      );
    case 'mending':
      return waiting('remedy', `${reason.words}, until ${deadline}`);
    case 'held':
      if (record.isRetirement)
        return waiting(
          'reinstatement',
          `it is away for repair: ${input.request.reason}; "mnme reinstate" brings it back`,
        );
      if (isFollowed(record) && heldForCause(record).length > 0)
        return waiting(
          'remedy',
          `the next remedy follows, as this one did not mend it: ${describeCauses(record.nodes)}`,
        );
      return waiting('person', describeHold(record, input.request.releaseOnFailure), {
        node: inPhase(record, 'held')[0]?.id,
      });
    case 'retrying':
      return { reason: 'trying again' };
    case 'mended':
      return { reason: 'the fault that its nodes were held for has been mended' };
    case 'taking-over':
      return waiting('ledger', `${reason.why}; asking the ledger what it held`);
    case 'ended':
      return { reason: reason.why };
  }
}

const PAUSED: Record<PauseCause, string> = {
  admin: 'an admin has paused the site',
  breaker: 'the breaker has paused the site after repeated failures',
  rebuild: 'the site is paused because its ledger was rebuilt',
};

export const DENIALS: Record<Denial, string> = {
  expired: 'it expired before it could start',
  'over-budget': 'it takes out more trays than the budget ever allows',
  'nothing-to-repair': 'the operation that it repairs no longer holds any node',
};

/** The ledger knows nodes only by their keys, so their names come from `nodes`. */
export function explainQueueWait(wait: QueueWait, nodes: readonly ImpactedNode[]): { reason: string; wait: Wait } {
  const node =
    'node' in wait
      ? nodes.find(({ id, aliases }) => keyOf(id) === wait.node || aliases?.includes(wait.node))
      : undefined;
  const name = node ? nameOf(node) : 'a node';
  const waiting = (kind: Wait['kind'], what: string, until?: number): { reason: string; wait: Wait } => ({
    reason: `waiting ${what}`,
    wait: { kind, node: node?.id, operation: 'on' in wait ? wait.on : undefined, until },
  });
  switch (wait.for) {
    case 'start':
      return waiting('start-time', `for its start time, ${new Date(wait.at).toISOString()}`, wait.at);
    case 'resume':
      return waiting('resume', `for "mnme resume": ${PAUSED[wait.cause]}`);
    case 'held':
      return waiting('held-node', `for ${name}, which is held; "mnme status ${wait.on}" says how to free it`);
    case 'holder':
      return waiting('operation', `for operation ${wait.on}, which is working on ${name}`);
    case 'turn':
      return waiting('operation', `for operation ${wait.on}, which is ahead in the queue for ${name}`);
    case 'ride':
      return waiting('operation', `for operation ${wait.on}, on whose drain it will run`);
    case 'slot':
      return waiting('ledger', 'its turn to start, as many operations are starting at once');
    case 'rebuild':
      return waiting('ledger', 'for the ledger to start');
    case TRAY_COUNT:
      return waiting(
        'tray-count',
        'for a count of the trays that are down, which the budget needs; if this lasts, run "mnme doctor"',
      );
    case 'budget': {
      const stuck = wait.stuck ? ', and held or down trays leave too few' : '';
      const group = nodes
        .flatMap(({ budgetGroups = [] }) => budgetGroups)
        .find((one) => groupKeyOf(one) === wait.group);
      const most = `at most ${count(wait.limit, 'tray')}`;
      if (!group) return waiting('budget', `for budget: ${most} may be out of service${stuck}`);
      if (wait.out !== undefined)
        return waiting('budget', `for budget: ${describeGroup(group)} has ${wait.out} of ${wait.limit} out`);
      return waiting(
        'budget',
        `for budget: ${describeGroup(group)} may have ${most} out${stuck || ', and older work waits for them'}`,
      );
    }
  }
}

export function describeOpening({ guard, user }: NonNullable<NodeRecord['opened']>): string {
  return `opened in ${guard} by someone else while it was out of service${user ? `, and in use by ${user}` : ''}`;
}

export function describeOpenings(nodes: readonly NodeRecord[], most: number): string {
  return someOf(
    nodes.flatMap((node) => (node.opened ? `${nameOf(node)} was ${describeOpening(node.opened)}` : [])),
    most,
    '; ',
  );
}

export function describeMissingGuard(guard: string): string {
  return `the guard ${guard} is no longer in the site file, and may have its mark; put the guard back and restart mnme`;
}

export function describeConflict(operation: string | undefined): string {
  return operation ? `operation ${operation} to end its work on the same nodes` : 'the ledger to be rebuilt';
}

function nameUpdaters(by: readonly (string | undefined)[]): string {
  return [...new Set(by.map((name) => name ?? 'RMS'))].join(' and ');
}

const STAGES: Record<OpenChange['stage'], (updater: string) => string> = {
  job: (updater) => `${updater} to finish`,
  blocked: () => "someone else's job to leave",
  verify: () => 'the read-back of',
  lost: (updater) => `proof, as ${updater}'s answer was lost, from`,
};

function describeChanges(changes: readonly OpenChange[]): string {
  const waits = Object.entries(STAGES).flatMap(([stage, what]) => {
    const nodes = changes.filter((change) => change.stage === stage);
    return nodes.length > 0 ? [`${what(nameUpdaters(nodes.map(({ by }) => by)))} ${count(nodes.length, 'node')}`] : [];
  });
  const steps = someOf([...new Set(changes.flatMap(({ trail }) => trail?.step.title ?? []))], 2);
  return waits.join(' and ') + (steps && ` (${steps})`);
}

/** "3 nodes: gpu-01 (slurm: job 7), gpu-02 (slurm: job 7) and 1 more" */
export function describeNotes(nodes: readonly NodeRecord[]): string {
  return `${count(nodes.length, 'node')}: ${someOf(
    nodes.map((node) => `${nameOf(node)} (${node.note})`),
    2,
  )}`;
}
