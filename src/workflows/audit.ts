import { upsertMemo, workflowInfo } from '@temporalio/workflow';
import type { Memo } from '../app/messages/listing.js';
import { canWaitToBeShown, type AuditEntry } from '../core/audit.js';
import { hasFix } from './gates.js';

/** Copies the audit to the memo, where it can be read without a worker. */
export function showAudit(audit: readonly AuditEntry[]): void {
  const { audit: shown = [] }: Memo = workflowInfo().memo ?? {};
  if (canWaitToBeShown(audit, shown) && hasFix('outlast-refused-orders')) return;
  upsertMemo({ audit });
}
