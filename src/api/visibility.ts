import { status } from '@grpc/grpc-js';
import { isGrpcServiceError } from '@temporalio/client';
import { defaultPayloadConverter, mapFromPayloads } from '@temporalio/common';
import { Refusal } from '../core/refusal.js';
import { BYPASSES_KEY, REQUESTER_KEY, STATE_KEY, type Memo } from '../workflows/messages.js';
import type { Backend } from './backend.js';
import { pageSizeFrom } from './from-wire.js';

export interface ListedRun {
  workflowId: string;
  runId: string;
  isRunning: boolean;
  startTime: Date;
  memo: Memo;
  state: string;
  requester: string;
  bypasses: string[];
}

/** A string literal of Temporal's query language. */
export function quote(text: string): string {
  return `'${text.replace(/[\\']/g, '\\$&')}'`;
}

/** One page of Temporal's list. The SDK's own iterator hides the page token, which our callers need. */
export async function listRuns(
  { temporal }: Backend,
  query: string,
  paging: { pageSize: number; pageToken: string },
): Promise<{ runs: ListedRun[]; nextPageToken: string }> {
  const badToken = new Refusal('INVALID_ARGUMENT', 'page_token: it is not one that this list gave out');
  if (!/^[\w-]{0,4096}$/.test(paging.pageToken)) throw badToken;
  const { executions, nextPageToken } = await temporal.workflowService
    .listWorkflowExecutions({
      namespace: temporal.options.namespace,
      query,
      pageSize: pageSizeFrom(paging),
      nextPageToken: Buffer.from(paging.pageToken, 'base64url'),
    })
    .catch((error: unknown) => {
      const isRejected =
        isGrpcServiceError(error) &&
        (error.code === status.INVALID_ARGUMENT || /invalid character|token/i.test(error.details));
      throw paging.pageToken && isRejected ? badToken : error;
    });

  const runs = executions.map(({ execution, startTime, closeTime, memo, searchAttributes }): ListedRun => {
    const attributes = mapFromPayloads(defaultPayloadConverter, searchAttributes?.indexedFields) ?? {};
    const valuesOf = ({ name }: { name: string }): string[] => [attributes[name] ?? []].flat().map(String);
    return {
      workflowId: execution?.workflowId ?? '',
      runId: execution?.runId ?? '',
      isRunning: !closeTime,
      startTime: new Date(Number(startTime?.seconds) * 1000 + Math.floor((startTime?.nanos ?? 0) / 1e6)),
      memo: mapFromPayloads(defaultPayloadConverter, memo?.fields) ?? {},
      state: valuesOf(STATE_KEY).join(),
      requester: valuesOf(REQUESTER_KEY).join(),
      bypasses: valuesOf(BYPASSES_KEY),
    };
  });
  return { runs, nextPageToken: Buffer.from(nextPageToken).toString('base64url') };
}
