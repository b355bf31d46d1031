import { Context } from '@temporalio/activity';
import { findLackingChecks } from '../app/binding.js';
import type { Drivers } from '../app/drivers.js';
import { findRun, readRecord } from '../app/runs.js';
import { checkedNodes, type CheckOutline } from '../core/operation/checks.js';
import type { OperationRef } from '../core/operation/input.js';
import { checksToRun, WAYS_PAST_LACKING, type PromisedChecks } from '../core/operation/promised-checks.js';
import type { Note } from '../core/site/guarding.js';
import { createWantedCheck, refuseIfReset } from './current-run.js';

/** A service manager stops a worker and its programs together, and the worker takes a moment to notice. */
const SHUTDOWN_NOTICED_MS = 250;

export interface CheckActivities {
  /** The site file's checks, and those of the promised that it lacks, which this worker can pass no node on. */
  listChecks(promised?: PromisedChecks): Promise<CheckOutline[]>;
  /** Resolves to the nodes that have failed. */
  runCheck(ref: OperationRef, name: string, ids: string[]): Promise<Note[]>;
}

export function createCheckActivities(drivers: Drivers): CheckActivities {
  const { temporal } = drivers;
  return {
    async listChecks(promised) {
      const { checks } = drivers;
      return checksToRun(promised?.checks ?? [], checks, await findLackingChecks({ checks, temporal }, promised));
    },

    async runCheck(ref, name, ids) {
      refuseIfReset(ref);
      const check = drivers.checks.find((one) => one.name === name);
      // The next attempt may find a worker that has it.
      if (!check) throw new Error(`it is not in this worker's site file; ${WAYS_PAST_LACKING}`);
      // What was done to each node is read here, so that it is not copied into history for every check.
      const run = await findRun(temporal, ref.id);
      const record = run && (await readRecord(temporal, run));
      if (!record) throw new Error(`operation ${ref.id} does not answer`);

      // A burn-in must not start on nodes that have been given back meanwhile.
      await createWantedCheck(temporal)();
      const context = Context.current();
      context.cancellationSignal.throwIfAborted();
      const failed = await check.run(ref.id, checkedNodes(record, ids), context.cancellationSignal, drivers.guards);
      // This throws if the check was cut short, and then it is run again.
      await context.sleep(SHUTDOWN_NOTICED_MS);
      return failed;
    },
  };
}
