import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { createRankActivities } from '../../../src/activities/rank.js';
import { initialState } from '../../../src/core/mesh/rank-state.js';
import { log } from '../../../src/drivers/log.js';
import { connectTemporal, WORKFLOW_BUNDLE } from '../../../src/drivers/temporal.js';
import { runCommand } from '../../../src/mesh/agent/commands.js';
import { Probes } from '../../../src/mesh/agent/probes.js';
import { monotonicNow, Rank } from '../../../src/mesh/agent/rank.js';
import { MeshClient } from '../../../src/mesh/protocol/client.js';
import { announceOutage, callOffPlannedOutage } from '../../../src/mesh/protocol/planned-outage.js';
import { meshStatus } from '../../../src/mesh/protocol/status.js';
import { startEmbeddedTemporal } from '../../../src/server/dev/embedded-temporal.js';
import { startMetrics } from '../../../src/server/metrics.js';
import { GENERATION, rankWorkflow } from '../../mesh/rank-workflow.js';
import { alive, each, editJson, fourTimes, idleMesh, linuxTest, serve } from '../../mesh/support.js';

let address, client;

beforeAll(async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const dataDir = mkdtempSync(join(tmpdir(), 'mnme-test-'));
  const server = await startEmbeddedTemporal({ dataDir });
  address = server.address;
  client = await connectTemporal({ address, namespace: 'default' });
  return async () => {
    await client.connection.close();
    await server.stop();
    rmSync(dataDir, { recursive: true });
  };
});

async function startWorker(activities, taskQueue = 'mnme') {
  const connection = await NativeConnection.connect({ address });
  const options = { connection, taskQueue, activities, workflowBundle: { codePath: WORKFLOW_BUNDLE } };
  const worker = await Worker.create({
    ...options,
    stickyQueueScheduleToStartTimeout: '1s',
    isolateExecutionTimeout: '60s',
  });
  const running = worker.run();
  onTestFinished(async () => {
    worker.shutdown();
    await running.finally(() => connection.close());
  });
}

/** An agent whose own timer never fires, so that only an order can stop it. Its latch began `ageMs` ago. */
function agentWithoutTimer(graceMs, ageMs, check) {
  const latches = { management: { since: monotonicNow() - ageMs, detail: 'the address is absent' } };
  const state = { ...initialState(GENERATION, { rank: 0, graceMs }), phase: 'armed', ready: true, latches };
  const parts = {
    config: { mesh: { timing: { fullCheckMs: Infinity } } },
    network: { check: async () => check },
    peers: { ranks: [], poll: async () => [] },
    marks: { held: false },
  };
  const rank = new Rank(state, parts);
  const probes = new Probes(rank);
  return {
    rank,
    activities: { orderGraceStop: (_, order) => runCommand(rank, probes, { ...order, action: 'grace-stop' }) },
  };
}

const ABSENT = { result: 'address_absent', detail: 'the address is absent' };

linuxTest("for a rank that is cut off, its peers start the workflow's timer, which orders the stop", async () => {
  const mesh = await idleMesh({ grace_seconds: 1, temporal: { address } });
  editJson(mesh.host(1).spec.config, (service) => delete service.temporal);
  // The worker reaches the agents by another way than the simulated switch.
  await startWorker(createRankActivities([{ open: () => new MeshClient(mesh.client.mesh) }]));
  await serve(mesh);
  const workflow = rankWorkflow(client, mesh.client.mesh.id, 1);

  mesh.host(1).dropAddress();
  await expect.poll(workflow.story).toMatch(/gets no answer[^]*ordering the stop[^]*has stopped the model/);
  expect(await workflow.events('timerFiredEventAttributes')).not.toEqual([]);
  await expect.poll(() => alive(mesh)).toEqual(fourTimes(false));
  await expect.poll(rankWorkflow(client, mesh.client.mesh.id, 0).story).toMatch(/armed[^]*peer_degraded[^]*failed/);
  const status = async () => (await meshStatus(mesh.client, async () => client)).ranks[1];
  await expect.poll(status).toMatchObject({ source: 'workflow', latches: [{ latch: 'peer', remainingMs: 0 }] });
});

