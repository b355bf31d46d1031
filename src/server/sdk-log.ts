import type { Logger, LogLevel } from '@temporalio/worker';
import { operationIdOf, REPLAY_AGAIN } from '../core/names.js';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';

/** The SDK's log, in ours, with the operation's id and without task tokens and stack traces. */
export function sdkLogger(): Logger {
  return {
    log: write,
    trace: (message, meta) => write('TRACE', message, meta),
    debug: (message, meta) => write('DEBUG', message, meta),
    info: (message, meta) => write('INFO', message, meta),
    warn: (message, meta) => write('WARN', message, meta),
    error: (message, meta) => write('ERROR', message, meta),
  };
}

function write(level: LogLevel, message: string, meta: Record<string, unknown> = {}): void {
  if (String(meta.failure ?? meta.error).includes(REPLAY_AGAIN)) return log.debug({ runId: meta.runId }, REPLAY_AGAIN);
  if (message === 'Failing workflow task') return reportStuck(meta);
  const { workflowId, activityType, error, sdkComponent } = meta;
  const severity = severityOf(level, message, sdkComponent);
  if (!log.isLevelEnabled(severity)) return;
  const isOperation = typeof workflowId === 'string' && /^(maintenance|recovery)-/.test(workflowId);
  const subject = isOperation ? { operationId: operationIdOf(workflowId) } : { workflowId };
  log[severity](
    { ...subject, activity: activityType, error: error === undefined ? undefined : messageOf(error) },
    message,
  );
}

/** A workflow that throws, or cannot replay its history, still shows as running. The SDK names only its run. */
function reportStuck({ runId, failure }: Record<string, unknown>): void {
  // The failure comes as Rust prints it, with a stack trace after the message.
  const error = /message: "(.*?)", source:/.exec(String(failure))?.[1] ?? failure;
  log.error({ runId, error }, 'a workflow cannot go on; see "A stuck workflow" in the runbook');
}

function severityOf(level: LogLevel, message: string, component: unknown): 'error' | 'warn' | 'info' | 'debug' {
  // An operation says for itself that it has failed, a dropped wait is no news, and the ledger's worker only decides.
  const isRoutine = /^(Workflow failed|Activity (not found|completed as cancelled)|No activities registered)/.test(
    message,
  );
  if (level === 'ERROR') return 'error';
  // The core's other warnings are of calls and tasks that it tries again.
  if (level === 'WARN' && !isRoutine && component !== 'core') return 'warn';
  return level === 'INFO' && (component === 'workflow' || component === 'activity') ? 'info' : 'debug';
}
