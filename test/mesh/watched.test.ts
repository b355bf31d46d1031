// A mesh whose config lists its ranks: its file, `mesh init`, and the objects that it only watches.
import { randomBytes } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { checkRank } from '../../src/cli/mesh/check.js';
import { writeRankConfig } from '../../src/cli/mesh/init.js';
import { foundObjectFault, foundRoutes, foundRoutingRules } from '../../src/core/mesh/found-objects.js';
import { portToward, routesSchema } from '../../src/core/mesh/routes.js';
import { loadRankConfig } from '../../src/mesh/protocol/config.js';
import { recoverMesh } from '../../src/mesh/protocol/recover.js';
import { scratchDir } from '../support/scratch.js';
import { simulatedRank } from './simulated-rank.js';
import { alive, each, editJson, idleMesh, linuxTest, PATIENCE_MS, serve } from './support.js';

const PORT = 'enp1s0f0np0';
const ROUTE = 'route 10.72.0.0/24';
const words = (command) => command.split(' ');

function examplePair(edit = () => undefined) {
  const file = join(scratchDir(), 'mesh.json');
  copyFileSync('examples/mesh/pair/mesh.json', file);
  writeFileSync(join(dirname(file), 'mesh.key'), randomBytes(32), { mode: 0o600 });
  editJson(file, edit);
  return () => loadRankConfig(file);
}

const more = (amount) => Array.from({ length: amount }, (_, at) => ({ management_address: `10.21.0.${at + 1}` }));

test('a file may list 64 ranks, and the ranks agree whatever each says of the ports', () => {
  expect(examplePair((s) => s.ranks.push(...more(62)))().mesh.addresses).toHaveLength(64);
  const identity = (edit) => examplePair(edit)().mesh.identity;
  expect(identity((s) => (s.ranks[0].ports[0].gid_index = 5))).toBe(identity(() => undefined));
  expect(identity((s) => (s.ranks[1].management_address = '10.20.0.13'))).not.toBe(identity(() => undefined));
});

test.each([
  ['ranks: expected 2 to 64 ranks', (s) => s.ranks.pop()],
  ['ranks: expected 2 to 64 ranks', (s) => s.ranks.push(...more(63))],
  ['rank: expected 0 to 1', (s) => (s.rank = 2)],
  ['ranks[1].ports: required of this rank', (s) => (s.rank = 1)],
  ['ranks[1].management_address: 10.20.0.11 is used twice', (s) => (s.ranks[1].management_address = '10.20.0.11')],
  ['ranks[0].ports[0].netdev: enP7s7 is used twice', (s) => (s.ranks[0].ports[0].netdev = 'enP7s7')],
  ['ranks[0].ports[0].address: Invalid IPv4', (s) => (s.ranks[0].ports[0].address = '10.70.0.1/24')],
  ['"auto_recovery" is not a key of this file; did you mean "auto_recover"?', (s) => (s.auto_recovery = true)],
  ['schema: expected mnme-mesh/v1', (s) => (s.schema = 'sparkring-managed-mesh/v1')],
  ['model_unit: expected the name of a systemd service', (s) => (s.model_unit = '*.service')],
  ['model_unit: not allowed beside model_command', (s) => (s.model_command = ['serve'])],
  ['container_id: required, unless model_unit or model_command', (s) => delete s.model_unit],
])('a list of ranks is refused with "%s"', (message, spoil) => {
  expect(examplePair(spoil)).toThrow(message);
});

/** What another tool has installed. */
async function keepFabric(host) {
  await host.run(words(`ip route add 10.72.0.0/24 via 10.70.0.254 dev ${PORT}`));
  await host.run(words(`ip neigh add 10.72.0.9 lladdr 02:00:00:00:00:09 nud permanent dev ${PORT}`));
  const rule = 'protocol 0x88b5 pref 11 handle 1 flower skip_sw action mirred egress redirect dev enP2p1s0f0np0';
  await host.run(words(`tc filter add dev ${PORT} ingress ${rule}`));
  await host.run(words('ip route add 10.99.0.0/24 via 127.0.1.254 dev enP7s7'));
  host.changes.length = 0;
}
const rule = (host) => host.objects.get(`filter ${PORT}`)[1].options;

