// Which nodes may go back into service, and when they have.
import type { Note } from '../site/guarding.js';
import { count, someOf } from '../text.js';
import { dependentsOf, faultyNodes, isUnfinished, recordResult } from './causes.js';
import { isForced, setPhase, setStatus, type Operation } from './operation.js';
import { describeCauses } from './fault-words.js';
import { describeMissingGuard } from './reasons.js';
import { inPhase, nameOf, nodesOut, setNotes, type NodeRecord, type State } from './record.js';
import { holdMixedDomains } from './together.js';
import { trayTimeOf } from './tray-time.js';

/** What the guards say of nodes that have been released. */
export interface MarksSeen {
  /** Those that still carry something of ours, or of which a guard cannot say. */
  marked: Note[];
  /** Those that someone else keeps out of service. */
  others: Note[];
  missingGuard?: string;
}

export interface HealthSeen {
  unwell: Note[];
  missingGuard?: string;
}

/** Work that is still pending now will not run. */
export function closeResults(op: Operation): void {
  if (op.stop?.kind === 'requeue') return;
  for (const node of op.record.nodes) {
    for (const { activity, outcome } of node.results) {
      if (outcome === 'pending')
        recordResult(node, op.input.work, { activity, outcome: 'not-run', detail: 'the operation stopped first' });
    }
  }
  holdMixedDomains(op);
}

export function holdFaultyNodes(op: Operation): void {
  if (isForced(op)) return;
  const sources = dependentsOf(op.record, faultyNodes(op.record, op.input.request.releaseOnFailure));
  const held = undecided(op).filter(({ id }) => sources.has(id));
  setPhase(op, 'held', held);
  for (const node of held) {
    const source = sources.get(node.id);
    node.note = source === node.id ? describeCauses([node], false) : `it depends on ${source}`;
  }
}

/** Out of service, and neither held nor on the way back. */
function undecided({ record }: Operation): NodeRecord[] {
  return inPhase(record, 'booked', 'draining', 'guarded', 'updating');
}

/** A node that is released in spite of its failure is not expected to look well. */
export function expectedHealthy(op: Operation): NodeRecord[] {
  // They were healthy when it lent them, and its riders may be restarting them now.
  if (op.record.isLending) return [];
  return undecided(op).filter(({ causes }) => causes.length === 0);
}

/** Says how the wait for health has ended, or else which nodes need wait no longer. */
export function recordHealthSeen(
  op: Operation,
  seen: HealthSeen,
  until: number,
): 'healthy' | 'sick' | 'unseen' | NodeRecord[] {
  const holdFor = (node: NodeRecord, detail: string): void =>
    void node.causes.push({ of: 'health', unknown: false, detail });
  if (seen.missingGuard) {
    for (const node of expectedHealthy(op)) holdFor(node, describeMissingGuard(seen.missingGuard));
    return 'unseen';
  }
  const unwell = setNotes(expectedHealthy(op), seen.unwell);
  if (unwell.length === 0) return 'healthy';
  if (op.now >= until) {
    for (const node of unwell) holdFor(node, `it did not come back healthy: ${node.note}`);
    return 'sick';
  }
  setStatus(op, { kind: 'recovery', nodes: unwell, until });
  if (op.hasRiders) return [];
  const waiting = dependentsOf(op.record, unwell);
  return undecided(op).filter(({ id }) => !waiting.has(id));
}

/** Once the faulty are held, all the rest. A forced release holds none. */
export function nodesToRelease(op: Operation): NodeRecord[] {
  return isForced(op) ? nodesOut(op.record) : undecided(op);
}

export function startReturning(op: Operation, nodes: readonly NodeRecord[]): void {
  setPhase(op, 'returning', nodes);
  for (const node of nodes) node.stuck = undefined;
}

/** Returns the nodes whose marks are worth removing again. Those that are not back by `until` are held. */
export function recordMarksSeen(
  op: Operation,
  nodes: readonly NodeRecord[],
  seen: MarksSeen,
  until: number,
  error?: string,
): NodeRecord[] {
  const ours = nodes.filter(({ phase }) => phase !== 'moved');
  const { missingGuard } = seen;
  const marked = missingGuard ? ours.map(({ id }) => ({ id, note: describeMissingGuard(missingGuard) })) : seen.marked;
  const late = new Set(setNotes(ours, marked));
  const back = ours.filter((node) => !late.has(node));
  setPhase(op, 'returned', back);
  for (const node of back) node.stuck = undefined;
  for (const node of setNotes(back, seen.others))
    node.note = `still out of service, by a mark that is not this operation's: ${node.note}`;

  if (op.now < until && !missingGuard) {
    if (late.size > 0) setStatus(op, { kind: 'release', nodes: [...late], until });
    return [...late];
  }
  for (const node of late) {
    const note = `a guard will not release it (${[node.note, error].filter(Boolean).join('; ')})`;
    setPhase(op, 'held', [node]);
    Object.assign(node, { stuck: true, note });
  }
  // Nobody is left to ask, so a forced release need not be given twice.
  if (missingGuard && isForced(op) && until > 0) abandonMarks(op, [...late]);
  return [];
}

/** An admin has ordered these nodes freed, whatever the guards do. */
export function abandonMarks(op: Operation, nodes: readonly NodeRecord[]): void {
  for (const node of nodes.filter(({ stuck, phase }) => stuck && phase === 'held')) {
    const note = `freed by force; remove its mark by hand, as ${node.note}`;
    setPhase(op, 'returned', [node]);
    Object.assign(node, { stuck: undefined, note });
  }
}

export interface Ending {
  state: State;
  reason: string;
}

export function finish(op: Operation): Ending {
  closeResults(op);
  const { state, reason } = endingOf(op);
  if (op.stop?.kind === 'gave-way') op.record.gaveWay = true;
  op.effects.push({ kind: 'time-spent', trayTime: trayTimeOf(op.record.nodes, op.now) });
  setStatus(op, { kind: 'ended', why: reason }, state);
  return { state, reason: op.record.reason };
}

function endingOf({ stop, record }: Operation): Ending {
  const faults = describeCauses(record.nodes.filter(({ phase }) => phase !== 'elsewhere'));
  const unfinished = record.nodes.filter(({ results }) => results.some(isUnfinished));
  if (record.isRetirement && stop?.kind === 'failed')
    return { state: 'Completed', reason: 'its tray is being reinstated' };
  if (stop) {
    const state = stop.kind === 'cancelled' || stop.kind === 'gave-way' ? 'Cancelled' : 'Failed';
    return { state, reason: faults ? `${stop.reason}. ${faults}` : stop.reason };
  }
  if (faults || unfinished.length > 0)
    return {
      state: 'Failed',
      reason:
        faults || `${count(unfinished.length, 'node')} not updated: ${someOf(unfinished.map(whyUnfinished), 2, '; ')}`,
    };
  const done = `${count(record.nodes.filter(({ target }) => target).length, 'node')} ${record.take ? 'given back' : 'done'}`;
  return { state: 'Completed', reason: record.checks ? `${done}, and checked by ${record.checks.join(', ')}` : done };
}

function whyUnfinished(node: NodeRecord): string {
  return `${nameOf(node)}: ${node.results.find(isUnfinished)?.detail}`;
}
