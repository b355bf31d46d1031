// Work gets the checks that it was promised, and the site file that runs is the one that people see.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { connect } from '../../src/client/index.js';
import { Closers } from '../../src/server/closers.js';
import { startService } from '../../src/server/service.js';
import { rolloutsOf } from '../rollout/support.js';
import { startCheck } from '../support/check.js';
import { mnme } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { firmware, reasonOf, scopeOf, stateOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { edit } from './file-site.js';

const closers = new Closers();
let site, receiver, burnIn, observer;

beforeAll(async () => {
  closers.add((burnIn = await startCheck(() => undefined)).stop);
  site = await startStack({
    sim: { racks: 14, tenancy: 0 },
    async site({ dir }) {
      closers.add((receiver = await startReceiver(dir)).close);
      return {
        notify: [receiver.entry('json', ['paused'])],
        budget: { maxUnavailable: 40 },
        admission: { livenessInterval: '30s' },
      };
    },
  });
  closers.add(site.stop);
  const options = { site: site.siteFile, temporal: site.server.address, namespace: 'default' };
  observer = await startService({ ...options, worker: false, metrics: { host: '127.0.0.1', port: 0 } });
  closers.add(observer.stop);
});
afterAll(() => closers.close());

/** For the rest of the test. Returns how to undo it sooner. */
function set(keys) {
  const undo = edit(site.siteFile, (text) => stringify({ ...parse(text), ...keys }));
  onTestFinished(undo);
  return undo;
}
const cli = (...args) => mnme([...args, '--api', site.apiAddress]);
const planFor = (targets, api = site.api) =>
  api.planMultiNodeMaintenance({ request: { scope: scopeOf(targets), activities: [firmware()] } });
const isChecked = ({ id }) => burnIn.runs.some(({ passed }) => passed.includes(id));
const isMarked = ({ id }) => site.sim.marksOn(id).length > 0;
const wasTouched = ({ id }) => site.sim.record.some(({ node, type }) => node === id && /^(mark-|mutation)/.test(type));
const metrics = async () => (await fetch(observer.metricsUrl)).text();
async function doctor(check) {
  const { stdout } = await mnme(['doctor', '--site', site.siteFile, '--temporal', site.server.address, '--json']);
  const findings = JSON.parse(stdout).findings.filter((finding) => finding.check === check);
  return findings.map(({ status, detail }) => `${status}: ${detail}`).join('\n');
}

test('a worker whose site file lacks a promised check passes no node, and it shows', async () => {
  const fresh = join(site.dir, 'fresh.yaml');
  writeFileSync(fresh, stringify({ ...parse(readFileSync(site.siteFile, 'utf8')), checks: [burnIn.config] }));
  const other = await serve(fresh, site.server.address);
  onTestFinished(() => other.stop('SIGTERM'));

  const trays = [site.nextRack(), site.nextRack()].flatMap((rack) => rack.trays);
  const api = connect({ address: other.address });
  onTestFinished(api.close);
  expect((await planFor(trays, api)).checks).toEqual(['burn-in']);
  const send = (tray) => api.scheduleMultiNodeMaintenance({ scope: scopeOf(tray), activities: [firmware()] });
  for (const { maintenanceId } of await Promise.all(trays.map(send)))
    await site.until(maintenanceId.value, (status) => ['Completed', 'Held'].includes(stateOf(status)), 200_000);
  expect(trays.filter((tray) => !isChecked(tray) && !isMarked(tray)).map(({ id }) => id)).toEqual([]);

  const differ = new RegExp(`site files that differ in checks: .*process ${other.pid} `);
  expect(await doctor('processes')).toMatch(differ);
  expect((await cli('fleet')).stdout.replaceAll(/\s+/g, ' ')).toMatch(differ);
  expect(await metrics()).toContain('\nmnme_site_files 2\n');
  await other.stop('SIGTERM');
  expect(await metrics()).toContain('\nmnme_site_files 1\n');
});

test('a check that is added needs no restart, and also proves the work that was waiting', async () => {
  const [tray] = site.nextRack().trays;
  const letGo = site.sim.holdJob(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /waiting for RMS/);
  set({ checks: [burnIn.config] });
  expect((await planFor(tray)).checks).toEqual(['burn-in']);
  letGo();
  await site.until(id, 'Completed');
  expect(isChecked(tray)).toBe(true);
});

test('work whose check has left the site file waits before its drain, until that check is dropped', async () => {
  const [[tray, later], rack] = [site.nextRack().trays, site.nextRack()];
  const remove = set({ checks: [burnIn.config] });
  await site.api.pauseSite({ reason: 'to keep work waiting' });
  const [id, rollout] = [await site.schedule(tray), await rolloutsOf(site).start(rack)];
  const drop = (name) => cli('drop-check', name, '--reason', 'it is too slow');
  expect((await drop('burn-in')).stderr).toContain('still has the check');
  remove();
  await site.api.resumeSite();
  await site.until(id, /promised the check burn-in.*mnme drop-check/);
  const [unit] = (await rolloutsOf(site).until(rollout, ({ units }) => units[0].operationId)).units;
  await site.until(unit.operationId.value, /promised the check burn-in/);
  expect([tray, ...rack.nodes].filter(wasTouched)).toEqual([]);

  expect((await drop('burnin')).stderr).toContain('no open work was promised the check burnin, only burn-in');
  expect((await drop('burn-in')).code).toBe(0);
  await site.until(id, 'Completed');
  await rolloutsOf(site).until(rollout, 'Completed');
  expect((await cli('audit')).stdout).toMatch(/drop-check +site +it is too slow +check=burn-in/);

  // The drop does not reach work that is promised the check afterwards.
  const removeAgain = set({ checks: [burnIn.config] });
  await site.api.pauseSite({ reason: 'to keep work waiting' });
  const next = await site.schedule(later);
  removeAgain();
  await site.api.resumeSite();
  await site.until(next, /promised the check burn-in/);
  await site.cancel(next);
});

test.for([
  ['the budget', { maxUnavailable: 1 }],
  ['a new budget per rack', { per: [{ by: 'rack', maxUnavailable: 1 }] }],
])('%s holds without a restart', async ([, budget]) => {
  const [first, second] = site.nextRack().trays;
  const letGo = site.sim.holdJob(first.id);
  const running = await site.schedule(first);
  await site.until(running, /waiting for RMS/);
  // The ledger has just counted under the old budget, and its next count is far off.
  set({ budget });
  await expect(site.schedule([first, second])).rejects.toThrow(/takes out 2 trays/);
  const waiting = await site.schedule(second);
  await site.until(waiting, /for budget/);
  expect(wasTouched(second)).toBe(false);
  letGo();
  for (const id of [running, waiting]) await site.until(id, 'Completed');
});

test('doctor names the keys that a running server has not taken up, and no others', async () => {
  const undo = set({
    gpusPerTray: 8,
    safeguard: { pollInterval: '100ms', grace: '1h' },
    breaker: { failuresInARow: 9 },
  });
  await eventually(async () => expect(await metrics()).toContain('{trouble="needs_restart"} 2'));
  expect(await doctor('processes')).toMatch(
    /^warning: process \d+ on \S+ has not taken up gpusPerTray, safeguard.grace$/m,
  );
  undo();
  await eventually(async () => expect(await metrics()).toContain('{trouble="needs_restart"} 0'));
  expect(await doctor('processes')).toBe('ok: 2 processes on this site file');
});

test('a freeze with a mistake in it stops new work but not work that has begun, and a person is told once', async () => {
  const [begun, draining, queued] = site.nextRack().trays;
  const letGo = site.sim.holdJob(begun.id);
  site.sim.tenantStays(draining.id);
  const ids = [await site.schedule(begun), await site.schedule(draining), await site.schedule([queued, begun])];
  await site.until(ids[0], /waiting for RMS/);
  await site.until(ids[1], /tenant/);

  const mend = set({ freezes: [{ from: '2020-01-01T00:00:00Z', until: '2099-01-01T00:00:00Z', reason: 'a launch' }] });
  const why = /until the site file is mended: .*site.yaml:\d+: freezes\[0\].until: unknown key/;
  await expect(planFor(queued)).rejects.toThrow(why);
  await expect(site.schedule(queued)).rejects.toThrow(why);
  await expect(rolloutsOf(site).start(site.nextRack())).rejects.toThrow(why);
  letGo();
  site.sim.tenantLeaves(draining.id);
  await site.until(ids[0], 'Completed');
  for (const id of ids.slice(1)) await site.until(id, (status) => why.test(reasonOf(status)));
  expect([draining, queued].flatMap(({ id }) => site.sim.mutations(id))).toEqual([]);

  const told = () => receiver.json.filter(({ reason }) => reason.includes('freezes[0].until'));
  await eventually(() => expect(told()).not.toEqual([]));
  expect((await cli('fleet')).stdout).toContain('starts no new work');
  mend();
  for (const id of ids) await site.until(id, 'Completed');
  expect(told()).toHaveLength(1);
});
