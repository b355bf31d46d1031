import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Network } from '../../src/mesh/agent/network.js';
import { scratchDir } from '../support/scratch.js';
import { simulatedRank } from './simulated-rank.js';

const PORT = 'enp1s0f0np0';
const ROUTE = 'route 10.70.2.2/32';

const rank = (routeStrategy = undefined) => simulatedRank(scratchDir(), routeStrategy);

async function up() {
  const { host, network } = rank();
  const live = network();
  await live.up();
  return { host, network: live };
}

const rdma = (host, entry, text) => host.sysfs.set(`${host.spec.ports[0].rdmaDevice}/ports/1/${entry}`, `${text}\n`);
function moveGid(host, index) {
  for (const entry of ['gids', 'gid_attrs/ndevs', 'gid_attrs/types']) {
    const path = `${host.spec.ports[0].rdmaDevice}/ports/1/${entry}`;
    host.sysfs.set(`${path}/${index}`, host.sysfs.get(`${path}/3`)).delete(`${path}/3`);
  }
  rdma(host, 'gids/3', '0000:0000:0000:0000:0000:0000:0000:0000');
}
const rule = (host) => host.objects.get(`filter ${PORT}`)[1].options;

test.each([
  ['scope_link_permanent_final_neighbor', 8],
  ['adjacent_gateway', 6],
])('with %s a rank adds %i objects, and removes them in reverse', async (strategy, count) => {
  const { host, network, journal } = rank(strategy);
  await network().up();
  expect(host.objects.size).toBe(count);
  expect(await network().down()).toEqual([]);
  const kinds = host.changes.map((command) => command.split(' ')[1]);
  expect(kinds.slice(count)).toEqual(kinds.slice(0, count).toReversed());
  expect([host.objects.size, existsSync(journal)]).toEqual([0, false]);
});

describe.each([
  ['with the management address', () => undefined],
  ['during an outage', (host) => host.dropAddress()],
])('%s, a check finds', (_, setScene) => {
  test.each([
    ['has MTU 1500', (host) => (host.link(PORT).mtu = 1500)],
    ['has no carrier', (host) => (host.link(PORT).carrier = false)],
    ['has MAC', (host) => (host.link(PORT).mac = '02:00:00:00:00:99')],
    ['lacks the address', (host) => (host.link(PORT).addresses = [])],
    ['does not exist', (host) => host.links.delete(PORT)],
    ['is not active', (host) => rdma(host, 'state', '1: DOWN')],
    ['not ::ffff:10.70.1.1', (host) => rdma(host, 'gids/3', '0000:0000:0000:0000:0000:0000:0000:0000')],
    ['belongs to eth9', (host) => rdma(host, 'gid_attrs/ndevs/3', 'eth9')],
    ['not RoCE v2', (host) => rdma(host, 'gid_attrs/types/3', 'IB/RoCE v1')],
    [
      `has moved from index 3 to index 5; to put it back, with the model stopped, run "ip addr del 10.70.1.1/24 dev ${PORT};`,
      (host) => moveGid(host, 5),
    ],
    ['cannot read', (host) => host.sysfs.clear()],
    ['active MTU 1024', (host) => (host.activeMtu = 1024)],
    ['route 10.70.2.2 is missing', (host) => host.objects.delete(ROUTE)],
    ['link that is down', (host) => host.objects.get(ROUTE)[0].flags.push('linkdown')],
    ['neighbour 10.70.2.2', (host) => (host.objects.get('neigh 10.70.2.2')[0].state = ['REACHABLE'])],
    [`qdisc on ${PORT} has been changed`, (host) => (host.objects.get(`qdisc ${PORT}`)[0].kind = 'ingress')],
    ['rule 49162', (host) => (rule(host).actions[1].keys[0].val = 'ffffffff')],
    ['not offloaded', (host) => delete rule(host).in_hw],
    ['dropped packets', (host) => (rule(host).actions[2].stats.drops = 1)],
    ['shows no counters', (host) => delete rule(host).actions[2].stats],
    ['in software', (host) => (rule(host).actions[2].stats.sw_packets = 1)],
  ])('"%s"', async (detail, strike) => {
    const { host, network } = await up();
    setScene(host);
    strike(host);
    expect(await network.check(true)).toEqual({ result: 'fabric_fault', detail: expect.stringContaining(detail) });
  });
});

