import proto from '@temporalio/proto';
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { firmware, nodeIn, power, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
const allowed = { repairs: {}, retries: {} };
beforeAll(async () => void (site = await startStack({ sim: { racks: 14 } })));
afterAll(async () => {
  const ledger = await site.api.getSiteStatus();
  await site.stop();
  expect(checkRecord(site.sim.record, allowed)).toEqual([]);
  expect(ledger).toMatchObject({ waitingOperations: 0, heldOperations: 0 });
});

const flashing = /waiting for RMS to finish/;
const handle = (workflowId) => site.temporal.workflow.getHandle(workflowId);
const terminate = (id) => handle(`maintenance-${id}`).terminate();
const listed = async (state) =>
  (await site.api.findMultiNodeMaintenanceOperationIds({ state })).maintenanceOperationIds.map(({ value }) => value);

/** As the Web UI's Reset button does, to the last workflow task before the first event that matches. */
async function reset(workflowId, isTooLate) {
  const { events } = await handle(workflowId).fetchHistory();
  const before = events.slice(0, events.findIndex(isTooLate));
  await site.temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
    workflowTaskFinishEventId: before.findLast(
      ({ eventType }) => eventType === proto.temporal.api.enums.v1.EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED,
    ).eventId,
    requestId: randomUUID(),
  });
}
const schedules = (name) => (event) => event.activityTaskScheduledEventAttributes?.activityType.name === name;

async function inMidFlash(target, activities) {
  const letGo = site.sim.holdJob(target.id);
  const id = await site.schedule(target, activities);
  await site.until(id, flashing);
  return { id, letGo };
}

