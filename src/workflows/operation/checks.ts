import { nodesToCheck, notRun, recordCheck, startCheck, isCalledFor } from '../../core/operation/checks.js';
import { isForced } from '../../core/operation/operation.js';
import type { PromisedChecks } from '../../core/operation/promised-checks.js';
import { count, markdown } from '../../core/text.js';
import { call, callToRead, failureOf, runInterruptibly } from '../calls.js';
import { waitForHealth } from './health.js';
import { OperationRun } from './run.js';

/** For the activity's own reads, around the program. */
const MARGIN_MS = 10 * 60_000;
/** A check that keeps losing its worker must not keep its nodes out for ever without a word. */
const ATTEMPTS = 10;

/** Runs the site's checks in order, once the nodes have booted. An abort does not stop them; a forced release does. */
export async function runChecks(run: OperationRun): Promise<void> {
  const { op } = run;
  if (nodesToCheck(op).length === 0 || !run.has('run-checks')) return;
  // Asked now, so that a check which was added since the acceptance also proves the work.
  const promised: [PromisedChecks?] = op.input.promised ? [op.input.promised] : [];
  const listed = await callToRead('listChecks', "Read the site's checks", ...promised);
  const checks = listed.filter((check) => isCalledFor(check, op.input.work, op.input.request));
  if (checks.length > 0) await waitForHealth(run);

  for (const check of checks) {
    const nodes = nodesToCheck(op);
    if (nodes.length === 0) return;
    // The breaker must not wait hours for news of a failure.
    if (op.round?.failed) await run.ledger.keep(false);
    run.apply(startCheck, check, nodes);
    const options = {
      summary: `Check ${count(nodes.length, 'node')}: ${markdown(check.name)}`,
      startToCloseTimeout: check.timeoutMs + MARGIN_MS,
      retry: { maximumAttempts: ATTEMPTS, maximumInterval: '1m' },
    } as const;
    const ids = nodes.map(({ id }) => id);
    const failed = await runInterruptibly(
      () => isForced(op),
      () =>
        call('runCheck', options, run.ref, check.name, ids).catch((error: unknown) => notRun(ids, failureOf(error))),
    );
    if (failed) run.apply(recordCheck, check.name, nodes, failed);
  }
}
