// A health checker's drain on a real Slurm is a fault to mend.
import { beforeAll, afterAll, expect, test } from 'vitest';
import { setTimeout as sleep } from 'node:timers/promises';
import { Closers } from '../../src/server/closers.js';
import { doneTo } from '../redfish/support.js';
import { startCheck } from '../support/check.js';
import { mnme } from '../support/cli.js';
import { writeDomains } from '../support/domains.js';
import { eventually } from '../support/eventually.js';
import { startStack } from '../support/stack.js';
import { startSlurm } from './slurm.js';

const NAMES = ['mended', 'changed', 'broken'];
const REASON = 'NHC: check_nvsmi: Xid 79, GPU has fallen off the bus';
const closers = new Closers();
let slurm, site, check;

beforeAll(async () => {
  closers.add((slurm = await startSlurm(NAMES.map((name) => `${name}-1`))).stop);
  closers.add((check = await startCheck(({ id }) => id === 'broken-1' && 'a GPU is missing')).stop);
  site = await startStack({
    site: ({ dir }) => ({
      inventory: writeDomains(dir, NAMES, 1),
      guards: [slurm.guard],
      checks: [check.config],
      remediation: { rules: [{ name: 'bus', when: { reason: 'XID 79' }, try: ['restart'] }] },
      safeguard: { pollInterval: '500ms' },
    }),
  });
  closers.add(site.stop);
});
afterAll(() => closers.close());

const drain = (id, reason) => slurm.run('scontrol', 'update', `nodename=${id}`, 'state=drain', `reason=${reason}`);
const comesTo = (id, outcome) =>
  eventually(async () =>
    expect((await site.api.getRemediation()).remedies.find(({ nodeId }) => nodeId === id)?.outcome).toBe(outcome),
  );
async function restart(id, meanwhile = () => undefined) {
  await eventually(() => expect(doneTo(site.sim, { id })).toBe('power-off power-on'));
  await meanwhile();
  await slurm.reboot(id);
}

test.concurrent('a drained node is restarted once its job has ended, checked and resumed', async () => {
  const job = await slurm.startJob('mended-1');
  await drain('mended-1', REASON);
  await comesTo('mended-1', 'open');
  // NHC resumes a node whose reason begins with its name.
  await eventually(async () => expect(await slurm.node('mended-1')).toMatch(/^draining\|mnme .* : NHC: check_nvsmi/));
  expect((await mnme(['doctor', '--site', site.siteFile])).stdout).toMatch(/rule bus.*mended-1/);
  expect([await slurm.jobState(job), doneTo(site.sim, { id: 'mended-1' })]).toEqual(['RUNNING', '']);
  await slurm.run('scancel', job);
  await restart('mended-1');
  await comesTo('mended-1', 'mended');
  expect(check.runs.flatMap(({ passed }) => passed)).toContain('mended-1');
  await eventually(async () => expect(await slurm.node('mended-1')).toMatch(/^idle\|none/));
});

test.concurrent('one whose reason a person has changed meanwhile stays drained', async () => {
  await drain('changed-1', REASON);
  await restart('changed-1', () => drain('changed-1', 'keep for the vendor'));
  await comesTo('changed-1', 'mended');
  await sleep(2000);
  expect(await slurm.node('changed-1')).toMatch(/^drained\*?\|keep for the vendor/);
});

test.concurrent("one that is not mended gets its checker's reason back when it is freed", async () => {
  await drain('broken-1', REASON);
  await restart('broken-1');
  await comesTo('broken-1', 'held');
  const { maintenanceId } = (await site.api.getRemediation()).remedies.find(({ nodeId }) => nodeId === 'broken-1');
  await site.forceRelease(maintenanceId.value);
  await comesTo('broken-1', 'stopped');
  await sleep(3000);
  expect(await slurm.node('broken-1')).toContain(`|${REASON}`);
  await comesTo('broken-1', 'stopped');
});
