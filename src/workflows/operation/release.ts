import { conclude, dependentsOf, describeCauses, faultyNodes } from '../../core/operation/causes.js';
import { annotate, describeNotes, inPhase, refsOf, takenOut, type NodeRecord } from '../../core/operation/record.js';
import type { Note } from '../../core/site/guarding.js';
import { count } from '../../core/text.js';
import type { Operation } from './operation.js';
import { observe, read, request } from './steps.js';

/** Step 4: releases each node as soon as it is safe, and holds those that are not. */
export async function releaseSafeNodes(op: Operation): Promise<void> {
  const { record } = op;
  closeResults(op);
  if (record.touched) await releaseAsTheyRecover(op);
  holdTheFaulty(op);
  await release(op, op.isForced ? takenOut(record) : outOfService(op));
}

async function releaseAsTheyRecover(op: Operation): Promise<void> {
  const { record } = op;
  const deadline = Date.now() + op.timings.returnTimeoutMs;
  // A node that is released in spite of its failure is not expected to look well.
  const expected = (): NodeRecord[] => outOfService(op).filter(({ causes }) => causes.length === 0);
  holdTheFaulty(op);
  if (expected().length === 0) return;

  const sights = observe('lookAtHealth', {
    summary: 'Wait for the nodes to be healthy',
    input: () => ({
      ticket: op.ticket,
      nodes: expected().map(({ id, kind, hostname, baseline, oldBoots }) => ({
        id,
        kind,
        hostname,
        baseline,
        oldBoots,
      })),
    }),
    pollMs: op.timings.guardPollMs,
    deadline: () => deadline,
    interrupted: () => op.isForced,
  });
  for await (const sight of sights) {
    const unwell = annotate(expected(), sight.unwell);
    if (unwell.length === 0) return;
    if (Date.now() >= deadline) {
      for (const node of unwell)
        node.causes.push({ of: 'health', unknown: false, detail: `it did not come back healthy: ${node.note}` });
      return;
    }
    op.say(`waiting for the health of ${describeNotes(unwell)}; it holds them at ${new Date(deadline).toISOString()}`);
    const waiting = dependentsOf(record, unwell);
    await release(
      op,
      outOfService(op).filter(({ id }) => !waiting.has(id)),
    );
  }
}

function outOfService({ record }: Operation): NodeRecord[] {
  return inPhase(record, 'draining', 'guarded', 'updating');
}

/** Work that is still pending now will not run. */
export function closeResults(op: Operation): void {
  if (op.stop?.kind === 'requeue') return;
  for (const node of op.record.nodes) {
    for (const { activity, outcome } of node.results) {
      if (outcome === 'pending')
        conclude(node, op.input.work, { activity, outcome: 'not-run', detail: 'the operation stopped first' });
    }
  }
}

function holdTheFaulty(op: Operation): void {
  if (op.isForced) return;
  const faulty = faultyNodes(op.record, op.request.releaseOnFailure);
  const sources = dependentsOf(op.record, faulty);
  const held = outOfService(op).filter(({ id }) => sources.has(id));
  op.move('held', held);
  for (const node of held) {
    const source = sources.get(node.id);
    node.note = source === node.id ? describeCauses([node], false) : `it depends on ${source}`;
  }
}

export async function release(op: Operation, nodes: readonly NodeRecord[]): Promise<void> {
  if (nodes.length === 0) return;
  op.move('returning', nodes);
  for (const node of nodes) node.stuck = undefined;
  await removeMarks(op, nodes);
}

function removeMarks(op: Operation, nodes: readonly NodeRecord[]): Promise<string | undefined> {
  const owners = [op.record.id, ...op.record.predecessors];
  return request('releaseNodes', `Release ${count(nodes.length, 'node')}`, op.ticket, refsOf(nodes), owners);
}

/** Step 5: waits until the guards say that the released nodes are back. Those that are not by the deadline are held. */
export async function waitUntilReturned(op: Operation): Promise<void> {
  const returning = (): NodeRecord[] => inPhase(op.record, 'returning');
  if (returning().length === 0) return;
  const deadline = Date.now() + op.timings.returnTimeoutMs;
  let complaint: string | undefined;

  const sights = observe('lookAtMarks', {
    summary: 'Wait for the nodes to be back in service',
    input: () => ({ ticket: op.ticket, nodes: refsOf(returning()) }),
    pollMs: op.timings.guardPollMs,
    deadline: () => deadline,
    repeats: () => true,
    interrupted: () => op.abandonMarks,
  });
  for await (const sight of sights) {
    const late = welcomeBack(op, returning(), sight);
    if (late.length === 0) return;
    if (Date.now() >= deadline) return holdStuck(op, late, complaint);
    op.say(`waiting for the release of ${describeNotes(late)}; it holds them at ${new Date(deadline).toISOString()}`);
    complaint = await removeMarks(op, late);
  }
  await abandon(op, returning());
}

/** One more try at releasing these nodes. Returns those that are still marked. */
export async function releaseAgain(op: Operation, nodes: readonly NodeRecord[]): Promise<NodeRecord[]> {
  const complaint = await removeMarks(op, nodes);
  const sight = await read('lookAtMarks', 'See whether the nodes are back', {
    ticket: op.ticket,
    nodes: refsOf(nodes),
  });
  const late = welcomeBack(
    op,
    nodes.filter(({ phase }) => phase !== 'moved'),
    sight,
  );
  holdStuck(op, late, complaint);
  return late;
}

/** An admin has ordered these nodes freed, whatever the guards do. */
export async function abandon(op: Operation, nodes: readonly NodeRecord[]): Promise<void> {
  if (nodes.length === 0) return;
  for (const node of await releaseAgain(op, nodes)) {
    const { note } = node;
    op.move('returned', [node]);
    Object.assign(node, { stuck: undefined, note: `freed by force; remove its mark by hand, as ${note}` });
  }
}

function welcomeBack(
  op: Operation,
  nodes: readonly NodeRecord[],
  sight: { marked: Note[]; others: Note[] },
): NodeRecord[] {
  const late = new Set(annotate(nodes, sight.marked));
  const back = nodes.filter((node) => !late.has(node));
  op.move('returned', back);
  for (const node of annotate(back, sight.others))
    node.note = `still out of service, by a mark that is not this operation's: ${node.note}`;
  for (const node of back) node.stuck = undefined;
  return [...late];
}

function holdStuck(op: Operation, nodes: readonly NodeRecord[], complaint: string | undefined): void {
  for (const node of nodes) {
    const note = `a guard will not release it (${complaint ?? node.note})`;
    op.move('held', [node]);
    Object.assign(node, { stuck: true, note });
  }
}
