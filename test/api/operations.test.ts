import { Client, credentials } from '@grpc/grpc-js';
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { ForgeService, RackMaintenanceOnDemandRequest } from '../../src/gen/nico/forge.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor } from '../../src/sim/site.js';
import { eventually } from '../support/eventually.js';
import { firmware, power, scopeOf, stateOf } from '../support/operator.js';
import { ME } from '../support/other-user.js';
import { startStack } from '../support/stack.js';
import { outcomeOf, PARKED } from './support.js';

let site, channel;
beforeAll(async () => {
  site = await startStack({
    sim: { racks: 9 },
    site({ dir }) {
      writeFileSync(join(dir, 'default.json'), manifestFor('2.0.0'));
      return { manifests: { firmware: 'default.json' }, budget: { maxUnavailable: 30 } };
    },
  });
  channel = new Client(site.apiAddress, credentials.createInsecure());
});
afterAll(async () => {
  channel?.close();
  await site?.stop();
  expect(checkRecord(site.sim.record)).toEqual([]);
});

const operationsOn = async ({ id: nodeId }) =>
  (await site.api.findMultiNodeMaintenanceOperationIds({ nodeId })).maintenanceOperationIds.map(({ value }) => value);

test('a plan names the impact, the users and the blockers, and changes nothing', async () => {
  const { trays, switches } = site.nextRack();
  site.sim.raiseAlert(trays[1].id, { id: 'Leak', classifications: ['Hardware'] });
  await expect.poll(async () => (await site.api.getSiteStatus()).pause).toBeUndefined();
  const before = site.sim.record.length;
  const plan = await site.api.planMultiNodeMaintenance({ request: { scope: scopeOf(switches[0]), activities: 'all' } });

  const planned = (node) => plan.nodes.find(({ node: { id } }) => id === node.id);
  expect(plan).toMatchObject({ trays: 4, gpus: 16, blockers: [expect.stringContaining('health of 1 node')] });
  expect(plan.nodes).toHaveLength(6);
  expect(planned(switches[0]).activities).toEqual(['ACTIVITY_FIRMWARE', 'ACTIVITY_NMX']);
  expect(plan.skippedActivities.map(({ activity }) => activity)).toEqual(['ACTIVITY_NVOS', 'ACTIVITY_POWER']);
  expect(planned(trays[0])).toMatchObject({ activities: [], users: [expect.stringMatching(/^NICo: /)] });
  expect(planned(trays[1]).alerts).toEqual([expect.stringContaining('Leak')]);
  expect(site.sim.record).toHaveLength(before);
  expect(await operationsOn(switches[0])).toEqual([]);
});

test('a request that could never fit the budget is refused', async () => {
  expect(await outcomeOf(site.schedule(site.sim.racks))).toMatch(/^FAILED_PRECONDITION: .*36 trays.*allows 30/);
});

test('an unknown id is NOT_FOUND to a watch and to every order', async () => {
  const watch = (value) => site.api.watchMultiNodeMaintenance({ maintenanceId: { value } }).next();
  for (const call of [watch, site.cancel, site.abort, site.retry, site.forceRelease]) {
    expect(await outcomeOf(call(randomUUID()))).toMatch(/^NOT_FOUND: maintenance_id/);
    expect(await outcomeOf(call(''))).toMatch(/^INVALID_ARGUMENT: maintenance_id/);
  }
});

test("the audit has each request, its bypasses' values and each intervention", async () => {
  const [tray] = site.nextRack().trays;
  const bypasses = { dangerSkipConflictExclusion: true, ignoredHealthAlertClassifications: ['Hardware'] };
  const id = await site.schedule(tray, [power], { ...PARKED, ...bypasses, reason: 'ticket 12' });
  await site.temporal.workflow.getHandle(`maintenance-${id}`).signal('retry');
  await site.until(id, ({ audit }) => audit.length === 2);
  await site.cancel(id, { reason: 'wrong tray' });
  expect(stateOf(await site.cancel(id))).toBe('Cancelled');

  const audit = async (since) =>
    (await site.api.listAuditEntries({ since })).entries.filter(({ subjectId }) => subjectId === id).slice(0, 3);
  await expect
    .poll(() => audit())
    .toMatchObject([
      {
        action: 'schedule',
        caller: ME,
        verified: true,
        reason: 'ticket 12',
        values: { danger_skip_conflict_exclusion: 'true', ignored_health_alert_classifications: 'Hardware' },
      },
      { action: 'retry', verified: false, dropped: expect.stringContaining('only a Held operation') },
      { action: 'cancel', verified: true, reason: 'wrong tray', dropped: '' },
    ]);
  expect(await audit(new Date(Date.now() + 1000))).toEqual([]);
});

