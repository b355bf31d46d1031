// What a rollout can be told and asked.
import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Caller } from '../../core/audit.js';
import type { RolloutOrder, RolloutRecord } from '../../core/rollout/record.js';

/** For people, from the Web UI. The payload is an optional reason. */
export const rolloutSignals = {
  pause: defineSignal<[unknown?]>('pause'),
  resume: defineSignal<[unknown?]>('resume'),
  abort: defineSignal<[unknown?]>('abort'),
};

/** For the API, which has checked the caller. */
export const rolloutOrderSignal = defineSignal<[receipt: string, RolloutOrder, Caller]>('order');

/** Null if the asker has this revision already. */
export const progressQuery = defineQuery<RolloutRecord | null, [{ seen?: number }?]>('progress');
