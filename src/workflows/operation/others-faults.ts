import { objectionToRetry } from '../../core/operation/hold.js';
import { heldOnlyFor, othersFaults, ownersOf, stopHolding } from '../../core/operation/others-faults.js';
import { callToRead, keepLooking, sleepUnless } from '../calls.js';
import { returnNodes } from './release.js';
import { OperationRun } from './run.js';

/** Mending takes a person, so there is no hurry. */
const POLLS_PER_LOOK = 6;
const SUMMARY = 'See whether the faults that others hold are mended';

export function waitsForOthers(run: OperationRun): boolean {
  return othersFaults(run.op).length > 0 && run.has('follow-others-faults');
}

function subjectOf({ op }: OperationRun): { ids: string[]; owners: string[] } {
  const nodes = othersFaults(op);
  return { ids: nodes.map(({ id }) => id), owners: ownersOf(op.record, nodes) };
}

/** Returns the other operations' nodes that are mended, as soon as that frees some node of this one. */
export async function waitUntilMended(run: OperationRun, interrupted: () => boolean): Promise<string[] | undefined> {
  const looks = keepLooking('lookAtFaults', {
    summary: SUMMARY,
    input: () => subjectOf(run),
    pollMs: POLLS_PER_LOOK * run.op.input.timings.guardPollMs,
    deadline: () => Infinity,
    interrupted,
  });
  for await (const { mended } of looks) if (heldOnlyFor(run.op, mended).length > 0) return mended;
  return undefined;
}

export async function returnMendedNodes(
  run: OperationRun,
  mended: string[],
  interrupted: () => boolean,
): Promise<void> {
  // As for a retry, the ledger must agree, since a repair may be about to take them.
  const answer = await run.ledger.askPermission('retry');
  if (objectionToRetry(run.op, [], answer))
    return sleepUnless(10 * POLLS_PER_LOOK * run.op.input.timings.guardPollMs, 'Ask the ledger again', interrupted);
  run.apply(stopHolding, mended);
  await returnNodes(run);
}

/** For a retry. The admin's word also covers a fault whose node was released by force. */
export async function findSettledFaults(run: OperationRun): Promise<string[]> {
  if (!waitsForOthers(run)) return [];
  const { mended, released } = await callToRead('lookAtFaults', SUMMARY, subjectOf(run));
  return [...mended, ...released];
}
