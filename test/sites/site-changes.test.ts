// Whole operations on real schedulers that do not keep still.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { tray } from '../support/example-site.js';
import { firmware, nodeIn, power, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startKubernetes } from './kubernetes.js';
import { startSlurm } from './slurm.js';

/** Slurm has these names, and Kubernetes and the inventory have most of them with a domain. */
const NAMES = ['named', 'sleeper', 'stray', 'owned', 'served', 'resumed'];
const hostOf = (name) => (name === 'sleeper' ? name : `${name}.example.com`);
const closers = new Closers();
let cluster, slurm, site;

beforeAll(async () => {
  closers.add((cluster = await startKubernetes()).stop);
  closers.add((slurm = await startSlurm([...NAMES, 'twin'], { sleepers: ['sleeper'] })).stop);
  await Promise.all(NAMES.map((name) => cluster.addNode(hostOf(name))));
  site = await startStack({
    site({ dir }) {
      const hosts = [...NAMES.map((name) => [name, hostOf(name)]), ['twin1', 'twin.site1'], ['twin2', 'twin.site2']];
      const rows = hosts.map(
        ([name, host], n) => `t-${name},compute,a,COMPUTE_GB200_NVIDIA,${host},192.0.2.${n + 1},02:00:00:00:00:0${n},`,
      );
      const header = 'id,kind,rack,type,hostname,bmc_ip,bmc_mac,nvlink_domain';
      writeFileSync(join(dir, 'nodes.csv'), [header, ...rows].join('\n'));
      return {
        inventory: { nico: undefined, file: 'nodes.csv' },
        guards: [
          { kind: 'kubernetes', kubeconfig: cluster.kubeconfig, evictAtOnce: { selector: 'app=dns' } },
          { kind: 'slurm', conf: slurm.conf, sparedBySuspendProgram: true },
        ],
        safeguard: { pollInterval: '1s' },
      };
    },
  });
  closers.add(site.stop);
}, 240_000);
afterAll(() => closers.close());

vi.setConfig({ testTimeout: 300_000 });
const until = (id, wanted) => site.until(id, wanted, 200_000);
const trayOf = (name) => tray(`t-${name}`);
const stateOf = async (name) =>
  `${(await cluster.isCordoned(hostOf(name))) ? 'cordoned' : 'open'} ${await slurm.node(name)}`.replace(
    /@default\.\w+/g,
    '',
  );
const IN_SERVICE = 'open idle|none';
const where = () => ['--site', site.siteFile, '--temporal', site.server.address];

/** Starts an update, and stops it in mid-flash until `finish` is called. */
async function midFlash(name) {
  const letGo = site.sim.holdJob(`t-${name}`);
  const id = await site.schedule(trayOf(name));
  await until(id, () => site.sim.mutations(`t-${name}`).length > 0);
  return { id, finish: () => (letGo(), until(id, 'Completed')) };
}

test.concurrent('a job holds the flash back, though Slurm knows its tray without the domain', async ({ expect }) => {
  const job = await slurm.startJob('named');
  const id = await site.schedule(trayOf('named'));
  await until(id, (status) => nodeIn(status, trayOf('named')).note?.includes(`job ${job}`));
  expect(site.sim.mutations('t-named')).toEqual([]);
  await slurm.run('scancel', job);
  await until(id, 'Completed');
  await eventually(async () => expect(await stateOf('named')).toBe(IN_SERVICE));
});

test.concurrent('a tray that Slurm has put to sleep is updated and restarted, twice', async ({ expect }) => {
  await eventually(async () => expect(await slurm.node('sleeper')).toBe('idle~|none'));
  for (const version of ['2.0.0', '3.0.0']) {
    await site.until(await site.schedule(trayOf('sleeper'), [firmware(version), power]), 'Completed');
    expect(site.sim.firmwareOf('t-sleeper')).toBe(version);
    expect(await stateOf('sleeper')).toBe('open idle~|none');
  }
});

