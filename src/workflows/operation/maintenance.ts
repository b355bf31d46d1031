import type { OperationInput } from '../../core/operation/input.js';
import { newRecord } from '../../core/operation/record.js';
import { checkManifest, waitForAdmission } from './admit.js';
import { apply } from './apply.js';
import { end, type Ending } from './end.js';
import { guard, waitUntilGuarded } from './guard.js';
import { holdUntilFreed } from './hold.js';
import { Operation } from './operation.js';
import { releaseSafeNodes, waitUntilReturned } from './release.js';
import { supervise } from './supervise.js';

/**
 * One maintenance operation. Whatever stops it (an abort, an expired grace, a pause) only sets `op.stop`: the steps
 * up to `apply` then return early, and every way out leads through the same release.
 */
export async function maintenance(input: OperationInput): Promise<Ending> {
  const op = new Operation(input, newRecord(input));
  await supervise(op, async () => {
    do {
      await waitForAdmission(op);
      await checkManifest(op);
      await guard(op);
      await waitUntilGuarded(op);
      await apply(op);
      await releaseSafeNodes(op);
      await waitUntilReturned(op);
      await holdUntilFreed(op);
    } while (op.stop?.kind === 'requeue');
  });
  return end(op);
}
