// The page on backup and restore, followed as it is written. The site's own record is the judge.
import { execSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { mnme } from '../support/cli.js';
import { operatorOf, power, stateOf } from '../support/operator.js';
import { ANY_PORTS, launch } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';

test('a restore repeats no restart, and a restored record lacks nothing', { timeout: 300_000 }, async () => {
  const cwd = scratchDir();
  const env = { XDG_STATE_HOME: scratchDir() };
  const [backUp, restoreTemporal, restoreRecord] = [
    ...readFileSync('docs/backup.md', 'utf8').matchAll(/```sh\n([^]*?)```/g),
  ].map(
    ([, lines]) =>
      () =>
        execSync(`set -e\n${lines}`, { cwd, env: { ...process.env, ...env } }),
  );
  const sim = await startSimulatedSite({ racks: 1, shape: SMALL_RACK });
  onTestFinished(sim.close);
  writeSiteFile(cwd, sim);

  async function start() {
    const dev = await launch(['dev', '--site', 'site.yaml', ...ANY_PORTS], /API +(\S+)[^]*Ctrl-C/, { cwd, env });
    const api = connect({ address: dev.found[1] });
    const stop = async () => (api.close(), void (await dev.stop('SIGINT')));
    onTestFinished(stop);
    return { api, stop, ...operatorOf(api), cli: (...args) => mnme([...args, '--api', dev.found[1]]) };
  }

  const [occupied, idle] = sim.rack('r1').trays;
  sim.tenantStays(occupied.id);
  let site = await start();
  const open = await site.schedule(occupied, [power]);
  await site.until(open, /tenant/);
  await site.stop();
  backUp();

  site = await start();
  sim.tenantLeaves(occupied.id);
  await site.until(open, 'Completed');
  await site.stop();
  restoreTemporal();

  site = await start();
  await expect.poll(async () => (await site.cli('list', '--state', 'Held')).stdout).toContain(open);
  expect((await site.api.getSiteStatus()).pause.reason).toContain('restored');
  await site.forceRelease(open, { evenIfRunning: true });
  await expect.poll(async () => stateOf(await site.status(open))).toBe('Completed');
  expect(await site.cli('resume', '--reason', 'restore checked')).toMatchObject({ code: 0 });
  const later = await site.schedule(idle, [power]);
  await site.until(later, 'Completed');
  await site.stop();
  expect(sim.mutations().map(({ node }) => node)).toEqual([occupied.id, occupied.id, idle.id, idle.id]);

  rmSync(join(env.XDG_STATE_HOME, 'mnme'), { recursive: true });
  restoreRecord();
  site = await start();
  await expect.poll(async () => (await site.cli('list', '--state', 'Completed')).stdout).toContain(later);
  expect((await site.cli('list')).stdout).toContain(open);
  expect(sim.mutations()).toHaveLength(4);
});
