import { defaultPayloadConverter, mapFromPayloads } from '@temporalio/common';
import { createHash } from 'node:crypto';
import { BYPASSES_KEY, RACKS_KEY, REQUESTER_KEY, STATE_KEY, type Memo } from '../app/messages/listing.js';
import { Refusal } from '../core/refusal.js';
import type { Backend } from './backend.js';
import { pageSizeFrom } from './from-wire.js';

const CHECK_LENGTH = 8;

export interface ListedRun {
  workflowId: string;
  runId: string;
  isRunning: boolean;
  startTime: Date;
  memo: Memo;
  state: string;
  requester: string;
  bypasses: string[];
  racks: string[];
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
  const page = Buffer.from(paging.pageToken.slice(CHECK_LENGTH), 'base64url');
  if (tokenOf(page) !== paging.pageToken)
    throw new Refusal('INVALID_ARGUMENT', 'page_token: it is not one that this list gave out');
  const { executions, nextPageToken } = await temporal.workflowService.listWorkflowExecutions({
    namespace: temporal.options.namespace,
    query,
    pageSize: pageSizeFrom(paging),
    nextPageToken: page,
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
      racks: valuesOf(RACKS_KEY),
    };
  });
  return { runs, nextPageToken: tokenOf(Buffer.from(nextPageToken)) };
}

/** With a checksum, since Temporal answers a garbled token with an error that its SDK retries until the deadline. */
function tokenOf(page: Buffer): string {
  if (page.length === 0) return '';
  return createHash('sha256').update(page).digest('hex').slice(0, CHECK_LENGTH) + page.toString('base64url');
}
