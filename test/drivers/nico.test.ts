import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { nameOf } from '../../src/core/operation/record.js';
import { UNKNOWN_HEALTH } from '../../src/core/site/health.js';
import { markdown } from '../../src/core/text.js';
import { createNicoGuard } from '../../src/drivers/guards/nico.js';
import { checkRecord } from '../../src/sim/checker.js';
import { drivenSite, inventoryFor, kept } from '../sim/drivers.js';

const HOUR = 3_600_000;
const statusOf = async (guard, node, operation = 'a') => (await guard.status(operation, [node]))[0];

describe.each(['old', 'new'] as const)("NICo's %s layout", (layout) => {
  test('a site larger than one lookup is read whole, with its domains and addresses', async () => {
    const options = { layout, racks: 7, shape: {}, splitRacks: ['r1'], joinedRacks: [['r2', 'r3']] };
    const { site, inventory, trays, switches } = await drivenSite(options);
    const { nodes, racks, domains } = await inventory.topology();

    expect([nodes.size, racks.size, domains.size]).toEqual([7 * 35, 7, 7]);
    expect(domains.get(site.rack('r3').trays[0].domain)).toHaveLength(layout === 'old' ? 36 : 54);
    expect(trays[0].domain).not.toBe(trays[17].domain);
    expect(trays[0]).toMatchObject({ type: 'COMPUTE_GB200_NVIDIA', rack: 'r1', bmcMac: '02:00:01:00:00:01' });
    expect(switches[0].domain).toBe(layout === 'old' ? undefined : trays[0].domain);
    expect(switches[0].hostIp).toBeDefined();
  });

  test('a tray that NICo lists and does not describe stays in its rack, with unknown health', async () => {
    const { site, inventory, trays } = await drivenSite({ layout });
    site.leaveUndescribed(trays[0].id);
    expect((await inventory.topology(['r1'])).nodes.get(trays[0].id)).toEqual(trays[0]);
    const { racks } = await inventoryFor(site).topology(['r1']);
    expect(racks.get('r1').map(({ id }) => id)).toContain(trays[0].id);
    expect((await inventory.health([trays[0]])).get(trays[0].id)).toEqual([UNKNOWN_HEALTH]);
  });

  test("a node's name is its host name only where the site says so, and only if it is one", async () => {
    const { site, trays, switches, shelves } = await drivenSite({ layout });
    expect(trays[0].hostname).toBeUndefined();
    Object.assign(site.node(trays[1].id), { hostname: 'the spare from hall 2' });
    Object.assign(site.node(trays[2].id), { hostname: trays[2].id });

    const { nodes } = await inventoryFor(site, { hostnames: true }).topology();

    const names = [...trays, switches[1], shelves[0]].map(({ id }) => nodes.get(id).hostname);
    expect(names).toEqual(['gpu-r1-01', undefined, undefined, 'gpu-r1-04', 'nvsw-r1-02', 'shelf-r1-01']);
    expect(markdown(`${nameOf(nodes.get(trays[0].id))} is held`)).toBe('gpu-r1-01 is held');
  });

  test('health leaves out our marks, and is unknown where it is missing or replaced', async () => {
    const { site, inventory, guard, trays, switches, all } = await drivenSite({ layout });
    await guard.guard('a', all);
    site.raiseAlert(switches[0].id, { id: 'BmcLeakDetection', classifications: ['Leak'] });
    site.hideHealth(trays[1].id);
    site.raiseAlert(trays[2].id, { id: 'Override', source: 'admin', replace: true });
    const vanished = { id: `fm100ht${'0'.repeat(52)}`, kind: 'compute' };

    const health = await inventory.health([...all, vanished, { id: 'r1-t1', kind: 'compute' }]);

    expect(health.get(trays[0].id)).toEqual([]);
    expect(health.get(switches[0].id)).toEqual([
      { id: 'BmcLeakDetection', message: 'BmcLeakDetection', classifications: ['Leak'] },
    ]);
    expect(health.get(trays[1].id)).toEqual([UNKNOWN_HEALTH]);
    expect(health.get(trays[2].id)).toContainEqual({ id: 'HiddenByReplaceReport', classifications: ['UnknownHealth'] });
    expect(health.get(vanished.id)).toEqual([UNKNOWN_HEALTH]);
    expect(health.has('r1-t1')).toBe(false);
  });

  test('a rack is guarded once its tenants have left, and they come back after the release', async () => {
    const { site, guard, all, trays } = await drivenSite({ layout, durations: { tenantLeave: 20, controllerTick: 5 } });
    const states = async () => new Set((await guard.status('a', all)).map(({ state, marked }) => `${state} ${marked}`));
    expect(await states()).toEqual(new Set(['serving false']));

    await guard.guard('a', all);
    await guard.guard('a', all);
    await expect.poll(states).toEqual(new Set(['guarded true']));
    expect((await statusOf(guard, trays[0], 'b')).operations).toEqual(['a']);
    expect(site.node(trays[0].id).tenant).toBeUndefined();

    await guard.release('a', all);
    await guard.release('a', all);
    expect(await states()).toEqual(new Set(['serving false']));
    expect(site.node(trays[0].id).tenant).toBeDefined();
    expect(checkRecord(site.record)).toEqual([]);
  });

  test('a Replace report defeats the mark, so its tenant is not evicted either', async () => {
    const { site, guard, trays } = await drivenSite({ layout });
    site.raiseAlert(trays[0].id, { id: 'Override', source: 'admin', replace: true });
    await guard.guard('a', trays);
    await guard.evict('a', trays);
    const blocker = expect.stringContaining('Replace report of admin');
    expect(await statusOf(guard, trays[0])).toMatchObject({ state: 'serving', marked: true, blocker });
    expect(site.calls('ReleaseInstance')).toBe(0);
  });
});

