import { queueAgain } from '../../core/operation/admit.js';
import type { OperationInput } from '../../core/operation/input.js';
import { newOperation } from '../../core/operation/operation.js';
import type { Ending } from '../../core/operation/release.js';
import { isWithoutUpdater } from '../../core/request/work.js';
import { waitForAdmission } from './admit.js';
import { updateHardware } from './apply.js';
import { checkBeforeDrain } from './before-drain.js';
import { drain } from './drain.js';
import { end } from './end.js';
import { holdUntilFreed } from './hold.js';
import { mendWithoutUpdater } from './mending.js';
import { waitForCheapMoment } from './patience.js';
import { returnNodes } from './release.js';
import { OperationRun } from './run.js';
import { bookStartTime } from './start-booking.js';
import { supervise } from './supervise.js';
import { handToPerson } from './take.js';

/** One maintenance operation. Each step says whether the next may follow, and every way out leads through the release. */
export async function maintenance(input: OperationInput): Promise<Ending> {
  const run = new OperationRun(newOperation(input));
  const doWork = input.work.take ? handToPerson : isWithoutUpdater(input.work) ? mendWithoutUpdater : updateHardware;
  await supervise(run, async () => {
    await bookStartTime(run);
    do {
      const isAdmitted = (await waitForCheapMoment(run)) && (await waitForAdmission(run));
      const nodes = isAdmitted ? await checkBeforeDrain(run) : [];
      if (nodes.length > 0 && (await drain(run, nodes))) await doWork(run);
      await returnNodes(run);
      await holdUntilFreed(run);
    } while (run.apply(queueAgain));
  });
  return end(run);
}
