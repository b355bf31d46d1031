// Whole operations on each release of Slurm, where Slurm itself changes a node under them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { mnme } from '../support/cli.js';
import { writeDomains } from '../support/domains.js';
import { eventually } from '../support/eventually.js';
import { tray } from '../support/example-site.js';
import { firmware, nodeIn, reasonOf, scopeOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { isNewerSlurm } from './install.js';
import { startSlurm } from './slurm.js';

const DOMAINS = ['plain', 'epilog', 'short', 'theirs', 'sleeper'];
const closers = new Closers();
let slurm, site;

beforeAll(async () => {
  const names = DOMAINS.map((name) => `${name}-1`);
  closers.add((slurm = await startSlurm(names, { gpus: 4, isStrict: true, sleepers: ['sleeper-1'] })).stop);
  site = await startStack({
    site: ({ dir }) => ({
      inventory: writeDomains(dir, DOMAINS, 1),
      guards: [slurm.guard],
      safeguard: { pollInterval: '500ms' },
    }),
  });
  closers.add(site.stop);
}, 240_000);
afterAll(() => closers.close());
vi.setConfig({ testTimeout: 200_000 });

const recordOf = (name) => slurm.run('scontrol', 'show', 'node', name);

async function midFlash(name) {
  const letGo = site.sim.holdJob(name);
  const id = await site.schedule(tray(name));
  await site.until(id, () => site.sim.mutations(name).length > 0);
  return { id, letGo };
}

test.concurrent('a plain flash ends, and leaves nothing on the node', async ({ expect }) => {
  await site.until(await site.schedule(tray('plain-1')), 'Completed');
  expect(await recordOf('plain-1')).not.toContain('mnme');
  await slurm.startJob('plain-1');
});

test.concurrent('a tray whose epilog fails after its last job stays out', async ({ expect }) => {
  writeFileSync(join(slurm.dir, 'epilog-epilog-1'), 'exit 1');
  const job = await slurm.startJob('epilog-1');
  const id = await site.schedule(tray('epilog-1'));
  await site.until(id, new RegExp(`job ${job} `));
  await slurm.run('scancel', job);
  const status = await site.until(id, 'Completed');
  expect(await slurm.node('epilog-1')).toMatch(/^drained\|Epilog error/);
  expect(nodeIn(status, tray('epilog-1')).note).toContain('Epilog error');
});

test.concurrent('a tray that registers once with 3 of 4 GPUs returns when it is valid', async ({ expect }) => {
  const { id, letGo } = await midFlash('short-1');
  await slurm.registerWith('short-1', 3);
  letGo();
  await site.until(id, /InvalidRegistration/);
  await slurm.registerWith('short-1', 4);
  await site.until(id, 'Completed');
  await eventually(async () => expect(await slurm.node('short-1')).toBe('idle|none'));
});

test.concurrent("a person's drain survives such a registration, which writes over their reason", async ({ expect }) => {
  const { id, letGo } = await midFlash('theirs-1');
  await slurm.run('scontrol', 'update', 'nodename=theirs-1', 'state=drain', 'reason=bad DIMM');
  await eventually(async () => expect(await recordOf('theirs-1')).not.toContain('drained it'));
  await slurm.registerWith('theirs-1', 3);
  await slurm.registerWith('theirs-1', 4);
  letGo();
  await site.until(id, 'Completed');
  expect(await slurm.node('theirs-1')).toMatch(isNewerSlurm ? /^drained\|gres/ : /^drained\|bad DIMM/);
});

test.runIf(!isNewerSlurm).concurrent('a tray that Slurm could switch off is not flashed', async ({ expect }) => {
  const request = { scope: scopeOf(tray('sleeper-1')), activities: [firmware()] };
  expect((await site.api.planMultiNodeMaintenance({ request })).blockers.join()).toContain('SuspendTime');
  const status = await site.until(await site.schedule(tray('sleeper-1')), 'Failed');
  expect(reasonOf(status)).toMatch(/SuspendTime.*sleeper-1.*sparedBySuspendProgram/);
  expect(site.sim.mutations('sleeper-1')).toEqual([]);
  expect((await mnme(['doctor', '--site', site.siteFile])).stdout).toMatch(/^failure +guard slurm +.*SuspendTime/m);
});

test.runIf(isNewerSlurm)(
  'an exemption from sleep that Slurm forgets in mid-flash is made again',
  async ({ expect }) => {
    const exempt = async () => /^SuspendExcNodes *= (.*)$/m.exec(await slurm.run('scontrol', 'show', 'config'))[1];
    const { id, letGo } = await midFlash('sleeper-1');
    expect(await exempt()).toBe('sleeper-1');
    await slurm.run('scontrol', 'update', 'SuspendExcNodes=');
    await eventually(async () => expect(await exempt()).toBe('sleeper-1'));
    letGo();
    await site.until(id, 'Completed');
  },
);

test.concurrent("a Slurm that knows none of the site's trays stops work", async ({ expect, onTestFinished }) => {
  const other = await startStack({ site: { guards: [{ kind: 'nico' }, slurm.guard] } });
  onTestFinished(other.stop);
  const idle = other.nextRack().trays[1];
  const status = await other.until(await other.schedule(idle), 'Failed');
  expect(reasonOf(status)).toMatch(/slurm: it knows none of the site's 16 trays/);
  expect(other.sim.mutations(idle.id)).toEqual([]);
  expect((await mnme(['doctor', '--site', other.siteFile])).stdout).toMatch(/^failure +guard slurm +it knows none/m);
});