test.concurrent(
  'a watch sends each change and ends with the operation, which cannot be cancelled once begun',
  async () => {
    const [tray] = site.nextRack().trays;
    const finish = site.sim.holdJob(tray.id);
    const id = await site.schedule(tray);
    const states = [];
    for await (const status of site.api.watchMultiNodeMaintenance({ maintenanceId: { value: id } })) {
      if (stateOf(status) === 'In Progress' && !states.includes('In Progress')) {
        expect(await outcomeOf(site.cancel(id))).toMatch(/^FAILED_PRECONDITION: .*use abort/);
        finish();
      }
      states.push(stateOf(status));
    }
    expect(states.join()).toMatch(/^(Scheduled,)*(In Progress,)+Completed$/);
    expect(await outcomeOf(site.cancel(id))).toMatch(/^FAILED_PRECONDITION: .*ended as Completed/);
  },
);

describe.concurrent("NICo's OnDemandRackMaintenance", () => {
  const { requestSerialize, responseDeserialize } = ForgeService.onDemandRackMaintenance;
  const path = '/forge.Forge/OnDemandRackMaintenance';
  const call = (id, scope = undefined) =>
    outcomeOf(
      new Promise((resolve, reject) => {
        const request = RackMaintenanceOnDemandRequest.create({ rackId: { id }, scope });
        channel.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error) =>
          error ? reject(error) : resolve(undefined),
        );
      }),
    );
  async function untilDone(node, amount = 1) {
    await eventually(async () => expect(await operationsOn(node)).toHaveLength(amount));
    for (const id of await operationsOn(node)) await site.until(id, 'Completed');
  }
  const kindsOn = (node) => site.sim.mutations(node.id).map(({ kind }) => kind);

  test('empty lists mean the whole rack, without power', async () => {
    const rack = site.nextRack();
    expect(await call(rack.id)).toBe('OK');
    await untilDone(rack.trays[0]);
    expect(rack.nodes.map(({ id }) => site.sim.firmwareOf(id))).toEqual(Array(8).fill('2.0.0'));
    expect(new Set(rack.nodes.flatMap(kindsOn))).toEqual(new Set(['firmware', 'fabric']));
  });

  test('named nodes narrow it, and power runs when it is named', async () => {
    const rack = site.nextRack();
    expect(await call(rack.id, { machineIds: [rack.trays[1].id], activities: [power] })).toBe('OK');
    await untilDone(rack.trays[1]);
    expect(rack.nodes.flatMap(kindsOn)).toEqual(['power-off', 'power-on']);
  });

  test('of calls that race one wins, and the rack takes another only when that has ended', async () => {
    const { id, trays } = site.nextRack();
    for (const [round, version] of ['2.0.0', '3.0.0'].entries()) {
      const finish = site.sim.holdJob(trays[1].id);
      const scope = { machineIds: [trays[1].id], activities: [firmware(version)] };
      const outcomes = await Promise.all([1, 2, 3, 4].map(() => call(id, scope)));
      const stillOpen = expect.stringMatching(/^INVALID_ARGUMENT: rack_id: .*still open/);
      expect(outcomes.sort()).toEqual([stillOpen, stillOpen, stillOpen, 'OK']);
      expect(await call(id, { machineIds: [trays[3].id] })).toEqual(stillOpen);
      finish();
      await untilDone(trays[1], round + 1);
    }
    expect(kindsOn(trays[1])).toEqual(['firmware', 'firmware']);
  });

  test("it refuses no rack, an unknown rack and another rack's node", async () => {
    const stranger = site.sim.rack('r8').trays[0].id;
    expect(await call('')).toMatch(/^INVALID_ARGUMENT: rack_id: is required/);
    expect(await call('r99')).toMatch(/^NOT_FOUND: rack_id: r99/);
    expect(await call('r9', { machineIds: [stranger] })).toBe(`INVALID_ARGUMENT: scope: not in rack r9: ${stranger}`);
  });
});
