import { NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { FIRST_TASK_QUEUE, LEDGER_TASK_QUEUE, NOTICE_TASK_QUEUE, TASK_QUEUE } from '../core/names.js';
import { connectionOptions, WORKFLOW_BUNDLE, type TemporalTarget } from '../drivers/temporal.js';
import { metricSinks } from './metrics.js';
import { sdkLogger } from './sdk-log.js';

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
  const workers = await Promise.all([
    Worker.create({
      ...shared,
      taskQueue: LEDGER_TASK_QUEUE,
      maxCachedWorkflows: 10,
      maxConcurrentWorkflowTaskExecutions: 4,
    }),
    ...[TASK_QUEUE, FIRST_TASK_QUEUE].map((taskQueue) =>
      Worker.create({
        ...shared,
        taskQueue,
        activities,
        sinks: metricSinks,
        // A wait is an activity that mostly sleeps, and must never keep a release from a slot.
        maxConcurrentActivityTaskExecutions: 10_000,
        // Each takes about half a megabyte. One that is dropped is replayed when it is next needed.
        maxCachedWorkflows: 500,
        maxHeartbeatThrottleInterval: '5s',
      }),
    ),
    ...(noticeActivities
      ? [
          Worker.create({
            ...shared,
            taskQueue: NOTICE_TASK_QUEUE,
            activities: noticeActivities,
            maxCachedWorkflows: 50,
            maxHeartbeatThrottleInterval: '3s',
          }),
        ]
      : []),
  ]);

  const runs = workers.map((worker) => worker.run());
  const running = Promise.all(runs);
  return {
    running,
    async stop() {
      // The ledger's worker goes last, as a step of the others may be waiting for its answer.
      workers.slice(1).forEach(shutDown);
      await Promise.allSettled(runs.slice(1));
      workers.forEach(shutDown);
      await running.catch(() => undefined);
      await connection.close();
    },
  };
}

function shutDown(worker: Worker): void {
  if (worker.getState() === 'RUNNING') worker.shutdown();
}
