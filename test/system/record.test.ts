// What the record keeps when Temporal forgets, and what it asks of Temporal.

import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { WorkflowClient } from '@temporalio/client';
import { describeRun } from '../../src/app/runs.js';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { firmware, reasonOf, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => void (site = await startStack({ sim: { racks: 10 }, web: true })));
afterAll(() => site.stop());

const run = (...args) => mnme([...args, '--api', site.apiAddress]);
const trayOfNextRack = () => site.nextRack().trays[1];

/** As retention does. Temporal takes up to a minute over it. */
async function forget(...workflowIds) {
  for (const workflowId of workflowIds)
    await site.temporal.workflowService.deleteWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId },
    });
  const left = async () => (await Promise.all(workflowIds.map((id) => describeRun(site.temporal, id)))).filter(Boolean);
  await vi.waitFor(async () => expect(await left()).toEqual([]), { timeout: 200_000, interval: 500 });
}

test('an ended operation is asked once, and a report, a list and the audit ask none', async () => {
  const ids = await Promise.all(site.nextRack().switches.map((node) => site.schedule(node)));
  await Promise.all(ids.map((id) => site.until(id, 'Completed')));
  await sleep(2500);
  const handles = vi.spyOn(WorkflowClient.prototype, 'getHandle');
  onTestFinished(() => handles.mockRestore());
  expect((await run('report', '--since', '1d')).stdout).toMatch(/2 Completed[^]*total +2 +4 /);
  for (const args of [['list'], ['audit'], ['status', ids[0]], ['report', ids[1]]])
    expect((await run(...args)).code).toBe(0);
  expect(handles.mock.calls.filter(([workflowId]) => workflowId.startsWith('maintenance-'))).toEqual([]);
});

test('a lost record is filled again, and reads as it did', async () => {
  const rollout = await rolloutsOf(site).start([trayOfNextRack()]);
  await rolloutsOf(site).until(rollout, 'Completed');
  const read = async () => [await run('list'), await run('audit'), await run('report', rollout, '--json')];
  const before = await read();
  expect(before[0].stdout).toContain(rollout);
  rmSync(join(site.dir, 'record'), { recursive: true });
  await eventually(async () => expect(await read()).toEqual(before));
  expect((await run('report', '--since', '180d')).stderr).toMatch(/^The record begins at 20/);
});

test.concurrent('past retention, status, audit, cost and a token are as they were', async ({ expect }) => {
  const tray = trayOfNextRack();
  const ask = (version) => site.schedule(tray, [firmware(version)], { idempotencyToken: 'old', reason: 'long ago' });
  const id = await ask('2.0.0');
  const status = await site.until(id, 'Completed');
  const costOf = async () =>
    (await site.api.getCostReport({ by: 'rack' })).groups.find(({ name }) => name === tray.rack);
  const cost = await costOf();
  await eventually(async () => expect((await describeRun(site.temporal, `maintenance-${id}`)).closeTime).toBeDefined());
  await forget(`maintenance-${id}`);

  expect([await site.status(id), await costOf()]).toEqual([status, { ...cost, trays: 1 }]);
  expect((await run('audit')).stdout).toMatch(new RegExp(`${id} +long ago`));
  expect((await run('list', '--node', tray.id)).stdout).toContain(id);
  expect(await ask('2.0.0')).toBe(id);
  await expect(ask('3.0.0')).rejects.toThrow(/ALREADY_EXISTS/);
  await expect(site.retry(id)).rejects.toThrow(/FAILED_PRECONDITION/);
  expect([await describeRun(site.temporal, `maintenance-${id}`), site.sim.mutations(tray.id).length]).toEqual([
    undefined,
    1,
  ]);
});

test.concurrent('past retention, a soak watches its nodes, and they can be taken back', async ({ expect }) => {
  const [tray, rollouts] = [trayOfNextRack(), rolloutsOf(site)];
  const id = await rollouts.start([tray], { soakSeconds: 3600 });
  const [{ operationId }] = (await rollouts.until(id, (now) => now.soakEndTime)).units;
  await forget(`maintenance-${operationId.value}`);
  site.sim.raiseAlert(tray.id, { id: 'Xid' });
  expect(reasonOf(await rollouts.until(id, 'Held'))).toContain('Xid');
  expect(await site.api.listChangedNodes({ id: { value: id } })).toMatchObject({
    nodes: [{ id: tray.id }],
    forgottenUnits: [],
  });
});

test.concurrent('a completed operation that is reset stays so, with the node that it changed', async ({ expect }) => {
  const tray = trayOfNextRack();
  const id = await site.schedule(tray);
  const { results } = await site.until(id, 'Completed');
  const handle = site.temporal.workflow.getHandle(`maintenance-${id}`);
  await handle.result();
  const { events } = await handle.fetchHistory();
  await site.temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: handle.workflowId },
    workflowTaskFinishEventId: events.find((event) => event.workflowTaskCompletedEventAttributes).eventId,
    requestId: randomUUID(),
  });
  await expect(handle.result()).rejects.toThrow();
  const status = await vi.waitUntil(
    async () => ((await site.status(id)).audit.length > 1 ? site.status(id) : false),
    30_000,
  );
  expect([stateOf(status), status.results, status.audit[1].action]).toEqual(['Completed', results, 'reset']);
  expect((await site.api.listChangedNodes({ id: { value: id } })).nodes).toMatchObject([{ id: tray.id }]);
});

test('open pages make no list call of their own', async () => {
  const [lists, counts] = ['list', 'count'].map((name) => vi.spyOn(WorkflowClient.prototype, name));
  onTestFinished(() => [lists, counts].forEach((spy) => spy.mockRestore()));
  for (let round = 0; round < 3; round++, await sleep(1000))
    for (const path of ['overview', 'node?name=r1']) expect((await fetch(new URL(path, site.webUrl))).status).toBe(200);
  // The follower's, the patrol's and that of the watch on the marks.
  const known =
    /StartTime >=.* OR CloseTime >=|^WorkflowType IN \('maintenance', 'recovery'\) AND ExecutionStatus = 'Running'( AND MnmeState IN|$)/;
  expect([lists.mock.calls.filter(([{ query }]) => !known.test(query)), counts.mock.calls]).toEqual([[], []]);
  expect(lists).toHaveBeenCalled();
});
