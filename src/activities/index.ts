import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { siteTime } from '../drivers/clock.js';
import { createAssessActivities, type AssessActivities } from './assess.js';
import { createCheckActivities, type CheckActivities } from './checks.js';
import { HEARTBEAT_MS } from './current-run.js';
import { createGuardActivities, type GuardActivities } from './guards.js';
import { createHardwareActivities, type HardwareActivities } from './hardware.js';
import { createLedgerActivities, type LedgerActivities } from './ledger.js';
import { createPatienceActivities, type PatienceActivities } from './patience.js';
import { createRankActivities, type RankActivities } from './rank.js';
import { createRecordActivities, type RecordActivities } from './records.js';
import { createRoundActivities, type RoundActivities } from './rollout-round.js';
import { createRolloutActivities, type RolloutActivities } from './rollout.js';

export type OperationActivities = AssessActivities &
  CheckActivities &
  GuardActivities &
  HardwareActivities &
  PatienceActivities &
  RecordActivities;

/** `clock` is the time at which drains are priced. */
export function createActivities(
  drivers: Drivers,
  clock: () => number = siteTime,
): OperationActivities & LedgerActivities & RankActivities & RolloutActivities & RoundActivities {
  const { submitChange, submitToEach, ...hardware } = createHardwareActivities(drivers);
  const beating = withHeartbeats({
    ...createAssessActivities(drivers),
    ...createCheckActivities(drivers),
    ...createGuardActivities(drivers),
    ...hardware,
    ...createPatienceActivities(drivers, clock),
    ...createRecordActivities(drivers),
    ...createLedgerActivities(drivers),
    ...createRolloutActivities(drivers),
    ...createRoundActivities(drivers, clock),
    ...createRankActivities(drivers.meshes),
  });
  // Their heartbeats carry a record, so they send them themselves.
  return { ...beating, submitChange, submitToEach };
}

/** A heartbeat says only that the worker is alive, so that a dead one is noticed long before a step's deadline. */
export function withHeartbeats<Activities extends object>(activities: Activities): Activities {
  const entries = Object.entries(activities) as [string, (...args: unknown[]) => Promise<unknown>][];
  const beating = entries.map(([name, activity]) => [
    name,
    async (...args: unknown[]) => {
      const context = Context.current();
      const beat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
      try {
        return await activity(...args);
      } finally {
        clearInterval(beat);
      }
    },
  ]);
  return Object.fromEntries(beating) as Activities;
}
