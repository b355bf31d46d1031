import {
  allHandlersFinished,
  condition,
  makeContinueAsNewFunc,
  proxyActivities,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { RemediationActivities } from '../activities/remediation.js';
import { remediationQuery, resumeRemediationSignal } from '../app/messages/remediation.js';
import { withEntry } from '../core/audit.js';
import { TASK_QUEUE } from '../core/names.js';
import { newRemediationRecord, resumeAfterStorm, type RemediationRecord } from '../core/remediation/record.js';
import { DAY } from '../core/time.js';
import { showAudit } from './audit.js';
import { runInterruptibly } from './calls.js';
import { hearMoveOn } from './move-on.js';
import { answerOrders, type Drop } from './signals.js';

const EVENTS_PER_RUN = 200;
const BYTES_PER_RUN = 4_000_000;
/** Older entries stay in the memos of the runs that made them. */
const AUDIT_CARRIED = 20;

/** Has one worker at a time look for faults, and remembers storms. A look that finds nothing new adds no history. */
export async function remediation(record: RemediationRecord = newRemediationRecord()): Promise<never> {
  const { watchFaults } = proxyActivities<RemediationActivities>({
    summary: 'Look for faults, and start their remedies',
    startToCloseTimeout: 365 * DAY,
    heartbeatTimeout: '20s',
    retry: { maximumInterval: '10s' },
  });
  setHandler(remediationQuery, () => record);
  const drop: Drop = (entry) => void (record.audit = withEntry(record.audit, { at: Date.now(), ...entry }));
  answerOrders(drop)(resumeRemediationSignal, 'reason', async ({ reason }, caller) => {
    const objection = resumeAfterStorm(record, reason, caller, Date.now());
    if (!objection) showAudit(record.audit);
    return objection;
  });
  const mustMove = hearMoveOn();

  while (workflowInfo().historyLength < EVENTS_PER_RUN && workflowInfo().historySize < BYTES_PER_RUN && !mustMove()) {
    const { excused } = record;
    const isOutdated = (): boolean => record.excused !== excused || mustMove();
    const found = await runInterruptibly(isOutdated, () => watchFaults(record));
    if (found && !isOutdated()) record = { ...found, audit: record.audit };
  }
  await condition(allHandlersFinished);
  return makeContinueAsNewFunc<typeof remediation>({ taskQueue: TASK_QUEUE })({
    ...record,
    audit: record.audit.slice(-AUDIT_CARRIED),
  });
}
