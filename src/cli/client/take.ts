import { Command } from 'commander';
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
import { completeId } from './names.js';
import { orderCommand } from './operations.js';
import { drainOf, optionsOf, scopeOf, withRequestOptions, type RequestFlags } from './request.js';
import { persistently } from './watch.js';

/** The flags of `schedule` that mean the same for a take. */
const SHARED_FLAGS =
  /^--(rack|where|exclude|also-safeguard|token|start|expire|priority|drain|finish-by|grace|on-grace-expiry|ignore-windows|repairs)$/;

type TakeFlags = ApiFlags & RequestFlags & { for: number; yes?: boolean; wait?: boolean };

export function takeCommand(): Command {
  const command = apiCommand('take', 'empty some nodes for a person to work on, and print its id')
    .argument('[nodes...]', 'ids, host names or Slurm host lists such as gpu-r1-[01-18]')
    .requiredOption('--for <duration>', 'for how long, from when they are safe to touch', duration)
    .requiredOption('--reason <text>', 'why, for everyone who waits for them', nonEmpty)
    .option('-y, --yes', 'do not show the plan and ask')
    .option('--wait', 'exit with 0 once they are safe to touch');
  for (const option of withRequestOptions(new Command()).options)
    if (SHARED_FLAGS.test(option.long ?? '')) command.addOption(option);
  return command.action((nodes: string[], flags: TakeFlags) => withApi(flags, (api) => take(api, nodes, flags)));
}

async function take(api: MnmeClient, nodes: string[], flags: TakeFlags): Promise<void> {
  if (nodes.length === 0 && !flags.rack && !flags.where) throw refused('name some nodes, a --rack or a --where');
  const request = {
    scope: await scopeOf(api, nodes, flags.rack),
    extraSafeguardNodes: await scopeOf(api, flags.alsoSafeguard ?? []),
    reason: flags.reason,
    idempotencyToken: flags.token,
    startTime: flags.start,
    expireTime: flags.expire,
    repairs: await Promise.all((flags.repairs ?? []).map(async (id) => ({ value: await completeId(api, id) }))),
  };
  const wanted = { request, seconds: flags.for, drain: drainOf(flags), options: await optionsOf(api, flags) };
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
