// What every kind of workflow can be told and asked.
import { defineQuery, defineSignal } from '@temporalio/workflow';

/** The answer to the API's order with this receipt, or null while there is none. */
export const answerQuery = defineQuery<{ objection?: string } | null, [receipt: string]>('answer');

/** For what an earlier format left running and can go on in a new run: all but operations. */
export const moveOnSignal = defineSignal('moveOn');
