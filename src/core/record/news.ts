// What a new sight of a workflow adds to its story. A reset takes a run back in time, and must take nothing from it.

import { UNVERIFIED, type AuditEntry } from '../audit.js';
import { isFinal, isRewound, type NodeRecord, type Result } from '../operation/record.js';
import { isPending, type UnitProgress } from '../rollout/record.js';
import { nodesOf, type Changes, type Story, type StoryEvent } from './story.js';

/** These move with every step of a workflow, so they are kept only beside real news. */
const RESTLESS = ['changedAt', 'revision', 'rounds'];

/** The first events of a story. */
export function acceptanceOf(story: Story): StoryEvent[] {
  const { audit, changedAt } = story.record;
  const silent = { ...story, record: { ...story.record, audit: [] } } as Story;
  return [{ kind: 'accepted', at: audit[0]?.at ?? changedAt, story: silent }, ...newsInAudit(silent, audit)];
}

/** `isWhole`: the workflow itself has been read, so an end is its last word. */
export function newsIn(known: Story, seen: Story, isWhole: boolean): StoryEvent[] {
  const at = seen.record.changedAt;
  const reset = wasReset(seen) && !known.record.audit.some(isReset) ? [resetAt(at)] : [];
  const audited = newsInAudit(known, [...seen.record.audit, ...reset]);
  if (isOver(known) && !isBack(seen)) return audited;

  const parts: StoryEvent[] = [
    ...(seen.isRecovered && !known.isRecovered ? [{ kind: 'recovered', at } as const] : []),
    ...audited,
    ...newsOfNodes(known, seen),
    ...newsOfUnits(known, seen),
  ];
  const changes = changesFrom(statusOf(known), { ...statusOf(seen), ...standingOf(known, seen) });
  const hasEnded = isWhole && isFinal(seen.record.state) && !known.ending;
  const isNews = hasEnded || parts.length > 0 || Object.keys(changes).some((field) => !RESTLESS.includes(field));
  return [
    ...parts,
    ...(isNews && Object.keys(changes).length > 0 ? [{ kind: 'status', at, changes } as const] : []),
    ...(hasEnded ? [{ kind: 'ended', at } as const] : []),
  ];
}

/** A workflow lists only so many orders without effect, and a reset run lacks the latest. Here all stay. */
export function newsInAudit(known: Story, audit: readonly AuditEntry[]): StoryEvent[] {
  const had = new Map<string, number>();
  const keyOf = ({ at, caller, action, reason, dropped }: AuditEntry): string =>
    JSON.stringify([at, caller.name, action, reason, dropped]);
  for (const key of known.record.audit.map(keyOf)) had.set(key, (had.get(key) ?? 0) + 1);
  return audit.flatMap((entry): StoryEvent[] => {
    const times = had.get(keyOf(entry)) ?? 0;
    had.set(keyOf(entry), times - 1);
    return times > 0 ? [] : [{ kind: 'audited', at: entry.at, entry }];
  });
}

/** It has ended, and its end has been read. */
export function isOver({ ending, record }: Story): boolean {
  return ending !== undefined && isFinal(record.state);
}

/** A later run of ended work shows only if it holds nodes or may start more, since then a person must see it. */
function isBack({ subject, record: { state } }: Story): boolean {
  return subject === 'rollout' ? !isFinal(state) : state === 'Held';
}

/** What no later run can undo. Only a rollout can go on to a better end. */
function standingOf(known: Story, seen: Story): Changes {
  const keepsEnding =
    isFinal(seen.record.state) && (known.subject === 'operation' || known.ending?.state === 'Completed');
  return {
    ...(keepsEnding && known.ending),
    ...(known.subject === 'operation' && known.record.touched && { touched: true }),
  };
}

function statusOf({ record }: Story): Changes {
  return { ...record, audit: undefined, nodes: undefined, units: undefined };
}

const wasReset = (story: Story): boolean => story.subject === 'operation' && story.record.wasReset === true;
const isReset = ({ action }: AuditEntry): boolean => action === 'reset';
const resetAt = (at: number): AuditEntry => ({ at, caller: UNVERIFIED, action: 'reset', values: {}, reason: '' });

