import { setStatus } from '../../core/operation/operation.js';
import { inPhase, refsOf, type NodeRecord } from '../../core/operation/record.js';
import {
  abandonMarks,
  closeResults,
  holdFaultyNodes,
  nodesToRelease,
  startReturning,
  recordMarksSeen,
} from '../../core/operation/release.js';
import { nodesToGiveBack, startLending } from '../../core/operation/sharing.js';
import { count } from '../../core/text.js';
import { callGuards, keepLooking, callToRead, sleepUnless } from '../calls.js';
import { runChecks } from './checks.js';
import { waitForHealth } from './health.js';
import { outlastRetirement, confirmMended } from './mending.js';
import { OperationRun } from './run.js';

/** Releases each node as soon as it is safe and sees it back in service. Those that are not safe, or not back, are held. */
export async function returnNodes(run: OperationRun): Promise<void> {
  run.apply(closeResults);
  run.apply(holdFaultyNodes);
  await runChecks(run);
  await outlastRetirement(run);
  await confirmMended(run);
  await waitForHealth(run, (recovered) => startRelease(run, recovered));
  if (run.apply(startLending)) await lendToRiders(run);
  await startRelease(run, nodesToRelease(run.op));
  await waitUntilReturned(run);
}

/** Keeps each node marked until the operations that share its drain have marked it themselves. */
async function lendToRiders(run: OperationRun): Promise<void> {
  const { op, ledger } = run;
  const spare = (): NodeRecord[] => nodesToGiveBack(op, ledger.answer);
  while (inPhase(op.record, 'guarded').length > 0) {
    await ledger.lend();
    run.apply(setStatus, { kind: 'lending' });
    // It asks again now and then, so that a ledger that has fallen silent cannot keep the nodes out.
    if (spare().length === 0)
      await sleepUnless(op.input.timings.returnTimeoutMs, 'Keep the nodes empty for others', () => spare().length > 0);
    await startRelease(run, spare());
    await waitUntilReturned(run);
  }
}

export async function startRelease(run: OperationRun, nodes: readonly NodeRecord[]): Promise<void> {
  if (nodes.length === 0) return;
  run.apply(startReturning, nodes);
  await removeMarks(run, nodes);
}

function removeMarks({ ref }: OperationRun, nodes: readonly NodeRecord[]): Promise<string | undefined> {
  const owners = [ref.id, ...ref.predecessors];
  return callGuards('releaseNodes', `Release ${count(nodes.length, 'node')}`, ref, refsOf(nodes), owners);
}

export async function waitUntilReturned(run: OperationRun): Promise<void> {
  const { op } = run;
  const returning = (): NodeRecord[] => inPhase(op.record, 'returning');
  if (returning().length === 0) return;
  const deadline = Date.now() + op.input.timings.returnTimeoutMs;
  let error: string | undefined;

  const looks = keepLooking('lookAtMarks', {
    summary: 'Wait for the nodes to be back in service',
    input: () => ({ ref: run.ref, nodes: refsOf(returning()) }),
    pollMs: op.input.timings.guardPollMs,
    deadline: () => deadline,
    repeats: () => true,
    interrupted: () => op.abandonMarks,
  });
  for await (const seen of looks) {
    const late = run.apply(recordMarksSeen, returning(), seen, deadline, error);
    if (late.length === 0) return;
    error = await removeMarks(run, late);
  }
  await releaseOrAbandon(run, returning());
}

/** One more try at releasing these nodes. Those that are still marked are held. */
export async function releaseAgain(run: OperationRun, nodes: readonly NodeRecord[]): Promise<void> {
  if (nodes.length === 0) return;
  const error = await removeMarks(run, nodes);
  const seen = await callToRead('lookAtMarks', 'See whether the nodes are back', {
    ref: run.ref,
    nodes: refsOf(nodes),
  });
  run.apply(recordMarksSeen, nodes, seen, 0, error);
}

export async function releaseOrAbandon(run: OperationRun, nodes: readonly NodeRecord[]): Promise<void> {
  await releaseAgain(run, nodes);
  run.apply(abandonMarks, nodes);
}
