// People and other tools act on the site, and on Temporal, while an operation has nodes out.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { firmware, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ sim: { racks: 8 }, site: { safeguard: { returnTimeout: '3s' } } });
});
afterAll(() => site.stop());

const workflow = (id) => site.temporal.workflow.getHandle(id);
const isMarked = ({ id }) => site.sim.marksOn(id).length > 0;
const soon = { timeout: 15_000 };

async function held(tray) {
  site.sim.failOnce(tray.id, 'firmware');
  const id = await site.schedule(tray);
  await site.until(id, 'Held');
  return id;
}

test.concurrent(
  'a held node is closed again each time it is opened, and its history stops growing',
  async ({ expect }) => {
    const [, tray] = site.nextRack().trays;
    const id = await held(tray);
    const reopen = async (times) => {
      for (let time = 0; time < times; time++) {
        site.sim.reopen(tray.id);
        await expect.poll(() => isMarked(tray), soon).toBe(true);
      }
      return (await workflow(`maintenance-${id}`).describe()).historyLength;
    };
    const length = await reopen(28);
    expect(await reopen(5)).toBe(length);
    const status = await site.status(id);
    expect([reasonOf(status), status.audit.at(-1).action]).toEqual([
      expect.stringMatching(/was opened in NICo/),
      'opened',
    ]);
  },
);

test.concurrent('a held node can be freed after retention has deleted its terminated operation', async ({ expect }) => {
  const [, tray] = site.nextRack().trays;
  const id = await held(tray);
  await workflow(`maintenance-${id}`).terminate();
  await expect
    .poll(() =>
      workflow(`recovery-${id}`)
        .query('status')
        .catch(() => null),
    )
    .toMatchObject({ state: 'Held' });
  await site.temporal.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: `maintenance-${id}` },
  });
  await expect
    .poll(
      () =>
        workflow(`maintenance-${id}`)
          .describe()
          .catch(() => 'gone'),
      { timeout: 80_000 },
    )
    .toBe('gone');

  await site.forceRelease(id);
  await site.until(id, 'Failed');
  expect(isMarked(tray)).toBe(false);
});

test.concurrent('an order of an unknown kind is recorded as dropped, and changes nothing', async ({ expect }) => {
  const [tray] = site.nextRack().trays;
  site.sim.tenantStays(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /tenant/);
  await workflow(`maintenance-${id}`).signal(
    'order',
    'r',
    { action: 'explode', reason: '' },
    { name: 'x', verified: true },
  );
  const { audit } = await site.until(id, (status) => status.audit.length === 2);
  expect(audit[1]).toMatchObject({ verified: false, dropped: expect.stringMatching(/malformed/) });
  site.sim.tenantLeaves(tray.id);
  await site.until(id, 'Completed');
});

test('a lookup by ids answers for the others when one operation is stuck', async () => {
  const [, tray] = site.nextRack().trays;
  const good = await site.schedule(tray);
  await site.until(good, 'Completed');
  const stuck = crypto.randomUUID();
  await site.temporal.workflow.start('maintenance', {
    workflowId: `maintenance-${stuck}`,
    taskQueue: 'mnme',
    args: [{}],
  });
  const maintenanceOperationIds = [stuck, good].map((value) => ({ value }));
  try {
    const { operations } = await site.api.findMultiNodeMaintenanceOperationsByIds({ maintenanceOperationIds });
    expect(operations.find(({ id }) => id.value === good).status.state).toBe('Completed');
  } finally {
    await workflow(`maintenance-${stuck}`).terminate();
  }
});

test('an operation that does not answer delays the watch on no other', async ({ onTestFinished }) => {
  const mute = await site.temporal.workflow.start('maintenance', {
    workflowId: `maintenance-${crypto.randomUUID()}`,
    taskQueue: 'nobody',
    searchAttributes: { MnmeState: ['Held'] },
  });
  onTestFinished(() => mute.terminate());
  const [, tray] = site.nextRack().trays;
  await held(tray);
  for (let time = 0; time < 2; time++) {
    site.sim.reopen(tray.id);
    await expect.poll(() => isMarked(tray), soon).toBe(true);
  }
});

test('a malformed claim is recorded and dropped, and the ledger goes on', async () => {
  for (const payload of [null, 7, { kind: 'want' }]) await workflow('admission').signal('claim', payload);
  await site.until(await site.schedule(site.nextRack().trays[1], [firmware()]), 'Completed', 20_000);
  const dropped = async () => (await site.api.listAuditEntries({})).entries.filter(({ action }) => action === 'claim');
  await expect.poll(dropped).toHaveLength(3);
});
