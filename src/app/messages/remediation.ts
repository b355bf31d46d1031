// What remediation's workflow can be told and asked.
import { defineQuery, defineSignal } from '@temporalio/workflow';
import type { Caller } from '../../core/audit.js';
import type { RemediationRecord } from '../../core/remediation/record.js';

/** It is stored, so it can never change. */
export const REMEDIATION_ID = 'remediation';

/** For the API, which has checked the caller. */
export const resumeRemediationSignal = defineSignal<[receipt: string, { reason: string }, Caller]>('resumeRemediation');
export const remediationQuery = defineQuery<RemediationRecord>('record');
