import type { Command } from 'commander';
import type { MnmeClient } from '../../client/index.js';
import { isFinal } from '../../core/operation/record.js';
import { ScheduleMultiNodeMaintenanceResponse } from '../../gen/mnme/v1/maintenance.js';
import { exitCodeOf, refused } from '../exit.js';
import { duration, nonEmpty } from '../options.js';
import { planView } from '../views/plan.js';
import { headline } from '../views/status.js';
import { stateOf } from '../views/style.js';
import { apiCommand, print, withApi, type ApiFlags } from './api-command.js';
import { confirm } from './confirm.js';
import { scopeOf } from './names.js';
import { orderCommand } from './operations.js';
import { optionsOf, withOptions } from './request-options.js';
import { rackOption, tokenOption, type RequestFlags } from './request.js';
import { persistently } from './watch.js';

type TakeFlags = ApiFlags & RequestFlags & { for: number; yes?: boolean; wait?: boolean };

export function takeCommand(): Command {
  const command = apiCommand('take', 'empty some nodes for a person to work on, and print its id')
    .argument('[nodes...]', 'ids, host names or Slurm host lists such as gpu-r1-[01-18]')
    .requiredOption('--for <duration>', 'for how long, from when they are safe to touch', duration)
    .requiredOption('--reason <text>', 'why, for everyone who waits for them', nonEmpty)
    .option('-y, --yes', 'do not show the plan and ask')
    .option('--wait', 'exit with 0 once they are safe to touch')
    .addOption(rackOption())
    .addOption(tokenOption());
  return withOptions(command, 'take').action((nodes: string[], flags: TakeFlags) =>
    withApi(flags, (api) => take(api, nodes, flags)),
  );
}

async function take(api: MnmeClient, nodes: string[], flags: TakeFlags): Promise<void> {
  if (nodes.length === 0 && !flags.rack && !flags.where) throw refused('name some nodes, a --rack or a --where');
  const { request, ...parts } = await optionsOf(api, flags);
  const scope = await scopeOf(api, nodes, flags.rack);
  const wanted = { request: { ...request, scope, idempotencyToken: flags.token }, seconds: flags.for, ...parts };
  await confirm(flags.yes, async () => planView(await api.planTake({ take: wanted })));
  const response = await api.takeNodes(wanted);
  const id = response.maintenanceId?.value ?? '';
  print(flags, ScheduleMultiNodeMaintenanceResponse, response, () => id);
  if (flags.wait) await waitUntilSafe(api, id);
  else if (process.stderr.isTTY) console.error(`Not safe to touch yet. "mnme status ${id}" says when it is.`);
}

async function waitUntilSafe(api: MnmeClient, id: string): Promise<void> {
  // A script reads 0 as leave to touch the nodes, so nothing else may end with it.
  process.exitCode = 1;
  let shown = '';
  for await (const status of persistently(() => api.watchMultiNodeMaintenance({ maintenanceId: { value: id } }))) {
    const state = stateOf(status);
    const isSafe = status.results.some(({ phase }) => phase === 'NODE_PHASE_TAKEN');
    const text = headline(status);
    if (text !== shown) console.error((shown = text));
    if (!isSafe && state !== 'Held' && !isFinal(state)) continue;
    process.exitCode = isSafe ? 0 : exitCodeOf(state) || 1;
    return;
  }
}

export function takeOrderCommands(): Command[] {
  return [
    orderCommand<{ for: number }>('extend', "add to a take's time", (api, order, flags) =>
      api.extendTake({ ...order, seconds: flags.for }),
    ).requiredOption('--for <duration>', 'how much longer', duration),
    orderCommand('give-back', "end a take: run the site's checks, and return its nodes", (api, order) =>
      api.giveBackNodes(order),
    ),
  ];
}
