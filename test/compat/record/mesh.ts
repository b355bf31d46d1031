// Records a rank's journal and marks, and its workflow's history in each phase.
import { Client, Connection } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { WORKFLOW_BUNDLE } from '../../../src/drivers/temporal.js';
import { Marks } from '../../../src/mesh/agent/marks.js';
import { Network } from '../../../src/mesh/agent/network.js';
import { startEmbeddedTemporal } from '../../../src/server/dev/embedded-temporal.js';
import { rankWorkflow } from '../../mesh/rank-workflow.js';
import { simulatedRank } from '../../mesh/simulated-rank.js';
import { keep, keepHistory, version } from './keep.js';

const folder = mkdtempSync(join(tmpdir(), 'mnme-fixtures-'));

const { host, config, journal } = simulatedRank(folder);
await host.run(['tc', 'qdisc', 'add', 'dev', 'enp1s0f1np1', 'clsact']);
await new Network(config, host).up();
keep(`mesh-${version}/network-r1.json`, readFileSync(journal, 'utf8'));
const marks = new Marks(config);
for (const operation of ['first', 'second']) await marks.mark(operation);
await marks.release('first');
keep(`mesh-${version}/marks-r1.json`, readFileSync(join(config.marksDir, 'marks-r1.json'), 'utf8'));

Runtime.install({ logger: new DefaultLogger('ERROR') });
const { address, stop } = await startEmbeddedTemporal({ dataDir: folder });
const client = new Client({ connection: await Connection.connect({ address }), identity: 'agent' });
const answers = [
  { done: false, detail: 'the outage is over' },
  { done: false, detail: 'its own latch has time left', remaining_ms: 1200 },
  { done: true, detail: 'management_outage' },
];
const worker = await Worker.create({
  connection: await NativeConnection.connect({ address }),
  identity: 'worker',
  taskQueue: 'mnme',
  workflowBundle: { codePath: WORKFLOW_BUNDLE },
  activities: {
    orderGraceStop: async () => answers.shift() ?? Promise.reject(ApplicationFailure.nonRetryable('cut off')),
  },
});

const workflow = rankWorkflow(client, 'ring-5f0c1d2e', 1);
const latch = (name: string, ageMs: number) => ({
  latches: { [name]: { since: Date.now() - ageMs, detail: 'outage' } },
});
async function untilTold(pattern: RegExp) {
  while (!pattern.test((await workflow.story()).split('\n').at(-1))) await sleep(50);
}
async function snapshot(phase: string, runId?: string) {
  await sleep(300);
  await keepHistory(`rank-${phase}`, client.workflow.getHandle(workflow.handle.workflowId, runId));
}

await worker.runUntil(async () => {
  await workflow.report({ phase: 'starting', model: 'stopped' });
  await snapshot('starting');
  await workflow.report({});
  await snapshot('armed');
  await workflow.report(latch('peer', 0));
  await snapshot('mid-grace');
  await workflow.report({});
  await workflow.witness({ from: 0, silent: true, graceMs: 300 });
  await untilTold(/declined/);
  await snapshot('order-declined');
  await workflow.report(latch('management', 300_000));
  await untilTold(/has stopped/);
  await workflow.report({ phase: 'stopping', failure: { reason: 'management_outage', detail: 'outage' } });
  await workflow.report({
    phase: 'failed',
    model: 'stopped',
    failure: { reason: 'management_outage', detail: 'outage' },
  });
  await snapshot('failed');
  await workflow.report({ phase: 'disarmed', model: 'stopped' });
  await snapshot('disarmed');
  await workflow.report(latch('peer', 300_000));
  await untilTold(/not delivered/);
  await workflow.report({ phase: 'stopped', model: 'stopped' });
  await snapshot('stopped');

  const { runId } = await workflow.handle.describe();
  await workflow.report(latch('peer', 0));
  while ((await workflow.handle.describe()).runId === runId) await workflow.handle.signal('notices', []);
  await snapshot('continuing-as-new', runId);
  await snapshot('continued');
});
await stop();
rmSync(folder, { recursive: true });
process.exit(0);
