// The baseline keeps the site at the factory's version or later, while trays are swapped for older ones.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FACTORY_VERSION, type SimNode } from '../../src/sim/fleet.js';
import { manifestFor } from '../../src/sim/site.js';
import type { Request } from './requests.js';
import { insist, type Rig } from './rig.js';
import type { Servers } from './servers.js';

const OLD = '0.9.0';

/** What its rollouts ask for. */
export const BASELINE: Request = {
  token: FACTORY_VERSION,
  targets: [],
  activities: ['firmware'],
  options: {},
  rollout: {},
};

export function baselineSettings(dir: string, servers?: Servers) {
  writeFileSync(join(dir, 'baseline.json'), (servers?.manifestFor ?? manifestFor)(FACTORY_VERSION));
  return { manifests: { firmware: 'baseline.json' }, baseline: { every: '1m', repair: true } };
}

export async function swapTray({ temporal, swaps, servers }: Rig, tray: SimNode) {
  if (tray.kind !== 'compute' || servers?.firmwareOf(tray.id)) return;
  tray.flashed = { BMC: OLD, HMC: OLD, BIOS: OLD };
  swaps.push({ node: tray.id, at: Date.now() });
  await insist(() => temporal.schedule.getHandle('baseline').trigger());
}

/** It may flash only a node that has run no later version since it was swapped. */
export function* judgeBaseline({ sim, swaps, versionsSeen, count }: Rig) {
  for (const { node, at } of sim.mutations().filter(({ version }) => version === BASELINE.token)) {
    count('flash by the baseline');
    const swappedAt = swaps.findLast((swap) => swap.node === node && swap.at < at)?.at ?? 0;
    const later = sim
      .mutations(node)
      .filter((flash) => flash.version !== BASELINE.token && swappedAt < flash.at && flash.at < at)
      .find(({ version }) => versionsSeen.has(`${node} firmware ${version}`));
    if (later) yield { rule: 'baseline', message: `the baseline took ${node} back from ${later.version}` };
  }
}
