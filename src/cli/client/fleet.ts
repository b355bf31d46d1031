import type { Command } from 'commander';
import { FleetMap } from '../../gen/mnme/v1/maintenance.js';
import { repeated } from '../options.js';
import { fleetView } from '../views/fleet.js';
import { screenOf } from '../views/style.js';
import { apiCommand, print, withApi, type ApiFlags } from './api-command.js';
import { scopeOf } from './names.js';

export function fleetCommand(): Command {
  return apiCommand('fleet', 'draw the site, a row for each rack and a cell for each node')
    .option('--rack <rack>', 'only this rack, or a list such as r[1-4] (repeatable)', repeated)
    .option('--all', 'draw every rack, however many there are')
    .action((flags: ApiFlags & { rack?: string[]; all?: boolean }) =>
      withApi(flags, async (api) => {
        const racks = (await scopeOf(api, [], flags.rack)).racks.map(({ id }) => id);
        const everything = flags.all || racks.length > 0;
        print(flags, FleetMap, await api.getFleetMap({ racks, withNodes: flags.json }), (map) =>
          fleetView(map, screenOf(), everything),
        );
      }),
    );
}
