// The worker dies in an install, after it, and around the restart. Each case has a site of its own.
import { vi, test } from 'vitest';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { recipe } from '../support/recipes.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 20 });
const MOMENTS = {
  'in the install': ['install', 'SIGKILL'],
  'with the install too': ['install', 'all'],
  'with a repeatable install too': ['install', 'all', true],
  'by a service manager in the install': ['install', 'SIGTERM'],
  'after the install': ['installed', 'SIGKILL'],
  'after the power went off': ['power-off', 'SIGKILL'],
  'after the power came on': ['power-on', 'SIGKILL'],
};

test.concurrent.for(Object.entries(MOMENTS))(
  'the worker is killed %s',
  async ([, [moment, how, repeatable = false]], { expect, onTestFinished }) => {
    const site = await startStack({
      worker: false,
      sim: { racks: 1, tenancy: 0 },
      async site({ sim }) {
        const { install, ...rest } = await sim.addInstaller('driver');
        const noted = ['sh', '-c', 'echo $PPID >leader; env >environment; exec "$@"', 'sh', ...install];
        return { installers: [{ ...rest, install: noted, repeatable }], rms: { unknownTimeout: '3s' } };
      },
    });
    const start = () => serve(site.siteFile, site.server.address, { env: { MNME_TOKEN: 'a secret' } });
    let worker = await start();
    onTestFinished(() => worker.stop().then(site.stop));
    const [tray] = site.sim.rack('r1').trays;
    const done = () => site.sim.mutations(tray.id).map(({ kind }) => kind);
    const letGo = site.sim.holdJob(tray.id);
    const id = await site.schedule(tray, [recipe({ driver: '2' })]);
    await eventually(() => expect(done()).toContain('install'));
    expect(readFileSync(join(site.dir, 'environment'), 'utf8')).not.toContain('a secret');

    if (moment !== 'install') letGo();
    if (moment.startsWith('power')) await eventually(() => expect(done()).toContain(moment));
    if (moment === 'installed') await eventually(() => expect(tray.staged).toBeDefined());
    const stopped = worker.stop(how === 'SIGTERM' ? how : 'SIGKILL');
    if (how === 'SIGTERM') expect(await Promise.race([stopped, sleep(3000, 'it waits')])).toBe('it waits');
    else await stopped;
    if (how === 'all') process.kill(-Number(readFileSync(join(site.dir, 'leader'), 'utf8')), 'SIGKILL');
    letGo();
    await stopped;
    worker = await start();

    const isUnknown = how === 'all' && !repeatable;
    await site.until(id, isUnknown ? 'Held' : 'Completed', 120_000);
    const installs = repeatable ? ['install', 'install'] : ['install'];
    expect(done()).toEqual(isUnknown ? installs : [...installs, 'power-off', 'power-on']);
    expect([tray.power, tray.software?.driver]).toEqual(['on', isUnknown ? undefined : '2']);
  },
);
