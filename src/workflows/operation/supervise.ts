import { CancellationScope, setHandler, workflowInfo } from '@temporalio/workflow';
import { keyOf, unpack, pack } from '../../core/ledger/claim.js';
import { hasUnknownJob, interrupt } from '../../core/operation/causes.js';
import { inPhase, newNodeRecord, takenOut } from '../../core/operation/record.js';
import { briefQuery, noticeSignal, statementQuery, statusQuery, STATUS_PAGE_NODES } from '../messages.js';
import { takeOverHeldNodes } from './apply.js';
import { briefOf } from './change.js';
import { holdUntilFreed } from './hold.js';
import type { Operation } from './operation.js';
import { takeOrders } from './orders.js';
import { releaseSafeNodes, waitUntilReturned } from './release.js';
import { insist, unless, wasReset } from './steps.js';

/** Runs an operation's story while it answers queries and orders. If the run turns out to be a reset one, it holds. */
export async function supervise(op: Operation, story: () => Promise<void>): Promise<void> {
  const { record, reservation } = op;
  setHandler(noticeSignal, (notice) => reservation.hear(notice), { description: 'Only the ledger sends this' });
  setHandler(statementQuery, () => reservation.statement());
  setHandler(briefQuery, () => briefOf(op));
  setHandler(statusQuery, (page) => {
    const from = page?.from ?? 0;
    const nodes = record.nodes.slice(from, from + STATUS_PAGE_NODES);
    return { ...record, nodes, nodeCount: record.nodes.length, revision: workflowInfo().historyLength };
  });
  takeOrders(op);
  op.say(record.reason);

  // Temporal's own cancel is taken as an abort, and must not tear a step in two.
  await CancellationScope.nonCancellable(async () => {
    for (let next = story; !(await ranToItsEnd(op, next));) {
      record.wasReset = true;
      next = () => takeOver(op, 'its run was reset');
    }
  });
}

async function ranToItsEnd(op: Operation, story: () => Promise<void>): Promise<boolean> {
  op.reservation.superseded = false;
  try {
    return (
      (await unless(
        () => op.reservation.superseded,
        () => story().then(() => true),
      )) ?? false
    );
  } catch (error) {
    if (wasReset(error)) return false;
    throw error;
  }
}

/** Takes over whatever the ledger has reserved for a run that is gone. Only the ledger knows that for certain. */
export async function takeOver(op: Operation, why: string): Promise<void> {
  const { record } = op;
  op.run = workflowInfo().runId;
  op.stop = { kind: 'failed', reason: why };
  op.say(`${why}; asking the ledger what it held`, 'In Progress');
  const answer = await op.reservation.adopt();
  const claim = answer.kind === 'adopted' ? answer : { nodes: '', touched: false };
  const reserved = unpack(claim.nodes);

  const known = new Set(record.nodes.map(({ id }) => keyOf(id)));
  const forgotten = pack([...reserved].filter(([key]) => !known.has(key)));
  const found = forgotten ? await insist('findNodes', 'Find the rest of its nodes', forgotten) : [];
  record.nodes.push(...found.map((node) => newNodeRecord(node, op.input.work, Date.now())));
  const ours = record.nodes.filter(({ id }) => reserved.has(keyOf(id)));
  op.move(
    'returning',
    takenOut(record).filter(({ id }) => !reserved.has(keyOf(id))),
  );
  op.move(
    'draining',
    ours.filter(({ phase }) => record.wasReset || phase === 'waiting'),
  );

  record.touched ||= claim.touched;
  if (claim.touched && op.request.repairs.length > 0 && record.predecessors.length === 0)
    await takeOverHeldNodes(op, claim.nodes);
  if (record.touched || record.wasReset) {
    const wasAtWork = ours.some(({ results }) => results.some(({ outcome }) => outcome === 'running'));
    interrupt(
      record,
      op.input.work,
      takenOut(record).filter(({ stuck }) => !stuck),
      `${why} before this node was checked`,
    );
    if (wasAtWork || (record.wasReset && ours.some(hasUnknownJob)))
      record.unsettledUntil = Date.now() + op.timings.jobTimeoutMs;
    op.move(
      'guarded',
      inPhase(record, 'held').filter(({ stuck }) => !stuck),
    );
  }

  await releaseSafeNodes(op);
  await waitUntilReturned(op);
  await holdUntilFreed(op);
}
