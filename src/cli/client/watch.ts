import type { Command } from 'commander';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MnmeClient } from '../../client/index.js';
import { MultiNodeMaintenanceStatus } from '../../gen/mnme/v1/maintenance.js';
import { exitCodeOf } from '../exit.js';
import { statusView } from '../views/status.js';
import { reasonOf, stateOf, timeOf } from '../views/style.js';
import { apiCommand, isPassing, withApi, type ApiFlags } from './api-command.js';

export function watchCommand(): Command {
  return apiCommand('watch', 'follow an operation until it ends or is held; the exit code tells the outcome')
    .argument('<id>', 'the operation')
    .action((id: string, flags: ApiFlags) => withApi(flags, (api) => watchOperation(api, id, flags)));
}

export async function watchOperation(api: MnmeClient, id: string, { json }: ApiFlags): Promise<void> {
  let last: MultiNodeMaintenanceStatus | undefined;
  for await (const status of persistently(() => api.watchMultiNodeMaintenance({ maintenanceId: { value: id } }))) {
    if (json) console.log(JSON.stringify(MultiNodeMaintenanceStatus.toJSON(status)));
    else if (!last || reasonOf(last) !== reasonOf(status))
      console.log(`${timeOf(status.updateTime)}  ${stateOf(status)}: ${reasonOf(status)}`);
    last = status;
    if (stateOf(status) === 'Held') break;
  }
  if (last && !json) console.log(`\n${statusView(last)}`);
  process.exitCode = exitCodeOf(last && stateOf(last));
}

const RECONNECT_FOR_MS = 120_000;

/** A watch of hours outlives a restart of the API. One that never connected fails at once. */
export async function* persistently<T>(open: () => AsyncIterable<T>): AsyncGenerator<T> {
  for (let giveUpAt: number | undefined = 0; ; await sleep(1000)) {
    try {
      for await (const message of open()) {
        giveUpAt = undefined;
        yield message;
      }
      return;
    } catch (error) {
      giveUpAt ??= Date.now() + RECONNECT_FOR_MS;
      if (!isPassing(error) || Date.now() > giveUpAt) throw error;
    }
  }
}