linuxTest("the workflow's timer follows a planned outage, and its calling off", async () => {
  const mesh = await idleMesh({ temporal: { address }, max_planned_outage_seconds: 7200 });
  await startWorker({});
  await serve(mesh);
  await announceOutage(mesh.client, 3_600_000, 'a new switch');
  mesh.host(1).dropAddress();
  const timersInMinutes = async (rank) =>
    (
      await rankWorkflow(client, mesh.client.mesh.id, rank)
        .events('timerStartedEventAttributes')
        .catch(() => [])
    ).map((event) => Math.ceil(Number(event.timerStartedEventAttributes.startToFireTimeout.seconds) / 300) * 5);
  const latest = () => Promise.all([0, 1].map(async (rank) => (await timersInMinutes(rank)).at(-1)));
  await expect.poll(latest).toEqual([60, 60]);

  await expect(callOffPlannedOutage(mesh.client)).rejects.toThrow('rank 1 is silent');
  await expect.poll(async () => (await latest())[0]).toBe(5);
});

linuxTest('a late order is declined, and the model lives', async () => {
  const mesh = await idleMesh();
  await startWorker(createRankActivities([{ open: () => mesh.client }]), 'late');
  await serve(mesh);
  const [generation] = await each(mesh, 'generation');

  // The workflow hears of an outage long after it, and not yet of its end.
  const workflow = rankWorkflow(client, mesh.client.mesh.id, 0, 'late');
  await workflow.report({
    generation,
    graceMs: 2000,
    latches: { peer: { since: Date.now() - 60_000, detail: 'old' } },
  });
  await expect.poll(workflow.story).toMatch(/ordering the stop\nthe agent declined/);
  expect(await each(mesh, 'phase')).toEqual(fourTimes('armed'));
  expect(alive(mesh)).toEqual(fourTimes(true));
});

test("an early order is declined and timed again by the agent's clock, and then it alone stops the rank", async () => {
  const { rank, activities } = agentWithoutTimer(300_000, 0, ABSENT);
  await startWorker(
    {
      async orderGraceStop(...args) {
        // Whenever the order comes, the agent's latch has 0.2 s left the first time.
        if (rank.state.latches.management.since > monotonicNow() - 299_000)
          rank.state.latches.management.since = monotonicNow() - 299_800;
        return activities.orderGraceStop(...args);
      },
    },
    'early',
  );
  const workflow = rankWorkflow(client, 'early', 0, 'early');
  await workflow.report({ latches: { management: { since: Date.now() - 300_000, detail: 'a fast clock' } } });
  await expect.poll(workflow.story).toMatch(/declined: its own latch has time left[^]*has stopped the model/);
  expect(rank.state.failure.reason).toBe('management_outage');
});

test('an order at the bound is declined if a fresh probe finds the outage over', async () => {
  const { rank, activities } = agentWithoutTimer(4000, 5000, { result: 'passed' });
  const answer = await activities.orderGraceStop({}, { generation: GENERATION, latch: 'management' });
  expect([answer, rank.state.phase]).toEqual([{ done: false, detail: 'the outage is over' }, 'armed']);
});

