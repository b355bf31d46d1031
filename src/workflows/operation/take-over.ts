import { CUTTING, FLASHING, keyOf, pack, UNKNOWN, unpack, type NodeSet } from '../../core/ledger/claim.js';
import { interrupt } from '../../core/operation/causes.js';
import { inPhase, newNodeRecord, packNodes, takenOut, type NodeRecord } from '../../core/operation/record.js';
import { takeOverHeldNodes } from './apply.js';
import { holdUntilFreed } from './hold.js';
import type { Operation } from './operation.js';
import { releaseSafeNodes, waitUntilReturned } from './release.js';
import { insist } from './steps.js';

/** Takes over from a run that is gone. The record may be behind, so the ledger has the last word on what is reserved. */
export async function takeOver(op: Operation, why: string): Promise<void> {
  const { record } = op;
  op.stop = { kind: 'failed', reason: why };
  op.say(`${why}; asking the ledger what it held`, 'In Progress');
  const answer = await op.reservation.adopt();
  const claim = answer.kind === 'adopted' ? answer : { nodes: '', touched: false };
  // A recovery is started only for a claim. If there is none now, it was lost with its ledger.
  const nodes = claim.nodes || (record.wasReset ? '' : packNodes(takenOut(record)));
  const reserved = unpack(nodes);
  await matchRecordTo(op, reserved);

  record.touched ||= claim.touched;
  if (record.touched && op.request.repairs.length > 0 && record.predecessors.length === 0) {
    await takeOverHeldNodes(op, nodes);
  }
  if (record.touched || record.wasReset) distrust(op, reserved, `${why} before this node was checked`);

  await releaseSafeNodes(op);
  await waitUntilReturned(op);
  await holdUntilFreed(op);
}

async function matchRecordTo(op: Operation, reserved: NodeSet): Promise<void> {
  const { record } = op;
  const known = new Set(record.nodes.map(({ id }) => keyOf(id)));
  const forgotten = pack([...reserved].filter(([key]) => !known.has(key)));
  const found = forgotten ? await insist('findNodes', 'Find the rest of its nodes', forgotten) : [];
  record.nodes.push(...found.map((node) => newNodeRecord(node, op.input.work, Date.now())));

  const isReserved = ({ id }: NodeRecord): boolean => reserved.has(keyOf(id));
  const givenBack = takenOut(record).filter((node) => !isReserved(node));
  const mayBeMarked = record.nodes.filter((node) => isReserved(node) && (record.wasReset || node.phase === 'waiting'));
  op.move('returning', givenBack);
  op.move('draining', mayBeMarked);
}

/** Gives every node that is out of service a cause to be held for. */
function distrust(op: Operation, reserved: NodeSet, detail: string): void {
  const { record } = op;
  const has = ({ id }: NodeRecord, flags: number): boolean => ((reserved.get(keyOf(id)) ?? 0) & flags) !== 0;
  const nodes = takenOut(record).filter(({ stuck }) => !stuck);
  const isAtWork = (node: NodeRecord): boolean =>
    has(node, FLASHING | CUTTING) || node.results.some(({ outcome }) => outcome === 'running');
  if (nodes.some(isAtWork)) record.unsettledUntil = Date.now() + op.timings.jobTimeoutMs;
  for (const node of nodes) interrupt(node, op.input.work, detail, has(node, FLASHING | CUTTING | UNKNOWN));
  record.touched = true;
  // They are judged anew with the rest.
  op.move(
    'guarded',
    inPhase(record, 'held').filter(({ stuck }) => !stuck),
  );
}
