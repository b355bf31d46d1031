import { isRewound } from '../../core/operation/record.js';
import {
  adoptedClaim,
  endTakeOver,
  holdUnchecked,
  lacksInheritedCauses,
  matchLedger,
  missingFromRecord,
  startTakeOver,
} from '../../core/operation/take-over.js';
import { resumeTake } from '../../core/operation/take.js';
import { callUntilDone } from '../calls.js';
import { takeOverHeldNodes } from './apply.js';
import { holdUntilFreed } from './hold.js';
import { returnNodes } from './release.js';
import { OperationRun } from './run.js';
import { waitForGiveBack } from './take.js';

/** Takes over from a run that is gone: it releases if hardware was not touched, and otherwise holds. */
export async function adoptLostRun(run: OperationRun, why: string): Promise<void> {
  const { op } = run;
  run.apply(startTakeOver, why);
  const answer = await run.ledger.adopt();
  const isBlind = !answer && isRewound(op.record) && run.has('adopt-all-unless-told');
  const { reserved, touched } = adoptedClaim(op, answer, isBlind);
  const missing = missingFromRecord(op, reserved);
  const found = missing ? await callUntilDone('findNodes', 'Find the rest of its nodes', missing) : [];
  run.apply(matchLedger, reserved, touched, found);
  if (lacksInheritedCauses(op)) await takeOverHeldNodes(run, reserved);
  run.apply(endTakeOver);
  if (run.apply(resumeTake, reserved)) await waitForGiveBack(run);
  else run.apply(holdUnchecked, reserved, why);
  await returnNodes(run);
  await holdUntilFreed(run);
}