function newsOfNodes(known: Story, seen: Story): StoryEvent[] {
  const at = seen.record.changedAt;
  const knowsLess = seen.subject === 'operation' && isRewound(seen.record);
  const before = new Map(nodesOf(known).map((node) => [node.id, node]));
  const joined = nodesOf(seen).filter(({ id }) => !before.has(id));

  // Nodes with the same news share an event.
  const shared = new Map<string, StoryEvent & { ids: string[] }>();
  const share = (id: string, event: StoryEvent & { ids: string[] }, place?: number): void => {
    const key = JSON.stringify([place, event]);
    const first = shared.get(key) ?? event;
    first.ids.push(id);
    shared.set(key, first);
  };
  const places = new Map<StoryEvent, number>();
  for (const node of nodesOf(seen)) {
    const old = before.get(node.id);
    before.delete(node.id);
    if (!old) continue;
    const steps = stepsSince(old, node);
    for (const [place, [phase, time]] of steps.entries()) {
      const event: StoryEvent = { kind: 'phase', at: time, ids: [], phase };
      places.set(event, place);
      share(node.id, event, place);
    }
    const moved = { ...old, phase: steps.at(-1)?.[0] ?? old.phase, timeline: undefined };
    const kept = knowsLess && { phase: moved.phase, results: resultsAfterReset(old, node) };
    const changes = changesFrom(moved, { ...node, ...kept, timeline: undefined });
    if (Object.keys(changes).length > 0) share(node.id, { kind: 'nodes', at, ids: [], changes });
  }
  const placeOf = (event: StoryEvent): number => places.get(event) ?? Number.MAX_SAFE_INTEGER;
  return [
    ...(joined.length > 0 ? [{ kind: 'joined', at, nodes: joined } as const] : []),
    ...(before.size > 0 && !knowsLess ? [{ kind: 'left' as const, at, ids: [...before.keys()] }] : []),
    ...[...shared.values()].sort((a, b) => placeOf(a) - placeOf(b)),
  ];
}

/** The phases that a node has entered since. A run's timeline may have been cut short, or begun anew. */
function stepsSince({ timeline: old }: NodeRecord, { timeline }: NodeRecord): NodeRecord['timeline'] {
  if (old.every(([phase, at], place) => timeline[place]?.[0] === phase && timeline[place][1] === at))
    return timeline.slice(old.length);
  const [lastPhase, lastAt = 0] = old.at(-1) ?? [];
  return timeline.filter(([, at]) => at > lastAt).filter(([phase], place) => place > 0 || phase !== lastPhase);
}

/** A reset run changes no hardware, so all that it can do to a result is forget it. */
function resultsAfterReset(old: NodeRecord, node: NodeRecord): Result[] {
  const kept = old.results.map((result): Result => {
    const now = node.results.find(({ activity }) => activity === result.activity);
    if (result.outcome === 'pending') return now ?? result;
    if (result.outcome !== 'running') return result;
    return { ...result, outcome: 'unknown', detail: 'its run was reset or lost while the job ran' };
  });
  return [...kept, ...node.results.filter(({ activity }) => !kept.some((result) => result.activity === activity))];
}

function newsOfUnits(known: Story, seen: Story): StoryEvent[] {
  if (known.subject !== 'rollout' || seen.subject !== 'rollout') return [];
  const at = seen.record.changedAt;
  return seen.record.units.flatMap((progress, unit): StoryEvent[] => {
    const old = known.record.units[unit];
    return old && (isSame(old, progress) || isForgotten(old, progress)) ? [] : [{ kind: 'unit', at, unit, progress }];
  });
}

/** A unit that waits again does so for its next attempt, unless a reset has made the rollout forget the last. */
function isForgotten(old: UnitProgress, unit: UnitProgress): boolean {
  const gained = (unit.attempt ?? 0) - (old.attempt ?? 0);
  return gained < 0 || (gained === 0 && isPending(unit) && !isPending(old));
}

function changesFrom(old: Changes, now: Changes): Changes {
  const fields = Object.keys({ ...old, ...now }).filter((field) => !isSame(old[field], now[field]));
  return Object.fromEntries(fields.map((field) => [field, now[field] ?? null]));
}

function isSame(a: unknown, b: unknown): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b);
}
