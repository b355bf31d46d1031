import { randomBytes, randomUUID } from 'node:crypto';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { findRun } from '../../src/app/runs.js';
import { idFromToken } from '../../src/app/start-operation.js';
import { LIMITS } from '../../src/core/limits.js';
import { manifestFor } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { exampleSite, tray } from '../support/example-site.js';
import { firmware, nmx, nvos, power, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { outcomeOf, PARKED } from './support.js';

const ODD_RACKS = ["o'hare", 'a\\b', 'say "x"', 'row 1/b', "x') OR ('1'='1", '50%_*', 'стойка', '_._', 'NOT', 'a:b.c'];
const row = (id, kind, rack) => `${id},${kind},"${rack.replaceAll('"', '""')}",,,,,,,\n`;
const many = (amount, prefix) => Array.from({ length: amount }, (_, n) => `${prefix}${n}`);

let site, inventory;
beforeAll(async () => {
  site = await startStack({
    site({ dir }) {
      const overrides = exampleSite({ dir });
      const rows = [
        row('adrift', 'switch', ''),
        ...ODD_RACKS.map((rack, n) => row(`odd${n}`, 'compute', rack)),
        ...many(LIMITS.nodes, 'big').map((id) => row(id, 'compute', 'big')),
      ];
      appendFileSync((inventory = join(dir, 'nodes.csv')), rows.join(''));
      writeFileSync(join(dir, 'key'), randomBytes(32).toString('base64'));
      return { ...overrides, secrets: { keys: [{ id: 'only', keyFile: 'key' }] } };
    },
  });
});
afterAll(() => site?.stop());

function editInventory(edit) {
  const before = readFileSync(inventory, 'utf8');
  writeFileSync(inventory, edit(before));
  onTestFinished(() => writeFileSync(inventory, before));
}

describe('refused at once, with nothing stored', () => {
  const manifest = (firmwareVersion) => ({ activities: [firmware('', { firmwareVersion })] });
  const long = (limit) => 'x'.repeat(limit + 1);
  const invalid = {
    'no scope': [{ scope: undefined }, /scope: name at least one/],
    'an empty scope': [{ scope: {}, extraSafeguardNodes: { machineIds: ['r1-t1'] } }, /scope: name at least one/],
    'an empty id': [{ scope: { machineIds: [''] } }, /scope.machine_ids\[0\]: must not be empty/],
    'the wrong kind': [{ scope: { machineIds: ['r1-s1'] } }, /r1-s1 is a switch node.* scope.machine_ids/],
    'NVOS for a tray': [{ activities: [firmware(), nvos()] }, /activities.nvos_update: applies to no node/],
    'NMX for a tray': [{ activities: [nmx] }, /activities.configure_nmx_cluster: applies to no node/],
    'power for a switch': [{ scope: { switchIds: ['r1-s1'] }, activities: [power] }, /power_sequence: applies to no/],
    'an activity with no kind': [{ activities: [{}] }, /activities\[0\].*set one of firmware_upgrade/],
    'an activity twice': [{ activities: [power, power] }, /activities: each activity may be named once/],
    'a manifest that is not JSON': [manifest('{"a":'), /firmware_upgrade: the manifest is not JSON/],
    'JSON that is no manifest': [manifest('{}'), /firmware_upgrade: not a manifest: ProductName/],
    'no manifest and no default': [manifest(''), /firmware_upgrade: .*manifests.firmware/],
    'skipped exclusion without a reason': [{ dangerSkipConflictExclusion: true, reason: ' ' }, /reason: is required/],
    'an expiry in the past': [{ expireTime: new Date(1000) }, /expire_time: it has already passed/],
    'an expiry at the start': [{ ...PARKED, expireTime: PARKED.startTime }, /expire_time: must be after/],
    'a repair that is no id': [{ repairs: [{ value: 'x' }] }, /repairs\[0\]: must be a UUID/],
    'too many nodes': [{ scope: { machineIds: many(LIMITS.nodes + 1, 'n') } }, /machine_ids: .*at most 2500/],
    'too large an impact': [{ extraSafeguardNodes: { racks: [{ id: 'big' }] } }, /scope: impacts 2501 nodes.*2500/],
    'too long an id': [{ scope: { switchIds: [long(LIMITS.nameLength)] } }, /switch_ids\[0\]: .*at most 128/],
    'too large a manifest': [manifest(manifestFor('2').padEnd(LIMITS.manifestBytes + 1)), /manifest: .*262144 bytes/],
    'too long a reason': [{ reason: long(LIMITS.reasonLength) }, /reason: .*at most 1000/],
    'too long a token': [{ idempotencyToken: long(LIMITS.tokenLength) }, /idempotency_token: .*at most 256/],
    'too long an access token': [
      { activities: [firmware('2', { accessToken: long(LIMITS.accessTokenLength) })] },
      /access_token: .*at most 4096/,
    ],
    'too many components': [{ activities: [firmware('2', { components: many(33, 'c') })] }, /components: .*at most 32/],
    'too many ignored alerts': [{ ignoredHealthAlertClassifications: many(33, 'c') }, /ignored_health.*at most 32/],
    'too many repairs': [{ repairs: many(9, '').map(() => ({ value: randomUUID() })) }, /repairs: .*at most 8/],
  };
  const notFound = {
    'unknown nodes and racks, all named': [
      { scope: { machineIds: ['r1-t1', 'm9'], racks: [{ id: 'r9' }] }, extraSafeguardNodes: { switchIds: ['s9'] } },
      /r9 \(scope.racks\), m9 \(scope.machine_ids\), s9 \(extra_safeguard_nodes.switch_ids\)$/,
    ],
    'many long unknown names': [{ scope: { machineIds: many(2000, 'ü'.repeat(120)) } }, /not in the inventory: ü/],
    'a repair of no operation': [{ repairs: [{ value: randomUUID() }] }, /repairs: there is no operation/],
  };
  const unready = { 'a switch with no rack or domain': [{ scope: { switchIds: ['adrift'] } }, /adrift.*unknown/] };
  const byCode = { INVALID_ARGUMENT: invalid, NOT_FOUND: notFound, FAILED_PRECONDITION: unready };

  for (const [code, cases] of Object.entries(byCode)) {
    test.for(Object.entries(cases))(`${code} for %s`, async ([name, [fields, message]]) => {
      const request = { scope: { machineIds: ['r1-t1'] }, activities: [firmware()], idempotencyToken: name, ...fields };
      const outcome = await outcomeOf(site.api.scheduleMultiNodeMaintenance(request));
      expect(outcome).toMatch(new RegExp(`^${code}: .*${message.source}`));
      expect(await outcomeOf(site.api.planMultiNodeMaintenance({ request }))).toBe(outcome);
      expect(await findRun(site.temporal, idFromToken('token', request.idempotencyToken))).toBeUndefined();
    });
  }

  test('a request at the limits is accepted', async () => {
    const id = await site.schedule(
      tray('big0'),
      [firmware('', { firmwareVersion: manifestFor('2').padEnd(LIMITS.manifestBytes), accessToken: 'x'.repeat(4096) })],
      { ...PARKED, reason: 'x'.repeat(LIMITS.reasonLength), idempotencyToken: 'x'.repeat(LIMITS.tokenLength) },
    );
    expect(stateOf(await site.status(id))).toBe('Scheduled');
    const request = { scope: { racks: [{ id: 'big' }] }, activities: [power] };
    expect((await site.api.planMultiNodeMaintenance({ request })).nodes).toHaveLength(LIMITS.nodes);
  });
});

describe('a token', () => {
  const send = (idempotencyToken, ids, options = {}) =>
    site.schedule(ids.map(tray), [firmware('2.0.0', options)], { idempotencyToken });

  test('gives one operation, whatever the order, repeats and secrets, also after its end and an inventory change', async () => {
    const [id, ...others] = await Promise.all([
      send('once', ['r1-t1', 'r1-t2'], { accessToken: 'first-secret' }),
      send('once', ['r1-t2', 'r1-t1', 'r1-t2'], { accessToken: 'second-secret' }),
      send('once', ['r1-t1', 'r1-t2']),
    ]);
    expect(others).toEqual([id, id]);
    await site.until(id, 'Completed');
    expect(await send('once', ['r1-t1', 'r1-t2'])).toBe(id);

    editInventory((text) => text.replace(/^r1-t2,.*\n/m, ''));
    await expect.poll(() => outcomeOf(site.api.listNodes({ names: ['r1-t2'] }))).toMatch(/^NOT_FOUND/);
    expect(await send('once', ['r1-t1', 'r1-t2'])).toBe(id);
    expect(site.sim.mutations('r1-t1')).toHaveLength(1);
  });

  test('is ALREADY_EXISTS for a different request, even one that expands to the same nodes', async () => {
    const options = { ...PARKED, idempotencyToken: 'taken' };
    const id = await site.schedule({ id: 'r4' }, [firmware()], options);
    for (const [targets, activities, rest] of [
      [['r4-t1', 'r4-t2', 'r4-t3'].map(tray), [firmware()], {}],
      [{ id: 'r4' }, [firmware('3.0.0')], {}],
      [{ id: 'r4' }, [firmware()], { dangerSkipSafeguarding: true }],
    ]) {
      const outcome = await outcomeOf(site.schedule(targets, activities, { ...options, ...rest }));
      expect(outcome).toMatch(new RegExp(`^ALREADY_EXISTS: idempotency_token: .*${id}`));
    }
  });

  test('is made up when none is sent', async () => {
    const twice = await Promise.all([1, 2].map(() => site.schedule(tray('r3-t1'), [power], PARKED)));
    expect(new Set(twice).size).toBe(2);
  });
});

describe('finding operations', () => {
  const find = async (filter) => {
    const ids = [];
    for (let pageToken; pageToken !== '';) {
      const page = await site.api.findMultiNodeMaintenanceOperationIds({ ...filter, pageToken });
      expect(page.maintenanceOperationIds.length).toBeLessThanOrEqual(filter.pageSize ?? 100);
      ids.push(...page.maintenanceOperationIds.map(({ value }) => value));
      pageToken = page.nextPageToken;
    }
    return ids.sort();
  };

  test('by node, state and bypass, a page at a time', async () => {
    const plain = await site.schedule(tray('r1-t3'), [power], PARKED);
    const neighbour = await site.schedule(tray('r1-t4'), [power], PARKED);
    const bold = await site.schedule({ id: 'r1-s2', kind: 'switch' }, [nvos()], { ...PARKED, releaseOnFailure: true });
    await site.cancel(plain);

    const nodeId = 'r1-t3';
    await expect.poll(() => find({ nodeId, state: 'Cancelled' })).toEqual([plain]);
    await expect.poll(() => find({ nodeId, pageSize: 1 })).toEqual([plain, bold].sort());
    expect(await find({ nodeId, state: 'Scheduled' })).toEqual([bold]);
    expect(await find({ nodeId, hasOverride: false })).toEqual([plain]);
    expect(await find({ hasOverride: true })).toEqual([bold]);
    const { stdout } = await mnme(['list', '--bypassed', '--json', '--api', site.apiAddress]);
    expect(JSON.parse(stdout).maintenanceOperationIds).toEqual([{ value: bold }]);
    expect(await find({ state: 'Held' })).toEqual([]);
    const all = await find({});
    expect(all).toEqual(expect.arrayContaining([plain, neighbour, bold]));
    await expect.poll(() => find({ pageSize: 2 })).toEqual(all);
  });

  test.concurrent.for(ODD_RACKS)('by a node of the rack %s', async (rack, { expect }) => {
    const nodeId = `odd${ODD_RACKS.indexOf(rack)}`;
    const id = await site.schedule(tray(nodeId), [power], PARKED);
    await expect.poll(() => find({ nodeId }), { interval: 500 }).toEqual([id]);
  });

  test.for([
    [{ state: "Held' OR 1=1" }, /^INVALID_ARGUMENT: state: must be one of/],
    [{ pageSize: -1 }, /^INVALID_ARGUMENT: page_size/],
    [{ pageToken: 'nonsense' }, /^INVALID_ARGUMENT: page_token/],
    [{ nodeId: 'nobody' }, /^NOT_FOUND: node_id: nobody/],
  ])('refuses %j', async ([filter, refusal]) => {
    expect(await outcomeOf(site.api.findMultiNodeMaintenanceOperationIds(filter))).toMatch(refusal);
  });

  test('by ids leaves out unknown ones, and refuses malformed ones and too many', async () => {
    const byIds = (ids) =>
      site.api.findMultiNodeMaintenanceOperationsByIds({ maintenanceOperationIds: ids.map((value) => ({ value })) });
    const id = await site.schedule(tray('r2-t1'), [power], PARKED);
    expect((await byIds([randomUUID(), id.toUpperCase(), id])).operations.map(stateOf)).toEqual(['Scheduled']);
    expect(await outcomeOf(byIds(['admission']))).toMatch(/^INVALID_ARGUMENT: maintenance_operation_ids: .*UUID/);
    expect(await outcomeOf(byIds(Array(101).fill(id)))).toMatch(/^INVALID_ARGUMENT: .*at most 100/);
  });
});

describe('the list of nodes', () => {
  test('comes in pages of a bounded size, or by id and host name', async () => {
    const pages = [];
    do pages.push(await site.api.listNodes({ pageSize: 5000, pageToken: pages.at(-1)?.nextPageToken }));
    while (pages.at(-1).nextPageToken);
    expect(pages.map(({ nodes }) => nodes.length)).toEqual([1000, 1000, 526]);
    expect(new Set(pages.flatMap(({ nodes }) => nodes.map(({ id }) => id))).size).toBe(2526);
    expect((await site.api.listNodes({ names: ['GPU-R4-01', 'r4-t1', 'r1-s1'] })).nodes).toMatchObject([
      { id: 'r4-t1', kind: 'NODE_KIND_COMPUTE', rack: 'r4', nvlinkDomain: 'd4', groups: ['loop-a'] },
      { id: 'r1-s1', kind: 'NODE_KIND_SWITCH' },
    ]);
  });

  test('follows an edit, and a broken edit stops new work', async () => {
    const schedule = () => outcomeOf(site.schedule(tray('new'), [power], PARKED));
    expect(await schedule()).toMatch(/^NOT_FOUND/);
    editInventory((text) => text + row('new', 'compute', 'r5'));
    await expect.poll(schedule).toBe('OK');
    appendFileSync(inventory, row('newer', 'toaster', 'r5'));
    await expect.poll(schedule).toMatch(/^UNAVAILABLE: .*nodes.csv.*2529.*toaster/);
  });
});