async function watching() {
  const { host, network } = simulatedRank(scratchDir(), undefined, true);
  await keepFabric(host);
  rule(host).actions[0].stats.drops = 7;
  const live = network();
  await live.up();
  return { host, live, network };
}

test.each([
  [`${ROUTE} on ${PORT} is missing`, (host) => host.objects.delete(ROUTE)],
  [`${ROUTE} on ${PORT} has been changed`, (host) => (host.objects.get(ROUTE)[0].gateway = '10.70.0.253')],
  [`neighbour 10.72.0.9 on ${PORT} is missing`, (host) => host.objects.delete('neigh 10.72.0.9')],
  [`rule 11 on ${PORT} is missing`, (host) => host.objects.delete(`filter ${PORT}`)],
  [`rule 11 on ${PORT} has been changed`, (host) => delete rule(host).in_hw],
  ['has dropped packets', (host) => rule(host).actions[0].stats.drops++],
  ['has no carrier', (host) => (host.link(PORT).carrier = false)],
  ['active MTU 1024', (host) => (host.activeMtu = 1024)],
  [undefined, (host) => host.objects.delete('route 10.99.0.0/24')],
  [undefined, (host) => host.run(words(`ip route add 10.73.0.0/24 dev ${PORT}`))],
  [undefined, (host) => Object.assign(rule(host).actions[0], { last_used: 1 }).stats.packets++],
])('on a fabric that another tool keeps, a check finds: %s', async (detail, change) => {
  const { host, live } = await watching();
  await change(host);
  const fault = { result: 'fabric_fault', detail: expect.stringContaining(detail ?? '') };
  expect(await live.check(true)).toEqual(detail ? fault : { result: 'passed' });
});

test('an agent that was killed does not take a fabric that has lost a route for a whole one', async () => {
  const { host, network } = await watching();
  host.objects.delete(ROUTE);
  await expect(network().up()).rejects.toThrow(/is missing; put it back, or delete .*found-r1\.json/);
});

const PORTS = ['a', 'b'].map((netdev) => ({ netdev }));
const ROUTES = routesSchema.parse([
  { dst: 'default', dev: 'management' },
  { dst: '10.70.0.0/16', dev: 'a', table: '100' },
  { dst: '10.70.1.2', dev: 'b', protocol: 'bgp' },
  { dst: '192.168.0.0/24', nexthops: [{ dev: 'b' }] },
  { dst: '10.71.0.1', dev: 'a', type: 'local', table: 'local' },
]);

test("a routing daemon's routes are not watched, and a rule that leads to a table of the fabric is", () => {
  const keys = foundRoutes(ROUTES, PORTS).map(({ key }) => key);
  expect(keys).toEqual(['route 10.70.0.0/16 on a in table 100', 'route 192.168.0.0/24']);
  const rules = ['local', '100', 'main'].map((table, priority) => ({ priority, table }));
  expect(foundObjectFault(foundRoutingRules(rules, ROUTES, PORTS), [])).toBe('routing rule 1 for table 100 is missing');
});

test.each([
  ['10.70.9.9', 'a'],
  ['10.70.1.2', 'b'],
  ['192.168.0.255', 'b'],
  ['10.71.0.1', undefined],
])('%s is asked over the fabric from the port %s', (address, netdev) => {
  expect(portToward(address, ROUTES, PORTS)?.netdev).toBe(netdev);
});

