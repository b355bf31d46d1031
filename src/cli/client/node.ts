import type { Command } from 'commander';
import colors from 'picocolors';
import { LIMITS } from '../../core/limits.js';
import { shortenIds, printable } from '../../core/text.js';
import { NodeHistory } from '../../gen/mnme/v1/maintenance.js';
import { wholeNumber } from '../options.js';
import { paintState, timeOf } from '../views/style.js';
import { apiCommand, withApi, print, type ApiFlags } from './api-command.js';

export function nodeCommand(): Command {
  return apiCommand(
    'node',
    "print a node's history: when it left and returned, its faults, who stepped in, and its versions",
  )
    .argument('<name>', 'its id or host name')
    .option('--limit <count>', 'at most this many operations', wholeNumber(1, LIMITS.pageSize), 20)
    .action((nodeId: string, flags: ApiFlags & { limit: number }) =>
      withApi(flags, async (api) =>
        print(flags, NodeHistory, await api.getNodeHistory({ nodeId, limit: flags.limit }), historyView),
      ),
    );
}

function historyView({ visits, hasMore }: NodeHistory): string {
  const parts = visits.map(({ maintenanceId, state, summary, moments }) =>
    [
      `${paintState(state, state)}  ${maintenanceId?.value}  ${shortenIds(printable(summary))}`,
      ...moments.map(
        ({ time, kind, text }) =>
          `  ${timeOf(time)}  ${(kind === 'fault' ? colors.red : String)(shortenIds(printable(text)))}`,
      ),
    ].join('\n'),
  );
  return (
    [...parts, ...(hasMore ? ['There is more; raise --limit.'] : [])].join('\n\n') ||
    'No operation in the record has had this node.'
  );
}
