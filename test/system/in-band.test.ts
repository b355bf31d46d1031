// Drivers and kernels beside firmware, and the ways to restart what hangs. The site's own record is the judge.
import { vi, beforeAll, afterAll, test, expect } from 'vitest';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkRecord } from '../../src/sim/checker.js';
import { packageIn, redfishSite, doneTo } from '../redfish/support.js';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { power, nodeIn, reasonOf } from '../support/operator.js';
import { recipeOf, recipe, forRms, hardPower, coldReboot } from '../support/recipes.js';
import { startStack } from '../support/stack.js';

let site;
const bmcs = new Map();
const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 100 });

beforeAll(async () => {
  site = await startStack({
    sim: { racks: 12, tenancy: 0 },
    async site({ dir, sim }) {
      const installers = [
        await sim.addInstaller('driver'),
        await sim.addInstaller('kernel', { restart: 'before-next' }),
        await sim.addInstaller('tools', { restart: false }),
        { ...(await sim.addInstaller('imex')), together: 'nvlink_domain' },
        { name: 'broken', install: ['./absent'], version: ['true'] },
        { name: 'noisy', install: ['sh', '-c', 'env; echo no space left on $MNME_HOST; exit 3'], version: ['false'] },
      ];
      const servers = await redfishSite({ dir, sim }, bmcs, ({ rack }) => rack === 'r12' && 'ami');
      return { ...servers, installers, rms: { verifyTimeout: '6s', unknownTimeout: '2s' } };
    },
  });
});
afterAll(() => site?.stop());

const done = (node) => doneTo(site.sim, node);
const run = async (targets, activities, rest?) =>
  site.until(await site.schedule(targets, activities, rest), 'Completed');
const drift = (nodes, manifest) => {
  const file = join(site.dir, `${nodes[0].id}.json`);
  writeFileSync(file, manifest);
  return mnme(['drift', ...nodes.map(({ id }) => id), '--firmware', file, '--json', '--api', site.apiAddress]);
};

test.concurrent('a recipe goes on in one drain, is skipped the second time, shows in drift and goes back', async () => {
  const { trays } = site.nextRack();
  const versions = { driver: '2.0', tools: '2.0' };
  const states = async () =>
    JSON.parse((await drift(trays, recipeOf(versions))).stdout).nodes.map(({ state }) => state);
  expect(await states()).toEqual(trays.map(() => 'drifted'));
  const status = await run(trays, [recipe(versions, forRms('2.0.0')), power]);
  expect(nodeIn(status, trays[0]).activities[0].output).toBe('driver: installed 2.0\ntools: installed 2.0');
  await run(trays, [recipe(versions, forRms('2.0.0'))]);
  for (const tray of trays)
    expect([done(tray), tray.software]).toEqual(['firmware install install power-off power-on', versions]);
  expect(site.sim.record.filter(({ node, type }) => node === trays[0].id && type === 'mark-placed')).toHaveLength(1);
  expect(await states()).toEqual(trays.map(() => 'current'));

  await site.until(await site.schedule(trays[0], [recipe({ driver: '1.5' })]), (now) =>
    /newer than 1.5/.test(reasonOf(now)),
  );
  await run(trays[0], [recipe({ driver: '1.5' }, {}, { forceUpdate: true })]);
  expect(trays[0].software.driver).toBe('1.5');
});

test.concurrent('two packages, a kernel and a driver restart a server no more than they must', async () => {
  const [one, other] = site.sim.rack('r12').trays;
  const packages = ['BIOS', 'BMC'].map((part) =>
    packageIn(join(site.dir, 'images'), { [part]: '2.0.0' }, part === 'BIOS' ? 'with-next' : 'bmc-reset'),
  );
  const shared = { packages: packages.toReversed() };
  await Promise.all([run(one, [recipe({ driver: '2' }, shared)]), run(other, [recipe({ kernel: '2', driver: '2' })])]);
  expect(done(one)).toBe('firmware bmc-reset firmware install power-off power-on');
  expect(done(other)).toBe('install power-off power-on install power-off power-on');
  expect([bmcs.get(one.id).versionOf('BIOS'), one.software.driver]).toEqual(['2.0.0', '2']);
});

test.concurrent('a tray whose install hangs holds up no other', async () => {
  const [slow, ...others] = site.nextRack().trays;
  const letGo = site.sim.holdJob(slow.id);
  const id = await site.schedule([slow, ...others], [recipe({ driver: '2' })]);
  await eventually(() => expect(others.map(({ software }) => software?.driver)).toEqual(others.map(() => '2')));
  expect(done(slow)).toBe('install');
  letGo();
  await site.until(id, 'Completed');
});