describe.concurrent('a terminated operation', () => {
  test('that was waiting is dropped, and lets those behind it go', async () => {
    const { trays, switches } = site.nextRack();
    const { id: holder, letGo } = await inMidFlash(trays[0]);
    const doomed = await site.schedule(switches[0]);
    await site.until(doomed, /waiting for operation/);
    const behind = await site.schedule(trays[1]);
    await site.until(behind, /ahead in the queue/);

    await terminate(doomed);
    await site.until(behind, 'Completed');
    expect(reasonOf(await site.until(doomed, 'Failed'))).toMatch(/terminated/);
    await eventually(async () => expect(await listed('Failed')).toContain(doomed));
    letGo();
    await site.until(holder, 'Completed');
  });

  test('that had not touched hardware is released', async () => {
    const { trays, switches, nodes } = site.nextRack();
    site.sim.tenantStays(trays[0].id);
    const id = await site.schedule(switches[0]);
    await site.until(id, /tenant/);
    await terminate(id);
    await site.until(id, 'Failed');
    expect(nodes.flatMap((node) => site.sim.marksOn(node.id))).toEqual([]);
    await site.until(await site.schedule(trays[1]), 'Completed');
  });

  test('in mid-flash is held, even if its recovery is terminated too', async () => {
    const { trays, switches } = site.nextRack();
    const { id, letGo } = await inMidFlash(switches[0]);
    await terminate(id);
    expect(nodeIn(await site.until(id, 'Held'), switches[0]).activities[0].outcome).toBe('OUTCOME_UNKNOWN');
    await eventually(async () => expect(await listed('Held')).toContain(id));
    const queued = await site.schedule(trays[0]);
    await site.until(queued, /which is held/);

    const { runId } = await handle(`recovery-${id}`).describe();
    await handle(`recovery-${id}`).terminate();
    await eventually(async () => expect((await handle(`recovery-${id}`).describe()).runId).not.toBe(runId));
    await site.until(id, 'Held');
    await expect(site.forceRelease(id)).rejects.toThrow(/may be running until.*even_if_running/);
    letGo();
    await site.forceRelease(id, { evenIfRunning: true });
    await site.until(id, 'Failed');
    await site.until(queued, 'Completed');
  });

  test('is not repaired by a version that matches only because the flash has yet to land', async () => {
    const [tray] = site.nextRack().trays;
    const { id, letGo } = await inMidFlash(tray);
    await terminate(id);
    await site.until(id, 'Held');
    const rollback = await site.schedule(tray, [firmware('1.0.0', { forceUpdate: true }), power], {
      repairs: [{ value: id }],
    });
    allowed.repairs[rollback] = [id];
    await site.until(rollback, /someone else's job/);
    letGo();
    await site.until(rollback, 'Completed');
    expect(site.sim.firmwareOf(tray.id)).toBe('1.0.0');
  });

  test('can be retried, which finds the flash landed and does the rest', async () => {
    const [tray] = site.nextRack().trays;
    const { id, letGo } = await inMidFlash(tray, [firmware(), power]);
    await terminate(id);
    await site.until(id, 'Held');
    letGo();
    await eventually(async () => expect(site.sim.firmwareOf(tray.id)).toBe('2.0.0'));
    await site.retry(id);
    await site.until(id, 'Completed');
    expect(site.sim.mutations(tray.id).map(({ kind }) => kind)).toEqual(['firmware', 'power-off', 'power-on']);
  });
});

describe.concurrent('a reset run', () => {
  test("of a recovery does not repeat the recovery's retry, and knows that its job may be running", async () => {
    const [tray] = site.nextRack().trays;
    site.sim.failOnce(tray.id, 'firmware');
    const id = await site.schedule(tray, [firmware('2.0.0', { forceUpdate: true })]);
    await site.until(id, 'Held');
    await terminate(id);
    await eventually(() => handle(`recovery-${id}`).describe());
    await site.until(id, /^1 node held/);
    const letGo = site.sim.holdJob(tray.id);
    allowed.retries[id] = 1;
    await site.retry(id);
    await site.until(id, flashing);

    await reset(`recovery-${id}`, schedules('submitChange'));
    await site.until(id, /held.*its run was reset/);
    await expect(site.forceRelease(id)).rejects.toThrow(/even_if_running/);
    letGo();
    await site.forceRelease(id, { evenIfRunning: true });
    await site.until(id, 'Failed');
    expect(site.sim.mutations(tray.id)).toHaveLength(2);
  });

  test.for(['guardNodes', 'submitChange'])(
    'from before %s holds and changes nothing, and a repair frees it',
    async (step) => {
      const [tray] = site.nextRack().trays;
      const { id, letGo } = await inMidFlash(tray, [firmware('2.0.0', { forceUpdate: true })]);
      await reset(`maintenance-${id}`, schedules(step));
      expect(reasonOf(await site.until(id, 'Held'))).toMatch(/its run was reset/);
      letGo();
      await expect(site.retry(id)).rejects.toThrow(/was reset/);
      await eventually(async () => expect(site.sim.firmwareOf(tray.id)).toBe('2.0.0'));

      const repair = await site.schedule(tray, [firmware()], { repairs: [{ value: id }] });
      allowed.repairs[repair] = [id];
      await site.until(repair, 'Completed');
      await site.until(id, 'Failed');
      expect(site.sim.mutations(tray.id)).toHaveLength(1);
    },
  );

  test('of an operation that had ended takes no node, and changes nothing', async () => {
    const [tray] = site.nextRack().trays;
    const id = await site.schedule(tray, [power]);
    await site.until(id, 'Completed');
    await handle(`maintenance-${id}`).result();
    await reset(`maintenance-${id}`, (event) => event.signalExternalWorkflowExecutionInitiatedEventAttributes);
    await handle(`maintenance-${id}`)
      .result()
      .catch(() => undefined);
    await eventually(async () => expect((await site.status(id)).audit.at(-1).action).toBe('reset'));
    await site.until(id, 'Completed');
    expect(
      site.sim.record.filter(({ node }) => node === tray.id).filter(({ type }) => /mutation|mark-placed/.test(type)),
    ).toHaveLength(3);
  });
});

test.for([
  ['terminated', () => handle('admission').terminate()],
  ['reset', () => reset('admission', (event) => event.signalExternalWorkflowExecutionInitiatedEventAttributes)],
])('a %s ledger is rebuilt, and starts paused', async ([, destroy]) => {
  const { trays } = site.nextRack();
  site.sim.failOnce(trays[1].id, 'firmware');
  const held = await site.schedule(trays[1]);
  await site.until(held, 'Held');
  const { id: running, letGo } = await inMidFlash(trays[0]);
  const queued = await site.schedule(trays[0], [power]);
  await site.until(queued, /waiting for operation/);

  await destroy();
  const fresh = await site.schedule(trays[2]);
  for (const id of [queued, fresh]) await site.until(id, /waiting for "mnme resume": .*rebuilt/);
  await eventually(async () =>
    expect(await site.api.getSiteStatus()).toMatchObject({
      runningOperations: 1,
      heldOperations: 1,
      waitingOperations: 2,
    }),
  );

  await site.api.resumeSite({});
  await site.until(fresh, 'Completed');
  await site.until(queued, new RegExp(`waiting for operation ${running}`));
  letGo();
  await site.until(queued, 'Completed');
  await site.forceRelease(held);
  await site.until(held, 'Failed');
  await handle(`maintenance-${held}`)
    .result()
    .catch(() => undefined);
});
