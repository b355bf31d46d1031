// What one restart for a whole recipe saves, whether a slow server holds up the rest, and how `drift` grows.
import { join } from 'node:path';
import { writeFileSync } from 'node:fs';
import { packageIn, redfishSite } from '../test/redfish/support.js';
import { mnme } from '../test/support/cli.js';
import { recipe, recipeOf } from '../test/support/recipes.js';
import { median, latency } from './figure.js';
import { withRig } from './rig.js';

/** An upload's flash takes as long as an install, and a boot twice as long. */
const INSTALL_MS = 4000;
const VERSIONS = { driver: '2', nic: '2' };

/** Updates so many servers in one operation, and returns the site's record. */
function update(servers, { activate, restart, installMs = INSTALL_MS, slowest = 1 }) {
  const bmcs = new Map();
  let images;
  const sim = {
    racks: 1,
    shape: { trays: servers, switches: 1, shelves: 1 },
    durations: { flash: installMs, activation: 2 * installMs },
  };
  const site = async ({ dir, sim }) => {
    images = join(dir, 'images');
    const takesMs = (id) => installMs * (id === sim.racks[0].trays[0].id ? slowest : 1);
    const installers = await Promise.all(
      Object.keys(VERSIONS).map((name) => sim.addInstaller(name, { restart, takesMs })),
    );
    return { ...(await redfishSite({ dir, sim }, bmcs, () => 'ami', { maxUploads: 100 })), installers };
  };
  return withRig({ sim, site }, async ({ sim, schedule, completed }) => {
    const packages =
      activate && ['2.0', '2.1'].map((version, at) => packageIn(images, { [PARTS[at]]: version }, activate));
    await completed(await schedule(sim.racks[0].trays, [recipe(VERSIONS, packages ? { packages } : {})]));
    return sim.record;
  });
}
const PARTS = ['BIOS', 'HGX_FW_GPU_*'];

function secondsOut(record) {
  const at = (type) => record.find((event) => event.type === type).at;
  return (at('mark-removed') - at('mark-placed')) / 1000;
}

function medianSecondsToStart(record) {
  const starts = record.filter(({ kind }) => kind === 'power-on').map(({ at }) => at);
  return (median(starts) - record.find(({ type }) => type === 'mark-placed').at) / 1000;
}

function driftSeconds(trays, runs) {
  let manifest;
  const site = ({ dir }) => {
    writeFileSync((manifest = join(dir, 'recipe.json')), recipeOf({ driver: '2' }));
    return { installers: [{ name: 'driver', install: ['false'], version: ['echo', '1'] }] };
  };
  return withRig(
    { sim: { racks: trays / 20, shape: { trays: 20, switches: 1, shelves: 1 } }, site },
    async ({ address }) => {
      const read = async () => {
        const { stdout } = await mnme(['drift', '--firmware', manifest, '--json', '--api', address]);
        if (stdout.match(/"drifted"/g)?.length !== trays) throw new Error('not every tray was found to have drifted');
      };
      return (await latency(runs, read)) / 1000;
    },
  );
}

export async function inBand(runs) {
  const once = secondsOut(await update(1, { activate: 'with-next', restart: true }));
  const each = secondsOut(await update(1, { activate: 'power-cycle', restart: 'before-next' }));
  const pace = async (slowest) => medianSecondsToStart(await update(100, { restart: true, slowest }));
  return [
    {
      name: 'A recipe of four; its installs and one restart',
      unit: 's',
      value: once,
      baseline: (6 * INSTALL_MS) / 1000,
      atMost: 1.1,
    },
    { name: 'A recipe of four; a restart after each', unit: 's', value: once, baseline: each, atMost: 0.55 },
    {
      name: 'The median of 100 servers, one slow; none slow',
      unit: 's',
      value: await pace(10),
      baseline: await pace(1),
      atMost: 1.1,
    },
    {
      name: 'drift with an installer on 10,000 trays; on 1,000',
      unit: 's',
      value: await driftSeconds(10_000, runs),
      baseline: await driftSeconds(1000, runs),
      atMost: 12,
    },
  ];
}