test.concurrent('what cannot work is refused before any drain', async () => {
  const [tray] = site.nextRack().trays;
  await expect(site.schedule(tray, [recipe({ cuda: '1' })])).rejects.toThrow('the site file has no installer cuda');
  await expect(site.schedule(tray, [recipe({ driver: '$(reboot)' })])).rejects.toThrow('must be 1 to 128');
  expect(reasonOf(await site.until(await site.schedule(tray, [recipe({ broken: '1' })]), 'Failed'))).toContain(
    './absent',
  );
  expect(site.sim.record.filter(({ node }) => node === tray.id)).toEqual([]);
});

test.concurrent(
  'a failed install holds its tray with the end of its output, and an unread version is unknown',
  async () => {
    const [tray, other] = site.nextRack().trays;
    expect(JSON.parse((await drift([tray], recipeOf({ noisy: '1' }))).stdout).nodes[0].state).toBe('unknown');
    const held = await site.until(await site.schedule(tray, [recipe({ noisy: '1', driver: '2' })]), 'Held');
    expect([reasonOf(held), done(tray)]).toEqual([expect.stringMatching(new RegExp(`code 3: .*no space left on`)), '']);

    site.sim.completeWithoutEffect(other.id);
    expect(reasonOf(await site.until(await site.schedule(other, [recipe({ driver: '2' })]), 'Held'))).toContain(
      'driver is 1.0.0, not 2',
    );
  },
);

test.concurrent('a domain that goes together is updated whole, and stays out whole when one tray fails', async () => {
  const { trays } = site.nextRack();
  site.sim.failOnce(trays[3].id, 'install');
  await expect(site.schedule(trays[0], [recipe({ imex: '2' })], { releaseOnFailure: true })).rejects.toThrow(
    'together',
  );
  const id = await site.schedule(trays[0], [recipe({ imex: '2' })]);
  await site.until(id, 'Held');
  expect(trays.map((tray) => [site.sim.marksOn(tray.id), tray.software?.imex])).toEqual(
    ['2', '2', '2', undefined].map((version) => [[id], version]),
  );
  await site.retry(id);
  await site.until(id, 'Completed');
  expect(trays.map(({ software }) => software.imex)).toEqual(['2', '2', '2', '2']);
});

test.concurrent('a rollout gives each domain that goes together one unit', async () => {
  const racks = [site.nextRack(), site.nextRack()];
  const rollouts = rolloutsOf(site);
  const id = await rollouts.start(
    racks.map(({ trays }) => trays[0]),
    {},
    { activities: [recipe({ imex: '2' })] },
  );
  expect((await rollouts.until(id, 'Completed')).units).toHaveLength(2);
  expect(racks.flatMap(({ trays }) => trays.map(({ software }) => software.imex))).toEqual(Array(8).fill('2'));
});

test.concurrent('--hard cuts the power of a host that hangs, and of no other', async () => {
  const [hung, well, unforced] = site.nextRack().trays;
  for (const { id } of [hung, unforced]) site.sim.hang(id);
  await Promise.all([
    run([hung, well], [hardPower]),
    site.schedule(unforced, [power]).then((id) => site.until(id, 'Held')),
  ]);
  expect([hung, well, unforced].map(done)).toEqual(['power-off power-cut power-on', 'power-off power-on', 'power-off']);
});

test.concurrent("a cold reboot takes a whole rack, and waits for another operation's flash", async () => {
  const rack = site.nextRack();
  await expect(site.schedule(rack.trays, [coldReboot])).rejects.toThrow('a cold reboot is of a whole rack');
  const letGo = site.sim.holdJob(rack.trays[0].id);
  const flash = await site.schedule(rack.trays[0]);
  await site.until(flash, /waiting for RMS/);
  const id = await site.schedule(rack, [coldReboot], { dangerSkipConflictExclusion: true, reason: 'a test' });
  await site.until(id, /cold-reboot is waiting for/);
  letGo();
  await site.until(flash, 'Completed');
  await site.until(id, 'Completed');
  expect(rack.nodes.map(done)).toEqual(
    rack.nodes.map((node) => (node === rack.trays[0] ? 'firmware cold-reboot' : 'cold-reboot')),
  );
});

test('a cold reboot whose answer is lost is not sent again', async () => {
  const rack = site.nextRack();
  site.sim.loseNextReply('ExecuteColdReboot');
  await site.until(await site.schedule(rack, [coldReboot]), 'Held');
  expect(rack.nodes.map(done)).toEqual(rack.nodes.map(() => 'cold-reboot'));
  expect(checkRecord(site.sim.record).filter(({ rule }) => ['P1', 'mid-flash'].includes(rule))).toEqual([]);
});
