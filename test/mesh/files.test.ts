import { randomBytes } from 'node:crypto';
import { chmodSync, cpSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { networkObjects } from '../../src/core/mesh/objects.js';
import { loadRankConfig } from '../../src/mesh/protocol/config.js';
import { describeIgnoredKeys } from '../../src/mesh/protocol/json-file.js';
import { scratchDir } from '../support/scratch.js';
import { editJson } from './support.js';

function example() {
  const folder = scratchDir();
  cpSync('examples/mesh/ring', folder, { recursive: true });
  const at = (name) => join(folder, name);
  writeFileSync(at('mesh.key'), randomBytes(32), { mode: 0o600 });
  const load = (rank = undefined) => {
    if (rank !== undefined) editJson(at('mesh.json'), (service) => (service.rank = rank));
    return loadRankConfig(at('mesh.json'));
  };
  return { at, load };
}

test('the example ring has eight two-hop paths, each with its own rule on the middle rank', () => {
  const { load } = example();
  const paths = [0, 1, 2, 3].flatMap((rank) => load(rank).ring.plan.outgoing);
  const line = ({ source, middle, from, ingress, egress, to, preference }) =>
    `${source} via ${middle}: ${from.address} ${ingress.address} ${to.address} ${ingress.netdev}>${egress.netdev} ${preference}`;
  expect(paths.map(line)).toEqual([
    '0 via 1: 10.70.0.1 10.70.0.2 10.70.1.2 enp1s0f1np1>enp1s0f0np0 49152',
    '0 via 3: 10.71.3.2 10.71.3.1 10.71.2.1 enP2p1s0f0np0>enP2p1s0f1np1 49155',
    '1 via 2: 10.70.1.1 10.70.1.2 10.70.2.2 enp1s0f1np1>enp1s0f0np0 49156',
    '1 via 0: 10.71.0.2 10.71.0.1 10.71.3.1 enP2p1s0f0np0>enP2p1s0f1np1 49159',
    '2 via 3: 10.71.2.1 10.71.2.2 10.71.3.2 enP2p1s0f1np1>enP2p1s0f0np0 49161',
    '2 via 1: 10.70.1.2 10.70.1.1 10.70.0.1 enp1s0f0np0>enp1s0f1np1 49162',
    '3 via 0: 10.71.3.1 10.71.3.2 10.71.0.2 enP2p1s0f1np1>enP2p1s0f0np0 49165',
    '3 via 2: 10.70.2.2 10.70.2.1 10.70.1.1 enp1s0f0np0>enp1s0f1np1 49166',
  ]);
});

test('an override moves a rule, which rewrites the frame for the far rank', () => {
  const { at, load } = example();
  const overrides = { 'rank0-to-rank2-diagonal-clockwise-via-rank1-function0': { preference: 7, handle: 9 } };
  editJson(at('topology.json'), (ring) => (ring.tc_rule_identity_overrides = overrides));
  expect(networkObjects(load(1).ring.plan).map(({ add }) => add.join(' '))).toContain(
    'tc filter add dev enp1s0f1np1 ingress protocol 0x88b5 pref 7 handle 9 flower skip_sw src_mac 02:5a:00:00:00:00 ' +
      'dst_mac 02:5a:00:01:01:00 action pedit ex munge eth type set 0x0800 pipe ' +
      'action pedit ex munge eth dst set 02:5a:00:02:01:00 pipe action mirred egress redirect dev enp1s0f0np0',
  );
});

test('ranks agree on the identity however their files are laid out, but not if their graces differ', () => {
  const { at, load } = example();
  const { identity, timing } = load(0).mesh;
  expect(timing).toEqual({ graceMs: 300_000, roundMs: 1000, checkMs: 5000, fullCheckMs: 60_000, peerTimeoutMs: 2000 });
  writeFileSync(at('topology.json'), `\ufeff${readFileSync(at('topology.json'), 'utf8').replaceAll('\n', '\r\n')}`);
  expect(load(3).mesh.identity).toBe(identity);
  editJson(at('mesh.json'), (service) => (service.grace_seconds = 299));
  expect(load().mesh.identity).not.toBe(identity);
});

test("keys of other tools are ignored with a warning, and neither they nor ours change the mesh's identity", () => {
  const { at, load } = example();
  const { identity } = load().mesh;
  const siteKeys = [
    'api_keys_file',
    'liveness_output_seconds',
    'runtime_profile',
    'cache_diagnostics',
    'nccl_debug',
    'r33_profile_contract_roots',
    'runtime_tuning',
    'target_model_variant',
  ];
  const ours = { auto_recover: true, before_start: ['free'], liveness: ['probe'], max_planned_outage_seconds: 60 };
  editJson(at('mesh.json'), (service) => Object.assign(service, ours, { deployment_name: 'blue' }));
  editJson(at('site.json'), (site) => siteKeys.forEach((key) => (site[key] = 1)));
  const config = load();
  expect(config).toMatchObject({ mesh: { identity }, recovery: { maxTries: 3 }, beforeStart: { argv: ['free'] } });
  expect(describeIgnoredKeys(config.ignoredKeys)).toEqual([
    `${at('mesh.json')}: supervision does not use, and ignores: deployment_name`,
    `${at('site.json')}: supervision does not use, and ignores: ${siteKeys.join(', ')}`,
  ]);
});

test.each([
  ['mesh.json', 'grace', 'grace_seconds'],
  ['mesh.json', 'graceSeconds', 'grace_seconds'],
  ['mesh.json', 'auto-recovery', 'auto_recover'],
  ['mesh.json', 'livness', 'liveness'],
  ['mesh.json', 'liveness_probe', 'liveness'],
  ['topology.json', 'endpoint_route_stratgey', 'endpoint_route_strategy'],
])('in %s, "%s" is taken for a misspelling of "%s"', (file, key, meant) => {
  const { at, load } = example();
  editJson(at(file), (document) => (document[key] = 1));
  expect(describeIgnoredKeys(load().ignoredKeys)).toEqual([
    `${at(file)}: "${key}" is ignored; did you mean "${meant}"?`,
  ]);
});

const port = (ring) => ring.ranks[1].ports.clockwise[0];
const PORT = 'ranks[1].ports.clockwise[0]';
const UNUSED = 'rank0-to-rank2-diagonal-clockwise-via-rank1-function1';

test.each([
  ['mesh.json', 'rank: Too big', (s) => (s.rank = 4)],
  ['mesh.json', 'epoch: required', (s) => delete s.epoch],
  ['mesh.json', 'temporal: Unrecognized key: "tsl"', (s) => (s.temporal.tsl = {})],
  ['mesh.json', 'auto_recover: Unrecognized key: "tries"', (s) => (s.auto_recover = { tries: 1 })],
  ['mesh.json', 'liveness.run: expected a list', (s) => (s.liveness = { run: 'curl localhost' })],
  [
    'mesh.json',
    'auto_recover.stable_seconds: must be over the 1050 s',
    (s) => Object.assign(s, { liveness: ['probe'], auto_recover: { stable_seconds: 600 } }),
  ],
  ['mesh.json', 'schema: expected mnme-mesh/v1 with ranks, or', (s) => (s.schema = 'sparkring-managed-mesh/v2')],
  ['site.json', 'schema: expected a site', (s) => (s.schema = 'sparkring-cx7-hardware-diagonal-fabric/v1')],
  ['topology.json', 'schema: expected a topology', (r) => (r.schema = 'sparkring-cx7-hardware-diagonal-plan/v1')],
  ['mesh.json', 'health_port: Too small', (s) => (s.health_port = 80)],
  ['mesh.json', 'state_dir: expected an absolute path', (s) => (s.state_dir = '/')],
  ['mesh.json', 'container_id: not allowed beside model_command', (s) => (s.model_command = ['serve'])],
  ['mesh.json', 'container_id: not allowed beside model_unit', (s) => (s.model_unit = 'vllm.service')],
  ['mesh.json', 'container_image: required', (s) => delete s.container_image],
  ['mesh.json', 'site_path: cannot read', (s) => (s.site_path = 'nowhere.json')],
  ['site.json', 'management_addresses: an address is repeated', (s) => s.management_addresses.fill('10.20.0.11')],
  ['site.json', 'management_addresses[2]: Invalid IPv4', (s) => (s.management_addresses[2] = 'spark-2')],
  ['site.json', 'marker_binary: a path may not hold ".."', (s) => (s.marker_binary = '/opt/../bin/sh')],
  ['site.json', 'bundle_root: the placeholder REPLACE', (s) => (s.bundle_root = '/REPLACE')],
  [
    'topology.json',
    `${PORT}.ipv4_cidr: expected an address written with /32`,
    (r) => (port(r).ipv4_cidr = '10.0.0.1/24'),
  ],
  ['topology.json', `${PORT}.ipv4_cidr: 10.70.0.1/32 is used twice`, (r) => (port(r).ipv4_cidr = '10.70.0.1/32')],
  ['topology.json', `${PORT}.mac: expected a non-zero unicast`, (r) => (port(r).mac = '01:00:5e:00:00:01')],
  ['topology.json', `${PORT}.netdev: expected an interface name`, (r) => (port(r).netdev = 'eth0 root')],
  ['topology.json', `${PORT}.netdev: enP7s7 is the management netdev`, (r) => (port(r).netdev = 'enP7s7')],
  ['topology.json', `${PORT}.rdma_device: expected an RDMA device`, (r) => (port(r).rdma_device = '../x')],
  ['topology.json', `${PORT}.peer_rank: expected 2`, (r) => (port(r).peer_rank = 3)],
  ['topology.json', 'ranks[3].rank: 0 is used twice', (r) => (r.ranks[3].rank = 0)],
  ['topology.json', 'ranks: Too small', (r) => r.ranks.pop()],
  [
    'topology.json',
    `tc_rule_identity_overrides.${UNUSED}: the ring does not use`,
    (r) => (r.tc_rule_identity_overrides = { [UNUSED]: { preference: 1, handle: 1 } }),
  ],
])('%s is refused with "%s"', (file, message, spoil) => {
  const { at, load } = example();
  editJson(at(file), spoil);
  expect(() => load()).toThrow(`${at(file)}: ${message}`);
});

test.each([
  ['missing', (key) => rmSync(key), /ENOENT/],
  ['written as hex', (key) => writeFileSync(key, 'ab'.repeat(32)), /has 64 bytes/],
  ['readable by others', (key) => chmodSync(key, 0o640), /chmod 600/],
  ['a link', (key) => [renameSync(key, `${key}.real`), symlinkSync(`${key}.real`, key)], /ELOOP/],
])('a key that is %s is refused', (_, spoil, cause) => {
  const { at, load } = example();
  spoil(at('mesh.key'));
  const refusal = { message: expect.stringContaining('key_file'), cause: { message: expect.stringMatching(cause) } };
  expect(thrownBy(load)).toMatchObject(refusal);
});

test('a file that is not JSON is refused without being quoted, and a huge one without being read', () => {
  const { at, load } = example();
  writeFileSync(at('site.json'), 'a secret');
  expect(thrownBy(load).message).toBe(`${at('site.json')} is not valid JSON`);
  writeFileSync(at('site.json'), ' '.repeat(2 ** 20 + 1));
  expect(thrownBy(load).cause.message).toMatch(/larger than 1 MiB/);
});

function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  return expect.unreachable();
}
