// The namespace's binding is the input of the workflow `site`, so it is read and replaced without any worker.
import { WorkflowExecutionAlreadyStartedError, WorkflowNotFoundError, type Client } from '@temporalio/client';
import type { AuditEntry } from '../core/audit.js';
import { TASK_QUEUE } from '../core/names.js';
import type { CheckOutline } from '../core/operation/checks.js';
import { lackingChecks, type PromisedChecks } from '../core/operation/promised-checks.js';
import type { Binding } from '../core/site/binding.js';
import { runsCheck } from '../core/site/processes.js';
import { siteTime } from '../drivers/clock.js';
import type { Drivers } from './drivers.js';
import type { Memo } from './messages/listing.js';
import { readReports } from './processes.js';
import { describeRun, inputOf, isRunning } from './runs.js';

/** It is stored, so it can never change. */
export const SITE_ID = 'site';

export interface StoredBinding {
  binding: Binding;
  runId: string;
  /** Retention deletes a run that has ended, so such a binding must be written again. */
  hasEnded: boolean;
}

const lastRead = new WeakMap<Client, StoredBinding>();

/** Nothing if the namespace has no site yet. */
export async function readBinding(temporal: Client): Promise<StoredBinding | undefined> {
  const run = await describeRun(temporal, SITE_ID);
  if (!run) return undefined;
  const known = lastRead.get(temporal);
  const binding = known?.runId === run.runId ? known.binding : await inputOf<Binding>(temporal, SITE_ID);
  const stored = { binding, runId: run.runId, hasEnded: !isRunning(run) };
  lastRead.set(temporal, stored);
  return stored;
}

/** Replaces what was read. Returns false, and writes nothing, if another process has been quicker. */
export async function replaceBinding(
  temporal: Client,
  read: StoredBinding | undefined,
  binding: Binding,
  entry?: AuditEntry,
): Promise<boolean> {
  try {
    if (read?.hasEnded === false) await temporal.workflow.getHandle(SITE_ID, read.runId).terminate('a new run follows');
    await temporal.workflow.start('site', {
      workflowId: SITE_ID,
      workflowIdConflictPolicy: 'FAIL',
      workflowIdReusePolicy: read ? 'ALLOW_DUPLICATE' : 'REJECT_DUPLICATE',
      taskQueue: TASK_QUEUE,
      args: [binding],
      memo: { audit: entry ? [entry] : [] } satisfies Memo,
      staticSummary: 'The machines of the site that this namespace belongs to',
    });
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError || error instanceof WorkflowExecutionAlreadyStartedError) return false;
    throw error;
  }
}

/** Temporal is asked for the dropped checks only if the site file lacks one. */
export async function findLackingChecks(
  { checks, temporal }: Pick<Drivers, 'checks' | 'temporal'>,
  promised: PromisedChecks | undefined,
): Promise<CheckOutline[]> {
  if (!promised || lackingChecks(promised, checks).length === 0) return [];
  return lackingChecks(promised, checks, (await readBinding(temporal))?.binding.droppedChecks);
}

/** By then the other workers have seen an edit that this one has. */
const EDIT_SEEN_MS = 2000;

/** A promised check that has left the site file, and is not merely missing from this worker's copy. */
export async function findLeftCheck(
  drivers: Drivers,
  promised: PromisedChecks | undefined,
): Promise<CheckOutline | undefined> {
  const lacking = await findLackingChecks(drivers, promised);
  if (lacking.length === 0) return undefined;
  // A report from before this file was read may be that of a worker which has since been restarted without the check.
  const reports = await readReports(drivers.temporal, siteTime() - drivers.siteFileAgeMs() + EDIT_SEEN_MS);
  return lacking.find(({ name }) => !reports.some((report) => runsCheck(report, name)));
}