describe('the topology', () => {
  test('the nil UUID is no domain, for a tray or a switch', async () => {
    const { site, inventory, trays, switches } = await drivenSite();
    for (const { id } of [trays[0], switches[0]]) site.node(id).domain = '00000000-0000-0000-0000-000000000000';
    const { nodes, domains } = await inventory.topology(['r1']);
    expect([nodes.get(trays[0].id).domain, nodes.get(switches[0].id).domain]).toEqual([undefined, undefined]);
    expect(domains.has('00000000-0000-0000-0000-000000000000')).toBe(false);
  });

  test('fresh racks cost only their own calls, and give a new object only after a change', async () => {
    const { site, inventory, trays } = await drivenSite({ racks: 40 });
    const before = await inventory.topology();
    const lookups = site.calls('FindMachinesByIds');
    expect(await inventory.topology(['r1', 'no-such-rack'])).toBe(before);
    expect(site.calls('FindMachinesByIds')).toBe(lookups + 1);

    const [elsewhere] = site.rack('r2').trays;
    site.moveToDomainOf(trays[0].id, elsewhere.id);
    expect(await inventory.topology()).toBe(before);
    const after = await inventory.topology(['r1']);
    expect(after.domains.get(elsewhere.domain).map(({ id }) => id)).toContain(trays[0].id);
    expect(after.nodes.size).toBe(before.nodes.size);
  });

  test('it is refreshed ahead, once at a time, and never served too old', async () => {
    const { site, trays } = await drivenSite();
    const realNow = performance.now.bind(performance);
    let skipped = 0;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => realNow() + skipped);
    onTestFinished(() => clock.mockRestore());
    const inventory = inventoryFor(site, { maxAgeMs: HOUR });
    const thrice = () => Promise.all([1, 2, 3].map(() => inventory.topology()));
    const listings = site.calls('FindMachineIds');
    const [first] = await thrice();

    site.moveToDomainOf(trays[0].id, site.rack('r2').trays[0].id);
    skipped = 0.6 * HOUR;
    for (const served of await thrice()) expect(served).toBe(first);
    await expect.poll(async () => (await inventory.topology()) === first).toBe(false);
    expect(site.calls('FindMachineIds')).toBe(listings + 2);

    const second = await inventory.topology();
    site.stopNico();
    skipped = 2 * HOUR;
    await expect(inventory.topology()).rejects.toThrow(`cannot reach NICo at ${site.nicoAddress}`);
    site.startNico();
    await expect.poll(() => inventory.topology()).toBe(second);
  });

  test('one failed lookup fails the reading, which never shrinks', async () => {
    const { site } = await drivenSite();
    site.failNextCalls('FindSwitchesByIds');
    await expect(inventoryFor(site).topology()).rejects.toThrow('cannot reach NICo');
  });
});

