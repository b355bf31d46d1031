// A process goes by Temporal's time, whatever its host's clock says.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { HOUR } from '../../src/core/time.js';
import { manifestFor } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { wrongClock } from '../support/clock.js';
import { eventually } from '../support/eventually.js';
import { firmware, operatorOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

/** A site whose only worker, with an API of its own, is on a host with a wrong clock. */
async function startSite(aheadMs, settings) {
  const site = await startStack({ sim: { racks: 1, tenancy: 0 }, site: settings, worker: false });
  onTestFinished(site.stop);
  const clock = wrongClock(site.dir, aheadMs);
  const worker = await serve(site.siteFile, site.server.address, { env: clock.env });
  onTestFinished(() => worker.stop());
  const api = connect({ address: worker.address });
  onTestFinished(api.close);
  // A new ledger refuses a resume until the worker has rebuilt it.
  const ledger = site.temporal.workflow.getHandle('admission');
  await eventually(async () => expect((await ledger.query('summary')).rebuilding).toBe(false));
  return { ...site, clock, worker, there: operatorOf(api), trays: site.nextRack().trays };
}

test('a worker that is two hours behind keeps a freeze, and doctor says that it is behind', async () => {
  const [from, to] = [-HOUR, HOUR].map((ms) => new Date(Date.now() + ms).toISOString());
  const site = await startSite(-2 * HOUR, { freezes: [{ from, to, reason: 'a launch' }] });
  await site.until(await site.schedule(site.trays[0]), /a launch/);
  expect(site.sim.mutations()).toEqual([]);

  const args = ['doctor', '--site', site.siteFile, '--temporal', site.server.address];
  const { stdout } = await mnme(args, { env: wrongClock(site.dir, 90_000).env });
  expect(stdout).toMatch(
    new RegExp(`^warning +clocks +the clock of process ${site.worker.pid} on \\S+ is 2h behind`, 'm'),
  );
  expect(stdout).toMatch(/^warning +clocks +the clock of this host is 1m \d+s ahead of Temporal's/m);
});

test('a server that is ten minutes behind does not let the baseline put back an image that was withdrawn', async () => {
  const site = await startSite(-10 * 60_000, ({ dir, sim }) => {
    writeFileSync(join(dir, 'wanted.json'), manifestFor('2.0.0'));
    for (const node of sim.rack('r1').nodes)
      node.flashed = Object.fromEntries(['BMC', 'HMC', 'BIOS', 'CPLD', 'PMC', 'PSU'].map((part) => [part, '2.0.0']));
    return { manifests: { firmware: 'wanted.json' }, baseline: { every: '1d', repair: true } };
  });
  const lastSurvey = async () => Number((await site.api.getBaseline()).lastSurvey?.endTime ?? 0);
  await eventually(async () => expect(await lastSurvey()).toBeGreaterThan(0));

  const [tray] = site.trays;
  await site.until(await site.there.schedule(tray, [firmware('1.0.0', { forceUpdate: true })]), 'Completed');
  const withdrawnAt = Date.now();
  await eventually(async () => {
    await site.temporal.schedule.getHandle('baseline').trigger();
    expect(await lastSurvey()).toBeGreaterThan(withdrawnAt);
  });
  expect((await site.api.getBaseline()).rolloutIds).toEqual([]);
  expect(site.sim.mutations(tray.id).map(({ version }) => version)).toEqual(['1.0.0']);
});

test('a worker that was ahead for a moment still tells of what happens afterwards', async () => {
  let receiver;
  const site = await startSite(0, async ({ dir }) => {
    receiver = await startReceiver(dir);
    onTestFinished(receiver.close);
    return { notify: [receiver.entry('json', ['completed', 'paused'])] };
  });
  const posted = async () => (await site.temporal.workflow.count("WorkflowType = 'delivery'")).count;
  site.clock.set(HOUR);
  // Each notice shows that the notifier has looked again.
  for (const notices of [1, 2, 3]) {
    await site.api.pauseSite({ reason: 'a test' });
    await eventually(async () => expect(await posted()).toBe(notices));
    await site.api.resumeSite();
  }
  site.clock.set(0);

  const id = await site.schedule(site.trays[0]);
  await site.until(id, 'Completed');
  await eventually(() => expect(receiver.json).toContainEqual(expect.objectContaining({ type: 'completed', id })));
});
