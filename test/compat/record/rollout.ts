// Records a rollout's history in each phase.
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TASK_QUEUE } from '../../../src/core/names.js';
import { WORKFLOW_BUNDLE } from '../../../src/drivers/temporal.js';
import { startEmbeddedTemporal } from '../../../src/server/dev/embedded-temporal.js';
import { setUpNamespace } from '../../../src/server/namespace.js';
import { keepHistory } from './keep.js';

Runtime.install({ logger: new DefaultLogger('ERROR') });
const folder = mkdtempSync(join(tmpdir(), 'mnme-fixtures-'));
const { address, stop } = await startEmbeddedTemporal({ dataDir: folder });
const client = new Client({ connection: await Connection.connect({ address }), identity: 'api' });
await setUpNamespace(client);

/** The state of each operation, as the script below sets it. */
const states = new Map();
const newsOf = (id, open) =>
  open.flatMap(({ unit, state }) => {
    const now = states.get(`${id} ${unit}`) ?? state;
    return now === state ? [] : [{ unit, state: now }];
  });
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  identity: 'worker',
  taskQueue: TASK_QUEUE,
  workflowBundle: { codePath: WORKFLOW_BUNDLE },
  activities: {
    async startUnits(id, candidates, room) {
      if (id === 'long') return { news: [{ unit: candidates[0].unit, state: 'Completed', without: 'skipped' }] };
      return { news: candidates.slice(0, room).map(({ unit }) => ({ unit, state: 'Scheduled' })) };
    },
    async watchOperations(id, open) {
      while (worker.getState() === 'RUNNING' && newsOf(id, open).length === 0) await sleep(50);
      return newsOf(id, open);
    },
    orderOperations: async (_id, open) => open.map(({ unit }) => ({ unit, state: 'Cancelled' })),
  },
});

const caller = { name: 'admin', verified: true };
async function begin(id, amount) {
  const input = {
    version: 1,
    id,
    request: {},
    work: { power: true, skipped: [] },
    units: Array.from({ length: amount }, (_, at) => ({ label: `r${at + 1}`, racks: [`r${at + 1}`] })),
    pace: { canary: 1, waveSize: 2, maxFailures: 0 },
    accepted: { at: Date.now(), caller, action: 'rollout', values: {}, reason: '' },
  };
  const handle = await client.workflow.start('rollout', {
    workflowId: `rollout-${id}`,
    taskQueue: TASK_QUEUE,
    args: [input],
  });
  return {
    handle,
    set: (unit, state) => states.set(`${id} ${unit}`, state),
    async keep(phase, pattern, runId = undefined) {
      while (!pattern.test((await handle.query('progress')).reason)) await sleep(100);
      await keepHistory(`rollout-${phase}`, client.workflow.getHandle(handle.workflowId, runId));
    },
  };
}

async function mended() {
  const { handle, set, keep } = await begin('mended', 3);
  await keep('canary', /^canary.*Waiting/);
  set(0, 'Held');
  await keep('stopped', /canary failed/);
  set(0, 'Completed');
  await keep('mended', /failed\. To go on/);
  await handle.signal('resume');
  await keep('wave', /^wave 1.*Waiting/);
  await handle.signal('order', 'receipt', { action: 'pause', reason: 'lunch' }, caller);
  await keep('paused', /To go on/);
  for (const unit of [1, 2]) set(unit, 'Completed');
  await handle.signal('resume');
  await keep('completed', /^3 of 3/);
}

async function aborted() {
  const { handle, keep } = await begin('aborted', 2);
  await handle.cancel();
  await keep('aborted', /^aborted.*units done/);
}

async function failed() {
  const { set, keep } = await begin('failed', 1);
  set(0, 'Failed');
  await keep('failed', /^0 of 1/);
}

async function long() {
  const { handle, keep } = await begin('long', 85);
  await keep('continuing-as-new', /^85 of 85/, handle.firstExecutionRunId);
  await keep('continued', /^85 of 85/);
}

await worker.runUntil(() => Promise.all([mended(), aborted(), failed(), long()]));
await client.connection.close();
await stop();
rmSync(folder, { recursive: true, force: true });