linuxTest('a pair installs nothing, and does not come back without a route until its agent is restarted', async () => {
  const mesh = await idleMesh({}, 2);
  await keepFabric(mesh.host(1));
  await serve(mesh);
  mesh.host(1).objects.delete(ROUTE);
  await expect.poll(() => each(mesh, 'phase')).toEqual(['failed', 'failed']);
  expect(alive(mesh)).toEqual([false, false]);
  await expect(recoverMesh(mesh.client, PATIENCE_MS)).rejects.toThrow(`${ROUTE} on ${PORT} is missing`);

  await mesh.stop([1]);
  await mesh.start([1]);
  await recoverMesh(mesh.client, PATIENCE_MS);
  expect(mesh.hosts.flatMap(({ changes }) => changes)).toEqual([]);
});

async function freshPair() {
  const mesh = await idleMesh({}, 2);
  const at = (rank, name = 'mesh.json') => join(mesh.folder, `etc-${rank}`, name);
  const ranks = mesh.client.mesh.addresses.join(', ');
  const init = (rank, options = {}) =>
    writeRankConfig({ config: at(rank), ranks, name: 'pair', command: ['sleep', '1d'], ...options }, mesh.host(rank));
  return { mesh, at, init };
}

linuxTest('init writes files that pass the check and agree, with only the key copied', async () => {
  const { mesh, at, init } = await freshPair();
  await init(0);
  await expect(init(0)).rejects.toThrow('exists already');
  await expect(init(1)).rejects.toThrow('run this on rank 0 first');
  mkdirSync(dirname(at(1)));
  copyFileSync(at(0, 'mesh.key'), at(1, 'mesh.key'));
  mesh.host(1).link(PORT).carrier = false;
  expect(await init(1)).toContain(`  Left out: ${PORT} has no carrier.`);

  const [first, second] = [0, 1].map((rank) => loadRankConfig(at(rank)));
  expect(first.links.ports).toEqual(expect.arrayContaining(loadRankConfig(mesh.host(0).spec.config).links.ports));
  expect(second).toMatchObject({ rank: 1, mesh: { identity: first.mesh.identity }, links: { ports: [{}] } });
  editJson(at(1), (service) => Object.assign(service, { state_dir: at(1, 'run'), marks_dir: at(1, 'lib') }));
  mesh.switch.up = false;
  expect((await checkRank(at(1), mesh.host(1))).filter(({ status }) => status === 'failure')).toEqual([]);
});

linuxTest.each([
  ['spark-2 is not an IPv4 address', { ranks: '10.20.0.11,spark-2' }],
  ['give 2 to 64 different addresses', { ranks: '10.20.0.11,10.20.0.11' }],
  ['exactly one of the addresses, and has none', { ranks: '10.20.0.11,10.20.0.12' }],
  ['name the model in one way', { unit: 'vllm' }],
  ['name the model in one way', { command: [] }],
  ['--port: eth9 is not a RoCE port', { port: ['eth9'] }],
  ['name: expected up to 100', { name: 'my pair' }],
])('init is refused with "%s", and writes nothing', async (message, options) => {
  const { at, init } = await freshPair();
  await expect(init(0, options)).rejects.toThrow(message);
  expect(existsSync(dirname(at(0))) ? readdirSync(dirname(at(0))) : []).toEqual([]);
});

linuxTest('init names a unit or a container, and watches only the ports that it is given', async () => {
  const { mesh, at, init } = await freshPair();
  await init(0, { command: [], unit: 'vllm', port: [PORT] });
  expect(loadRankConfig(at(0))).toMatchObject({
    model: { unit: 'vllm.service' },
    links: { ports: [{ netdev: PORT }] },
  });

  const [host, id, image] = [mesh.host(0), 'c'.repeat(64), `sha256:${'a'.repeat(64)}`];
  const real = host.run.bind(host);
  host.run = async (argv) => (argv[0] === 'docker' ? JSON.stringify([{ Id: id, Image: image }]) : real(argv));
  await init(0, { config: at(0, 'other.json'), command: [], container: 'vllm' });
  expect(loadRankConfig(at(0, 'other.json')).model).toEqual({ kind: 'docker', id, image });
});