test("a worker's death in mid-grace does not move the deadline", async () => {
  const program = `
    import { NativeConnection, Worker } from '@temporalio/worker';
    const [address, codePath] = process.argv.slice(1);
    const options = { taskQueue: 'death', workflowBundle: { codePath }, maxCachedWorkflows: 0 };
    await (await Worker.create({ ...options, connection: await NativeConnection.connect({ address }) })).run();`;
  const doomed = spawn(process.execPath, ['--input-type=module', '-e', program, address, WORKFLOW_BUNDLE]);
  onTestFinished(() => void doomed.kill('SIGKILL'));
  const workflow = rankWorkflow(client, 'death', 0, 'death');
  await workflow.report({});
  await expect.poll(workflow.story).toMatch(/armed/);

  const since = Date.now();
  await workflow.report({ graceMs: 2000, latches: { peer: { since, detail: 'no answer' } } });
  await expect.poll(() => workflow.events('timerStartedEventAttributes')).toHaveLength(1);
  doomed.kill('SIGKILL');
  await once(doomed, 'exit');
  const orders = [];
  const orderGraceStop = async (_, order) => orders.push({ ...order, at: Date.now() }) && { done: true, detail: '' };
  await workflow.report({ graceMs: 2000, latches: { peer: { since: since + 900, detail: 'still no answer' } } });
  await startWorker({ orderGraceStop }, 'death');

  await expect.poll(() => orders).toMatchObject([{ latch: 'peer', deadline: since + 2000 }]);
  expect(orders[0].at).toBeGreaterThanOrEqual(since + 2000);
  expect(await workflow.events('timerStartedEventAttributes')).toHaveLength(1);
});

test('it continues as new with its deadline and its story, and drops what is repeated or malformed', async () => {
  const workflow = rankWorkflow(client, 'long', 0, 'long');
  const since = Date.now();
  const detail = '<img src=x> | **no** answer';
  await workflow.report({ sequence: 2, latches: { peer: { since, detail } } });
  const firstRun = (await workflow.handle.describe()).runId;
  await workflow.handle.signal('notices', 'typed into the Web UI');
  await Promise.all(Array.from({ length: 500 }, () => workflow.report({ sequence: 1 })));
  await startWorker({}, 'long');

  await expect.poll(async () => (await workflow.handle.describe()).runId).not.toBe(firstRun);
  await expect.poll(() => workflow.events('timerStartedEventAttributes')).toHaveLength(1);
  expect((await workflow.record()).report.latches.peer.since).toBe(since);
  expect(await workflow.story()).toBe(`peer_degraded, model running (${detail})\na malformed signal was dropped`);
  const { currentDetails } = await workflow.handle.query('__temporal_workflow_metadata');
  expect(currentDetails).toContain('is **peer\\_degraded**');
  expect(currentDetails).toContain('\\<img src=x\\> \\| \\*\\*no\\*\\* answer');
});

linuxTest('a running latch shows in the metrics, with its time left', async () => {
  // There is no ledger here, which every scrape would warn of.
  log.level = 'error';
  const mesh = await idleMesh();
  await mesh.start();
  await expect.poll(() => each(mesh, 'phase')).toEqual(fourTimes('armed'));
  const backend = { temporal: client, meshes: [{ open: () => mesh.client }] };
  const { url, close } = await startMetrics(backend, { host: '127.0.0.1', port: 0 });
  onTestFinished(() => void close());
  const scrape = async () => (await fetch(url)).text();
  await expect.poll(scrape).toMatch(/^mnme_mesh_ok\{.*\} 1$/m);

  mesh.host(1).dropAddress();
  await expect.poll(scrape).toMatch(/^mnme_mesh_latch_remaining_seconds\{.*rank="0",latch="peer"\} (2\d\d|300)/m);
  expect(await scrape()).toMatch(/^mnme_mesh_gate_open\{.*\} 0$/m);
  expect(await scrape()).toMatch(/^mnme_mesh_ok\{.*\} 0$/m);
});

linuxTest('a mesh that has given up recovering shows in the metrics', async () => {
  log.level = 'error';
  const mesh = await idleMesh({ auto_recover: true });
  // An agent that exits stays for two of its own rounds, in which a peer has to poll it.
  await mesh.start([0, 2, 3]);
  mesh.timing.roundMs = 1000;
  await serve(mesh, [1]);
  const backend = { temporal: client, meshes: [{ open: () => mesh.client }] };
  const { url, close } = await startMetrics(backend, { host: '127.0.0.1', port: 0 });
  onTestFinished(() => void close());
  const scrape = async () => (await fetch(url)).text();
  expect(await scrape()).toMatch(/^mnme_mesh_needs_person\{.*\} 0$/m);

  await mesh.stop([1]);
  await expect.poll(scrape).toMatch(/^mnme_mesh_needs_person\{.*\} 1$/m);
});
