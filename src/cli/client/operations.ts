import { Option, type Command } from 'commander';
import type { MnmeClient } from '../../client/index.js';
import { STATES } from '../../core/operation/record.js';
import { clip } from '../../core/text.js';
import {
  FindMultiNodeMaintenanceOperationIdsResponse,
  MultiNodeMaintenanceStatus,
  OperationSummary,
} from '../../gen/mnme/v1/maintenance.js';
import { RolloutStatus } from '../../gen/mnme/v1/rollout.js';
import { refused } from '../exit.js';
import { repeated, wholeNumber } from '../options.js';
import { rolloutView } from '../views/rollout.js';
import { headline, statusView } from '../views/status.js';
import { table, timeOf, describeEnd } from '../views/style.js';
import { apiCommand, pages, print, withApi, type ApiFlags } from './api-command.js';
import { warnOfGaps } from './coverage.js';
import { completeId, findNodes } from './names.js';
import { findSubject } from './subject.js';

export function listCommand(): Command {
  return apiCommand('list', 'list operations and rollouts, open ones first')
    .addOption(new Option('--state <state>', 'only those in this state').choices(STATES))
    .option('--node <node>', 'only those that impact this node')
    .option('--bypassed', 'only those that used a bypass or a forced release')
    .option('--limit <count>', 'at most this many', wholeNumber(1, 1_000_000), 50)
    .action((flags: ApiFlags & { state?: string; node?: string; bypassed?: boolean; limit: number }) =>
      withApi(flags, async (api) => {
        const nodes = flags.node === undefined ? [] : await findNodes(api, [flags.node]);
        if (nodes.length > 1) throw refused('--node: name one node');
        const filter = {
          state: flags.state,
          nodeId: nodes[0]?.id,
          hasOverride: flags.bypassed,
          withRollouts: true,
          pageSize: flags.limit,
        };
        const found = new Map<string | undefined, OperationSummary>();
        for await (const page of pages((pageToken) =>
          api.findMultiNodeMaintenanceOperationIds({ ...filter, pageToken }),
        )) {
          if (found.size === 0) warnOfGaps(page.coverage);
          for (const summary of page.summaries)
            if (!found.has(summary.id?.value)) found.set(summary.id?.value, summary);
          if (found.size >= flags.limit) break;
        }
        const summaries = [...found.values()].slice(0, flags.limit);
        const rows = summaries.map((op) => [
          op.id?.value,
          op.state,
          timeOf(op.createTime),
          op.requester,
          [op.summary, describeEnd(op)].filter(Boolean).join(', '),
          op.overrides.join(', '),
          clip(op.reason, 60),
        ]);
        print(flags, { toJSON: listToJson }, summaries, () =>
          table(['ID', 'STATE', 'CREATED', 'BY', 'WHAT', 'BYPASSES', 'REASON'], rows),
        );
      }),
    );
}

/** Rollouts go apart, since a script may give an operation's order to each id. */
function listToJson(all: OperationSummary[]): object {
  const [summaries, rollouts] = [all.filter((one) => !one.isRollout), all.filter((one) => one.isRollout)];
  const list = FindMultiNodeMaintenanceOperationIdsResponse.create({
    summaries,
    maintenanceOperationIds: summaries.flatMap(({ id }) => id ?? []),
  });
  return {
    ...(FindMultiNodeMaintenanceOperationIdsResponse.toJSON(list) as object),
    ...(rollouts.length > 0 && { rollouts: rollouts.map((rollout) => OperationSummary.toJSON(rollout)) }),
  };
}

export function statusCommand(): Command {
  return apiCommand('status', 'show an operation node by node, or a rollout unit by unit')
    .argument('<id>', 'the operation or rollout')
    .action((id: string, flags: ApiFlags) =>
      withApi(flags, async (api) => {
        const subject = await findSubject(api, id);
        if ('units' in subject) print(flags, RolloutStatus, subject, rolloutView);
        else print(flags, MultiNodeMaintenanceStatus, subject, statusView);
      }),
    );
}

type Order = { maintenanceId: { value: string }; reason?: string };

export function orderCommand<Flags>(
  name: string,
  description: string,
  send: (api: MnmeClient, order: Order, flags: Flags) => Promise<MultiNodeMaintenanceStatus>,
): Command {
  return apiCommand(name, description)
    .argument('<id>', 'the operation')
    .addOption(new Option('--reason <text>', 'why, for the audit').makeOptionMandatory(name === 'force-release'))
    .action((id: string, flags: ApiFlags & Flags & { reason?: string }) =>
      withApi(flags, async (api) => {
        print(
          flags,
          MultiNodeMaintenanceStatus,
          await send(api, { maintenanceId: { value: await completeId(api, id) }, reason: flags.reason }, flags),
          headline,
        );
      }),
    );
}

export function orderCommands(): Command[] {
  return [
    orderCommand('cancel', 'end an operation that has not started', (api, order) =>
      api.cancelMultiNodeMaintenance(order),
    ),
    orderCommand('abort', 'start nothing new, see running jobs to their end, and release what is safe', (api, order) =>
      api.abortMultiNodeMaintenance(order),
    ),
    orderCommand('retry', "run a held operation's failed nodes again", (api, order) =>
      api.retryMultiNodeMaintenance(order),
    ),
    orderCommand<{ node?: string[]; evenIfRunning?: boolean }>(
      'force-release',
      'free held nodes as they are',
      async (api, order, { node = [], evenIfRunning }) => {
        const nodeIds = (await findNodes(api, node)).map(({ id }) => id);
        return api.forceReleaseMultiNodeMaintenance({ ...order, nodeIds, evenIfRunning });
      },
    )
      .option('--node <nodes>', 'only these held nodes (repeatable)', repeated)
      .option('--even-if-running', 'although an RMS job is running, or may be'),
  ];
}
