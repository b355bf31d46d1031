import { Client } from '@temporalio/client';
import { NativeConnection, Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { EARLIER_QUEUES, FIRST_TASK_QUEUE, LEDGER_TASK_QUEUE, NOTICE_TASK_QUEUE, TASK_QUEUE } from '../core/names.js';
import { connectionOptions, WORKFLOW_BUNDLE, type TemporalTarget } from '../drivers/temporal.js';
import { metricSinks } from './metrics.js';
import { sdkLogger } from './sdk-log.js';
import { hasEarlierRuns, moveToNewestQueues } from './upgrade.js';

export interface Workers {
  /** Rejects if a worker dies. */
  running: Promise<unknown>;
  stop(): Promise<void>;
}

let isRuntimeInstalled = false;

/** One worker for the ledger, one for each queue of other work, and one for notices if the site sends any. */
export async function startWorkers(
  target: TemporalTarget,
  activities: object,
  noticeActivities?: object,
): Promise<Workers> {
  if (!isRuntimeInstalled) {
    const logging = { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } as const;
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
  const forLedger = { maxCachedWorkflows: 10, maxConcurrentWorkflowTaskExecutions: 4 };
  const forWork = {
    activities,
    sinks: metricSinks,
    // A wait is an activity that mostly sleeps, and must never keep a release from a slot.
    maxConcurrentActivityTaskExecutions: 10_000,
    // Each takes about half a megabyte. One that is dropped is replayed when it is next needed.
    maxCachedWorkflows: 500,
    maxHeartbeatThrottleInterval: '5s',
  } as const;
  const forNotices = {
    activities: noticeActivities,
    maxCachedWorkflows: 50,
    maxHeartbeatThrottleInterval: '3s',
  } as const;

  const temporal = new Client({ connection, namespace: target.namespace });
  const isUpgraded = await hasEarlierRuns(temporal).catch(() => true);
  const create = (options: Partial<WorkerOptions>, queues: string[], earlier: string): Promise<Worker[]> =>
    Promise.all(
      [...queues, ...(isUpgraded ? [earlier] : [])].map((taskQueue) =>
        Worker.create({ ...shared, ...options, taskQueue }),
      ),
    );
  const [ledgers, work, notices] = await Promise.all([
    create(forLedger, [LEDGER_TASK_QUEUE], EARLIER_QUEUES.ledger),
    create(forWork, [TASK_QUEUE, FIRST_TASK_QUEUE], EARLIER_QUEUES.work),
    noticeActivities ? create(forNotices, [NOTICE_TASK_QUEUE], EARLIER_QUEUES.notices) : [],
  ]);
  const others = [...work, ...notices];

  const stopped = new AbortController();
  const ledgerHasMoved = isUpgraded && moveToNewestQueues(temporal, notices.length > 0, stopped.signal);
  const run = async (worker: Worker): Promise<void> => {
    // Earlier rules would admit new work without its priority and its budgets.
    if (ledgerHasMoved && worker.options.taskQueue === TASK_QUEUE) await ledgerHasMoved;
    const running = worker.run();
    if (stopped.signal.aborted) shutDown(worker);
    return running;
  };
  const otherRuns = others.map(run);
  const running = Promise.all([...ledgers.map(run), ...otherRuns]);
  return {
    running,
    async stop() {
      stopped.abort();
      // The ledger's worker goes last, as a step of the others may be waiting for its answer.
      others.forEach(shutDown);
      await Promise.allSettled(otherRuns);
      ledgers.forEach(shutDown);
      await running.catch(() => undefined);
      await connection.close();
    },
  };
}

function shutDown(worker: Worker): void {
  if (worker.getState() === 'RUNNING') worker.shutdown();
}