test.each([
  ['gone', 'address_absent', (host) => host.dropAddress()],
  ['gone with its netdev', 'address_absent', (host) => host.links.delete('enP7s7')],
  ['now link-local', 'address_absent', (host) => (host.link('enP7s7').addresses = ['169.254.3.4'])],
  ['replaced', 'management_mismatch', (host) => (host.link('enP7s7').addresses = ['127.0.9.9'])],
  ['moved', 'management_mismatch', (host) => host.link(PORT).addresses.push(host.link('enP7s7').addresses.pop())],
  ['joined by another', 'passed', (host) => host.link('enP7s7').addresses.push('127.0.9.9')],
])('a management address that is %s gives %s', async (_, result, change) => {
  const { host, network } = await up();
  change(host);
  expect(await network.check(true)).toMatchObject({ result });
});

test('a GID and the numbers of a rule are understood in their other spellings', async () => {
  const { host, network } = await up();
  rdma(host, 'gids/3', '::ffff:10.70.1.1');
  rule(host).handle = '0xc00a';
  rule(host).actions[0].keys[0].val = 0x08000000;
  expect(await network.check(true)).toEqual({ result: 'passed' });
});

test('a rank of a ring asks its neighbours over the fabric, and not the rank beyond them', async () => {
  const { network } = await up();
  expect(['10.70.1.2', '10.70.2.2'].map((address) => network.portToward(address)?.netdev)).toEqual([PORT, undefined]);
});

test('an address that start-up never saw gets no grace', async () => {
  const { host, network } = rank();
  const live = network();
  host.dropAddress();
  await expect(live.up()).rejects.toThrow('management address 127.0.1.2 is absent');
  expect(await live.check(false)).toMatchObject({ result: 'fabric_fault' });
  expect(host.changes).toEqual([]);
});

test('a conflict over the last object stops start-up before the first is added', async () => {
  const { host, network } = rank();
  host.objects.set(`filter ${PORT}`, [{ pref: 49162, kind: 'u32', options: { handle: 1 } }]);
  await expect(network().up()).rejects.toThrow(`rule 49162 on ${PORT} is taken`);
  expect(host.changes).toEqual([]);
});

test("what was there before, what someone changed and a qdisc with someone's filter are all left", async () => {
  const { host, network } = rank();
  await host.run(['tc', 'qdisc', 'add', 'dev', 'enp1s0f1np1', 'clsact']);
  await network().up();
  host.objects.get(ROUTE)[0].dev = 'eth9';
  host.objects.set(`filter ${PORT}`, [{ pref: 1, kind: 'bpf', options: { handle: 1 } }]);
  expect(await network().down()).toEqual([
    `qdisc on ${PORT} was left in place: it still holds filters`,
    'route 10.70.2.2 was left in place: someone has changed it',
  ]);
  expect([...host.objects.keys()].sort()).toEqual([`filter ${PORT}`, `qdisc ${PORT}`, 'qdisc enp1s0f1np1', ROUTE]);
});

test('an object whose add was never confirmed is not removed, and is adopted by the next start', async () => {
  const { host, config, network } = rank();
  const dying = Object.assign(Object.create(host), {
    run: (argv) => host.run(argv).then((output) => (argv.includes('add') ? Promise.reject(new Error('died')) : output)),
  });
  await expect(new Network(config, dying).up()).rejects.toThrow('died');
  expect(await network().down()).toEqual(['route 10.70.2.2 was left in place: it may not be ours']);
  await network().up();
  expect(await network().down()).toEqual([]);
  expect([...host.objects.keys()]).toEqual([ROUTE]);
});

test('a journal of another topology is refused', async () => {
  const { host, config, network } = rank();
  await network().up();
  const changed = { ...config, ring: { plan: { ...config.ring.plan, viaGateway: true } } };
  expect(() => new Network(changed, host)).toThrow('another rank or topology');
});

test("sparkring's journal and the objects that it left stay as they are, and ours come and go beside them", async () => {
  const { host, network, journal } = rank();
  const theirs = JSON.stringify({
    schema: 'sparkring-managed-network/v1',
    rank: 1,
    objects: { 'qdisc:enp1s0f1np1': 'owned' },
  });
  mkdirSync(dirname(journal), { recursive: true });
  writeFileSync(journal, theirs);
  await host.run(['tc', 'qdisc', 'add', 'dev', 'enp1s0f1np1', 'clsact']);
  await network().up();
  expect([host.objects.size, network().objects.note]).toEqual([8, expect.stringContaining("sparkring's journal")]);
  expect(await network().down()).toEqual([]);
  expect([...host.objects.keys()]).toEqual(['qdisc enp1s0f1np1']);
  expect([readdirSync(dirname(journal)), readFileSync(journal, 'utf8')]).toEqual([['network-r1.json'], theirs]);
});
