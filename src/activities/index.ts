import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { fromStored, INPUT_NAMES, RESULT_NAMES, storedActivityName, toStored } from '../core/stored-names.js';
import { siteTime } from '../drivers/clock.js';
import { createAssessActivities, type AssessActivities } from './assess.js';
import { createCheckActivities, type CheckActivities } from './checks.js';
import { HEARTBEAT_MS } from './current-run.js';
import { createGuardActivities, type GuardActivities } from './guards.js';
import { createHardwareActivities, type HardwareActivities } from './hardware.js';
import { createLedgerActivities } from './ledger.js';
import { createPatienceActivities, type PatienceActivities } from './patience.js';
import { createRankActivities } from './rank.js';
import { createRecordActivities, type RecordActivities } from './records.js';
import { createRemedyActivities, type RemedyActivities } from './remedies.js';
import { createRoundActivities } from './rollout-round.js';
import { createRolloutActivities } from './rollout.js';
import { createStartBookingActivities } from './start-booking.js';
import { createSteeringActivities } from './steering.js';

export type OperationActivities = AssessActivities &
  CheckActivities &
  GuardActivities &
  HardwareActivities &
  PatienceActivities &
  RecordActivities &
  RemedyActivities;

type Activities = Record<string, (...args: unknown[]) => Promise<unknown>>;

/** `clock` is the time at which drains are priced. */
export function createActivities(drivers: Drivers, clock: () => number = siteTime): object {
  const { submitChange, submitToEach, ...hardware } = createHardwareActivities(drivers);
  const ofOperations: OperationActivities = {
    ...withHeartbeats({
      ...createAssessActivities(drivers),
      ...createCheckActivities(drivers),
      ...createGuardActivities(drivers),
      ...hardware,
      ...createPatienceActivities(drivers, clock),
      ...createRecordActivities(drivers),
      ...createRemedyActivities(drivers),
    }),
    // Their heartbeats carry a record, so they send them themselves.
    submitChange,
    submitToEach,
  };
  const others = withHeartbeats({
    ...createLedgerActivities(drivers),
    ...createRolloutActivities(drivers),
    ...createRoundActivities(drivers, clock),
    ...createSteeringActivities(drivers, clock),
    ...createStartBookingActivities(drivers),
    ...createRankActivities(drivers.meshes),
  });
  return { ...underStoredNames(ofOperations), ...others };
}

function underStoredNames(activities: object): Activities {
  const entries = Object.entries(activities as Activities).map(([name, activity]) => [
    storedActivityName(name),
    async (...args: unknown[]) => toStored(await activity(...fromStored(args, INPUT_NAMES)), RESULT_NAMES[name]),
  ]);
  return Object.fromEntries(entries) as Activities;
}

/** A heartbeat says only that the worker is alive, so that a dead one is noticed long before a step's deadline. */
export function withHeartbeats<Some extends object>(activities: Some): Some {
  const beating = Object.entries(activities as Activities).map(([name, activity]) => [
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
  return Object.fromEntries(beating) as Some;
}

/** The wait must not throw: only a step that timed out in silence counts as never sent. */
export function onlyAfter(wait: () => Promise<void>, activities: object): object {
  const waiting = Object.entries(activities as Activities).map(([name, activity]) => [
    name,
    (...args: unknown[]) => wait().then(() => activity(...args)),
  ]);
  return Object.fromEntries(waiting);
}
