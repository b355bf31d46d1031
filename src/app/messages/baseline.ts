// What the baseline's workflow can be told and asked.
import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Caller } from '../../core/audit.js';
import type { BaselineRecord, News } from '../../core/drift/baseline.js';

/** Of the workflow that remembers, and of the Schedule. It is stored, so it can never change. */
export const BASELINE_ID = 'baseline';

export const newsSignal = defineSignal<[News]>('news');
/** For the API, which has checked the caller. */
export const resumeSignal = defineSignal<[receipt: string, { reason: string }, Caller]>('resumeRepairs');
export const recordQuery = defineQuery<BaselineRecord>('record');
