import { NativeConnection, Runtime, Worker, type Logger, type LogLevel } from '@temporalio/worker';
import { LEDGER_TASK_QUEUE, operationIdOf, TASK_QUEUE } from '../../core/names.js';
import { messageOf } from '../../core/text.js';
import { log } from '../../drivers/log.js';
import { connectionOptions, WORKFLOW_BUNDLE, type TemporalTarget } from '../../drivers/temporal.js';
import { metricSinks } from './metrics.js';

export interface Workers {
  /** Rejects if a worker dies. */
  running: Promise<unknown>;
  stop(): Promise<void>;
}

let isRuntimeInstalled = false;

/** One worker for the ledger, and one for everything else. */
export async function startWorkers(target: TemporalTarget, activities: object): Promise<Workers> {
  if (!isRuntimeInstalled) {
    const logging = { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } as const;
    Runtime.install({ logger: sdkLogger(), shutdownSignals: [], telemetryOptions: { logging } });
    isRuntimeInstalled = true;
  }
  const connection = await NativeConnection.connect(connectionOptions(target));
  const shared = {
    connection,
    namespace: target.namespace,
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    // How long a dead worker's workflows wait before another takes them.
    stickyQueueScheduleToStartTimeout: '3s',
    // The SDK's undocumented 5 s is too short for a large operation on a starved host, and when it interrupts a
    // workflow, Node can abort the whole process.
    isolateExecutionTimeout: '60s',
  } as const;
  const workers = await Promise.all([
    Worker.create({
      ...shared,
      taskQueue: LEDGER_TASK_QUEUE,
      maxCachedWorkflows: 10,
      maxConcurrentWorkflowTaskExecutions: 4,
    }),
    Worker.create({
      ...shared,
      taskQueue: TASK_QUEUE,
      activities,
      sinks: metricSinks,
      // A wait is an activity that mostly sleeps, and must never keep a release from a slot.
      maxConcurrentActivityTaskExecutions: 10_000,
      // Each takes about half a megabyte. One that is dropped is replayed when it is next needed.
      maxCachedWorkflows: 500,
      maxHeartbeatThrottleInterval: '5s',
    }),
  ]);

  const running = Promise.all(workers.map((worker) => worker.run()));
  return {
    running,
    async stop() {
      for (const worker of workers) if (worker.getState() === 'RUNNING') worker.shutdown();
      await running.catch(() => undefined);
      await connection.close();
    },
  };
}

/** The SDK's log, in ours, with the operation's id and without task tokens and stack traces. */
function sdkLogger(): Logger {
  const write = (level: LogLevel, message: string, meta: Record<string, unknown> = {}): void => {
    const { workflowId, activityType, error, sdkComponent } = meta;
    const severity = severityOf(level, message, sdkComponent === 'workflow' || sdkComponent === 'activity');
    if (!log.isLevelEnabled(severity)) return;
    const isOperation = typeof workflowId === 'string' && /^(maintenance|recovery)-/.test(workflowId);
    const subject = isOperation ? { operationId: operationIdOf(workflowId) } : { workflowId };
    log[severity](
      { ...subject, activity: activityType, error: error === undefined ? undefined : messageOf(error) },
      message,
    );
  };
  return {
    log: write,
    trace: (message, meta) => write('TRACE', message, meta),
    debug: (message, meta) => write('DEBUG', message, meta),
    info: (message, meta) => write('INFO', message, meta),
    warn: (message, meta) => write('WARN', message, meta),
    error: (message, meta) => write('ERROR', message, meta),
  };
}

function severityOf(level: LogLevel, message: string, isOurs: boolean): 'error' | 'warn' | 'info' | 'debug' {
  // An operation says for itself that it has failed, a dropped wait is no news, and the ledger's worker only decides.
  const isRoutine = /^(Workflow failed|Activity (not found|completed as cancelled)|No activities registered)/.test(
    message,
  );
  if (level === 'ERROR') return 'error';
  if (level === 'WARN' && !isRoutine) return 'warn';
  return isOurs && level === 'INFO' ? 'info' : 'debug';
}