test.concurrent(
  'a pod to evict at once goes as soon as its budget allows, long before the grace',
  async ({ expect }) => {
    await cluster.addPod('dns', hostOf('served'));
    await cluster.protectPod('dns');
    const id = await site.schedule(trayOf('served'));
    await until(id, (status) => /default\/dns.*budget/.test(nodeIn(status, trayOf('served')).note));
    await cluster.kubectl('delete', 'poddisruptionbudget', 'dns');
    await eventually(async () => expect((await cluster.get('pod', 'dns')).metadata.deletionTimestamp).toBeDefined());
    await cluster.endPod('dns');
    await until(id, 'Completed');
  },
);

test.concurrent('doctor fails for a name that two trays share', async ({ expect }) => {
  const { stdout } = await mnme(['doctor', '--site', site.siteFile]);
  expect(stdout).toMatch(/^failure +guard slurm +.*twin could be the tray t-twin1 or t-twin2/m);
});

test.concurrent("doctor lists a stray mark, and unmark removes it but not an open operation's", async ({ expect }) => {
  const open = await midFlash('owned');
  const ended = await (await midFlash('stray')).finish();
  const stray = ended.id.value;
  // As a worker of 0.1.0 does when it thaws.
  await slurm.run('scontrol', 'update', 'nodename=stray', 'state=drain', `reason=mnme v1: ${stray}`);
  const booking = [
    `reservationname=mnme_v1_${stray}_1`,
    'nodes=stray',
    'starttime=now+1hour',
    'duration=60',
    'users=root',
  ];
  await slurm.run('scontrol', 'create', 'reservation', ...booking);
  const mark = JSON.stringify({ version: 1, operations: [stray], cordoned: false });
  await cluster.kubectl('annotate', 'node', hostOf('stray'), `mnme/guard=${mark}`);

  const { findings } = JSON.parse((await mnme(['doctor', ...where(), '--json'])).stdout);
  expect(findings.filter(({ check }) => check === 'stray marks')).toMatchObject([
    {
      status: 'warning',
      detail: expect.stringMatching(/t-stray.*kubernetes, slurm/),
      fix: ['mnme unmark', stray, ...where()].join(' '),
    },
  ]);

  expect(await mnme(['unmark', open.id, ...where()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('open'),
  });
  expect(await stateOf('owned')).toBe(`cordoned drained|mnme v1: ${open.id}`);
  expect((await mnme(['unmark', stray.slice(0, 4), ...where()])).stderr).toContain('whole id');
  expect(await mnme(['unmark', stray, ...where()])).toMatchObject({ code: 0 });
  await eventually(async () => expect(await stateOf('stray')).toBe(IN_SERVICE));
  expect((await cluster.get('node', hostOf('stray'))).metadata.annotations).toBeUndefined();
  expect(await slurm.run('scontrol', 'show', 'reservations')).toContain('No reservations');
  await open.finish();
});

test.concurrent(
  'a tray that is resumed and uncordoned in mid-flash is closed again, and the job named',
  async ({ expect }) => {
    const { id, finish } = await midFlash('resumed');
    const closed = `cordoned drained|mnme v1: ${id}`;
    await cluster.kubectl('uncordon', hostOf('resumed'));
    await eventually(async () => expect(await stateOf('resumed')).toBe(closed));

    // The watch may win the race with the job, so a health checker's resume is repeated until it has got in.
    const job = await slurm.run('sbatch', '--parsable', '--nodelist=resumed', '--wrap=exec sleep 300');
    await eventually(async () => {
      await slurm.run('scontrol', 'update', 'nodename=resumed', 'state=resume').catch(() => undefined);
      expect(await slurm.jobState(job)).toBe('RUNNING');
    });
    await eventually(async () => expect(await stateOf('resumed')).toBe(`cordoned failing|mnme v1: ${id}`));
    const { audit } = await until(id, (status) => reasonOf(status).includes(`job ${job}`));
    expect(audit.filter(({ action }) => action === 'opened').map(({ reason }) => reason)).toEqual(
      expect.arrayContaining([expect.stringContaining('kubernetes'), expect.stringContaining(`job ${job}`)]),
    );

    await slurm.run('scancel', job);
    expect(reasonOf(await finish())).toMatch(/was opened in slurm/);
    await eventually(async () => expect(await stateOf('resumed')).toBe(IN_SERVICE));
  },
);