describe('the guard', () => {
  test('a tray that still shows Ready after an allocation is not guarded', async () => {
    const { site, guard, trays } = await drivenSite({ tenancy: 0, durations: { controllerTick: HOUR } });
    await guard.guard('a', trays);
    site.tenantArrives(trays[0].id);
    const blocker = `tenant instance ${site.node(trays[0].id).tenant} (Ready)`;
    expect(await statusOf(guard, trays[0])).toMatchObject({ state: 'draining', blocker });
  });

  test("NICo's own work is named as the blocker", async () => {
    const { site, guard, all, trays, switches, shelves } = await drivenSite({ tenancy: 0 });
    await guard.guard('a', all);
    site.setState(trays[0].id, 'HostReprovisioning/CheckingFirmware');
    site.setState(switches[0].id, 'error');
    site.raiseAlert(trays[1].id, { id: 'HostUpdateInProgress', source: 'host-update' });
    site.rack('r1').state = 'maintenance';
    const reports = await Promise.all(
      [trays[0], switches[0], trays[1], shelves[0]].map((node) => statusOf(guard, node)),
    );
    expect(reports.map(({ state, blocker }) => `${state}: ${blocker}`)).toEqual([
      'draining: in state HostReprovisioning/CheckingFirmware',
      'draining: in state error',
      'draining: NICo is updating the host',
      'draining: NICo has rack r1 in maintenance',
    ]);
    site.rack('r1').state = undefined;
    expect(await statusOf(guard, shelves[0])).toMatchObject({ state: 'draining' });
  });

  test("a release leaves another operation's mark and a person's", async () => {
    const { site, guard, trays } = await drivenSite({ tenancy: 0 });
    site.raiseAlert(trays[0].id, { id: 'Maintenance', source: 'maintenance', classifications: ['PreventAllocations'] });
    await guard.guard('a', trays);
    await guard.guard('b', [trays[1]]);
    await guard.release('a', trays);
    const cordoned = {
      state: 'guarded',
      marked: false,
      otherMark: expect.stringContaining('someone else'),
      alerts: [],
    };
    expect(await statusOf(guard, trays[0])).toMatchObject(cordoned);
    expect(trays.map(({ id }) => site.marksOn(id))).toEqual([[], ['b'], [], []]);
  });

  test('a node that cannot be released is named, and the others go back', async () => {
    const { site, guard, all } = await drivenSite({ shape: {} });
    await guard.guard('a', all);
    site.refuseMarkRemoval(all[0].id);
    await expect(guard.release('a', all)).rejects.toThrow(`cannot release ${all[0].id}: NICo at`);
    expect(all.filter(({ id }) => site.marksOn(id).length > 0)).toEqual([all[0]]);
    site.heal();
    await guard.release('a', all);
    expect(site.marksOn(all[0].id)).toEqual([]);
  });

  test('eviction needs the opt-in, and takes only trays that the operation has marked', async () => {
    const { site, guard, trays } = await drivenSite();
    site.tenantStays(trays[0].id);
    await guard.guard('a', [trays[0]]);
    const gentle = kept(createNicoGuard({ address: site.nicoAddress, evictionWipesHosts: false }));
    await expect(gentle.evict('a', trays)).rejects.toThrow('set evictionWipesHosts');
    expect(await statusOf(guard, trays[0])).toMatchObject({ state: 'draining' });

    await guard.evict('a', trays);
    await guard.evict('a', trays);

    expect(site.record.filter(({ type }) => type === 'tenant-evicted').map(({ node }) => node)).toEqual([trays[0].id]);
    expect(await statusOf(guard, trays[0])).toMatchObject({ state: 'guarded' });
  });

  test('nodes that NICo does not know are passed over', async () => {
    const { site, guard, trays } = await drivenSite();
    const strangers = ['r1-t1', `fm100ht${'0'.repeat(52)}`].map((id) => ({ id, kind: 'compute' }));
    const nodes = [...strangers, trays[0]];
    await guard.guard('a', nodes);
    expect((await guard.status('a', nodes)).map(({ id }) => id)).toEqual([trays[0].id]);
    await guard.release('a', nodes);
    expect(site.marksOn(trays[0].id)).toEqual([]);
  });

  test('an outage is one line', async () => {
    const { site, guard, all } = await drivenSite();
    site.stopNico();
    await expect(guard.guard('a', all)).rejects.toThrow(/^cannot reach NICo at 127\.0\.0\.1:\d+: .+$/);
  });
});
