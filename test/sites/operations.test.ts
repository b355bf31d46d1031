import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { tray } from '../support/example-site.js';
import { firmware, nodeIn, power } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startKubernetes } from './kubernetes.js';
import { startSlurm } from './slurm.js';

const NAMES = ['cordoned', 'drained', 'protected', 'slow', 'shared', 'beside', 'restarted'];
const closers = new Closers();
let cluster, slurm, site;

beforeAll(async () => {
  closers.add((cluster = await startKubernetes()).stop);
  closers.add((slurm = await startSlurm(NAMES)).stop);
  await Promise.all(NAMES.map((name) => cluster.addNode(name)));
  site = await startStack({
    site({ dir }) {
      const rows = [...NAMES, 'stray'].map(
        (name, n) => `${name},compute,a,COMPUTE_GB200_NVIDIA,${name},192.0.2.${n + 1},02:00:00:00:00:0${n},`,
      );
      writeFileSync(
        join(dir, 'nodes.csv'),
        ['id,kind,rack,type,hostname,bmc_ip,bmc_mac,nvlink_domain', ...rows].join('\n'),
      );
      return {
        inventory: { nico: undefined, file: 'nodes.csv' },
        guards: [
          { kind: 'kubernetes', kubeconfig: cluster.kubeconfig },
          { kind: 'slurm', conf: slurm.conf },
        ],
        safeguard: { grace: '1s', onGraceExpiry: 'evict', pollInterval: '1s' },
      };
    },
  });
  closers.add(site.stop);
}, 240_000);
afterAll(() => closers.close());

// Four servers and a dozen daemons share the machine with these.
vi.setConfig({ testTimeout: 300_000 });
const until = (id, wanted) => site.until(id, wanted, 200_000);

/** As the schedulers see it. */
const stateOf = async (name) =>
  `${(await cluster.isCordoned(name)) ? 'cordoned' : 'open'} ${await slurm.node(name)}`.replace(/@default\.\w+/g, '');
const IN_SERVICE = 'open idle|none';

/** Starts an update, and stops it in mid-flash until `finish` is called. */
async function midFlash(name, rest = {}) {
  const letGo = site.sim.holdJob(name);
  const id = await site.schedule(tray(name), [firmware()], rest);
  await until(id, () => site.sim.mutations(name).length > 0);
  return { id, finish: () => (letGo(), until(id, 'Completed')) };
}

test.concurrent("a person's earlier cordon is left as it was found", async ({ expect }) => {
  await cluster.kubectl('cordon', 'cordoned');
  const status = await until(await site.schedule(tray('cordoned')), 'Completed');
  expect(site.sim.firmwareOf('cordoned')).toBe('2.0.0');
  expect(nodeIn(status, tray('cordoned')).note).toContain('someone else');
  await eventually(async () => expect(await stateOf('cordoned')).toBe('cordoned idle|none'));
});

test.concurrent("a person's drain in mid-flash survives the release", async ({ expect }) => {
  const { id, finish } = await midFlash('drained');
  expect(await stateOf('drained')).toBe(`cordoned drained|mnme v1: ${id}`);
  await slurm.run('scontrol', 'update', 'nodename=drained', 'state=drain', 'reason=bad DIMM');
  await finish();
  expect(await stateOf('drained')).toBe('open drained|bad DIMM');
});

test.concurrent('nothing is flashed while a disruption budget refuses', async ({ expect }) => {
  await cluster.addPod('database', 'protected');
  await cluster.protectPod('database');
  const id = await site.schedule(tray('protected'));
  await until(id, (status) => /default\/database.*budget/.test(nodeIn(status, tray('protected')).note));
  expect((await cluster.get('pod', 'database')).metadata.deletionTimestamp).toBeUndefined();
  expect(site.sim.mutations('protected')).toEqual([]);

  await cluster.kubectl('delete', 'poddisruptionbudget', 'database');
  await eventually(async () => expect((await cluster.get('pod', 'database')).metadata.deletionTimestamp).toBeDefined());
  await cluster.endPod('database');
  await until(id, 'Completed');
  await eventually(async () => expect(await stateOf('protected')).toBe(IN_SERVICE));
});

test.concurrent('a slow pod holds the flash back after Slurm has let go', async ({ expect }) => {
  await cluster.addPod('train', 'slow');
  const job = await slurm.startJob('slow');
  const id = await site.schedule(tray('slow'));
  const onlyThePod = 'kubernetes: pod default/train (terminating)';
  await until(id, (status) => nodeIn(status, tray('slow')).note === onlyThePod);
  expect(await slurm.jobState(job)).toBe('PENDING');
  expect(site.sim.mutations('slow')).toEqual([]);

  await slurm.run('scancel', job);
  await cluster.endPod('train');
  await until(id, 'Completed');
  expect(site.sim.mutations('slow')).toHaveLength(1);
  await eventually(async () => expect(await stateOf('slow')).toBe(IN_SERVICE));
});

test.concurrent('of two operations that overlap, the last to end opens the tray', async ({ expect }) => {
  const overlap = { dangerSkipConflictExclusion: true, reason: 'a test' };
  const first = await midFlash('shared', overlap);
  const second = await midFlash('beside', { ...overlap, extraSafeguardNodes: { machineIds: ['shared'] } });
  await first.finish();
  expect(await stateOf('shared')).toBe(`cordoned drained|mnme v1: ${second.id}`);
  await second.finish();
  for (const name of ['shared', 'beside']) await eventually(async () => expect(await stateOf(name)).toBe(IN_SERVICE));
});

test.concurrent('a restarted tray is released only when both schedulers have seen it boot', async ({ expect }) => {
  const boot = (bootID) => cluster.setStatus('node', 'restarted', { nodeInfo: { bootID } });
  await boot('first');
  const id = await site.schedule(tray('restarted'), [power]);
  const waitsFor = (pattern) => until(id, (status) => pattern.test(nodeIn(status, tray('restarted')).note));
  await waitsFor(/^kubernetes has not seen it boot.*; slurm has not seen it boot/);
  await boot('second');
  await waitsFor(/^slurm has not seen it boot/);
  expect(await stateOf('restarted')).toBe(`cordoned drained|mnme v1: ${id}`);

  await slurm.reboot('restarted');
  await until(id, 'Completed');
  await eventually(async () => expect(await stateOf('restarted')).toBe(IN_SERVICE));
});

test.concurrent('mnme doctor names the tray that neither scheduler knows', async ({ expect }) => {
  const { code, stdout } = await mnme(['doctor', '--site', site.siteFile]);
  expect(stdout).toMatch(/^warning +guard kubernetes +knows 7 of 8 trays, and not stray/m);
  expect(stdout).toMatch(/^warning +guard slurm +knows 7 of 8 trays, and not stray/m);
  expect(stdout).toMatch(/^failure +guard coverage +no guard knows stray/m);
  expect(code).toBe(1);
});
