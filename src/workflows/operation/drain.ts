import type { DrainCommitment } from '../../core/drain/terms.js';
import { advanceDrain, endOf, newDrain, skipDrain, startDraining } from '../../core/operation/drain.js';
import { unbegunRemedy } from '../../core/operation/mending.js';
import { recordOpenings } from '../../core/operation/openings.js';
import { refsOf, type NodeRecord } from '../../core/operation/record.js';
import { aimOf } from '../../core/operation/windows.js';
import { drainToAdopt } from '../../core/request/work.js';
import { count } from '../../core/text.js';
import { callGuards, keepLooking } from '../calls.js';
import { bookUntilDue } from './booking.js';
import { OperationRun } from './run.js';

/** Marks the nodes, which asks their users to leave, and waits until they have. */
export async function drain(run: OperationRun, nodes: NodeRecord[]): Promise<boolean> {
  const { request, timings, patience } = run.op.input;
  const hold = patience && (await bookUntilDue(run, nodes, patience));
  if (patience && !hold) return false;
  run.apply(startDraining, nodes);
  const error = await callGuards('guardNodes', `Guard ${count(nodes.length, 'node')}`, run.ref, refsOf(nodes));
  const reason = drainToAdopt(run.op.input.work);
  if (reason !== undefined) {
    // Whoever wrote that reason might otherwise resume the node in the middle of its remedy.
    const own = refsOf(nodes.filter(({ target }) => target));
    await callGuards('adoptDrain', 'Take over the drain that told of the fault', run.ref, own, reason, false);
  }
  if (request.dangerSkipSafeguarding) run.apply(skipDrain, error);
  else await waitUntilGuarded(run, (hold?.dueAt ?? Date.now()) + timings.graceMs, run.isStopped, hold);
  return !run.isStopped();
}

/** Returns whether all the nodes that are out were guarded at the same moment. */
export async function waitUntilGuarded(
  run: OperationRun,
  graceEnd: number,
  interrupted: () => boolean,
  hold?: DrainCommitment,
): Promise<boolean> {
  const { version, patience, timings } = run.op.input;
  const wait = newDrain(run.op, graceEnd, hold);
  let hasCallsToRepeat = false;
  let error: string | undefined;

  const looks = keepLooking('lookAtGuards', {
    summary: `Wait for users to leave ${count(wait.nodes.length, 'node')}`,
    input: () => ({
      ref: run.ref,
      nodes: refsOf(wait.nodes),
      aimAt: aimOf(run.op),
      remedy: unbegunRemedy(run.op),
      namesUsers: (version > 1 && timings.onGraceExpiry === 'evict') || undefined,
      patient: patience && hold && !wait.isEvicting ? { patience, hold } : undefined,
    }),
    pollMs: timings.guardPollMs,
    deadline: () => endOf(wait),
    repeats: () => hasCallsToRepeat,
    interrupted,
  });
  for await (const seen of looks) {
    if (seen.openings?.length) run.apply(recordOpenings, seen.openings);
    const step = run.apply(advanceDrain, wait, seen, error);
    if (step.kind !== 'wait') return step.kind === 'guarded';
    await run.ledger.confirmStart();

    const { toGuard, toEvict } = step;
    hasCallsToRepeat = toGuard.length + toEvict.length > 0;
    if (toGuard.length > 0)
      error = await callGuards('guardNodes', `Guard ${count(toGuard.length, 'node')} again`, run.ref, refsOf(toGuard));
    if (toEvict.length > 0 && !interrupted())
      error = await callGuards(
        'evictUsers',
        `Evict users from ${count(toEvict.length, 'node')}`,
        run.ref,
        refsOf(toEvict),
      );
  }
  return false;
}
