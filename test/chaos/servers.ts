// With --bmcs, half of each rack's trays are updated through their own BMCs, so that most operations have both updaters.
import { join } from 'node:path';
import { manifestFor, type SimulatedSite } from '../../src/sim/site.js';
import type { SimBmc } from '../../src/sim/redfish/bmc.js';
import { packageIn, redfishSite } from '../redfish/support.js';
import type { Dice } from './dice.js';

const SHAPES = ['ami', 'nvidia', 'supermicro'];

export async function startServers(dir: string, sim: SimulatedSite) {
  const bmcs = new Map<string, SimBmc>();
  const shapeOf = (tray) => sim.rack(tray.rack).trays.indexOf(tray) < 2 && SHAPES[tray.serial % SHAPES.length];
  const settings = await redfishSite({ dir, sim }, bmcs, shapeOf, { pollInterval: '400ms' });
  const losses: ('call' | 'reply')[] = [];
  for (const bmc of bmcs.values()) {
    bmc.intercept = (_, act) => {
      const loss = losses.shift();
      const answer = loss === 'call' ? undefined : act();
      return loss ? undefined : answer;
    };
  }

  return {
    settings,
    /** For both updaters. */
    manifestFor(version: string) {
      const packages = [
        packageIn(join(dir, 'images'), { BMC: version }, 'bmc-reset'),
        packageIn(join(dir, 'images'), { BIOS: version }, 'power-cycle'),
      ];
      return JSON.stringify({ ...JSON.parse(manifestFor(version)), name: version, packages });
    },
    /** As the site's `firmwareOf`. Nothing for a node of RMS. */
    firmwareOf: (id: string) =>
      bmcs.has(id) && [...new Set(['BMC', 'BIOS'].map((part) => bmcs.get(id).versionOf(part)))].join(),
    loseNext: (dice: Dice) => void losses.push(dice.pick(['call', 'reply', 'reply'])),
    forgetTasks: () => bmcs.forEach(({ updates }) => updates.forgetTasks()),
  };
}

export type Servers = Awaited<ReturnType<typeof startServers>>;
