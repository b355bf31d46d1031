import { Option, type Command } from 'commander';
import type { MnmeClient, RolloutRequest } from '../../client/index.js';
import { isFailedCanary } from '../../core/operation/next-commands.js';
import { STATES } from '../../core/operation/record.js';
import { ROLLOUT_LIMITS } from '../../core/rollout/input.js';
import { clip } from '../../core/text.js';
import { OperationSummary } from '../../gen/mnme/v1/maintenance.js';
import { ListRolloutsResponse, RolloutPlan, RolloutStatus, StartRolloutResponse } from '../../gen/mnme/v1/rollout.js';
import { refused } from '../exit.js';
import { duration, wholeNumber } from '../options.js';
import { rolloutHeadline, rolloutPlanView, rolloutView } from '../views/rollout.js';
import { table, timeOf } from '../views/style.js';
import { apiCommand, pages, print, withApi, type ApiFlags } from './api-command.js';
import { confirm } from './confirm.js';
import { warnOfGaps } from './coverage.js';
import { completeId } from './names.js';
import { wideRequestOf, withRequestOptions, type RequestFlags } from './request.js';
import { versionLines } from './versions.js';
import { followOrHint, watchRollout } from './watch.js';

export interface RolloutFlags extends RequestFlags {
  allRacks?: boolean;
  canary?: number;
  waveSize?: number;
  maxFailures?: number;
  unit?: string;
  soak?: number;
  pauseAfterCanary?: boolean;
}

export function withRolloutOptions(command: Command): Command {
  const most = ROLLOUT_LIMITS.waveSize;
  return command
    .optionsGroup('For a rollout:')
    .option('--all-racks', 'every node of every rack')
    .option('--canary <units>', 'how many must complete before the first wave (default: 1)', wholeNumber(0, most))
    .option('--wave-size <units>', 'how many make a wave (default: 10, or 180 trays)', wholeNumber(1, most))
    .option('--max-failures <units>', 'how many failures to put up with (default: 0)', wholeNumber(0, most))
    .option('--soak <duration>', 'wait this long after the canary and each wave, and stop on a new alert', duration)
    .option('--pause-after-canary', 'wait for "rollout resume" before the first wave')
    .addOption(
      new Option('--unit <unit>', 'tray updates each tray by itself, as it falls idle').choices(['domain', 'tray']),
    )
    .optionsGroup('Options:');
}

export function rolloutCommand(): Command {
  const command = withRequestOptions(apiCommand('rollout', 'update many racks: a canary first, then waves'), 'rollout');
  withRolloutOptions(command)
    .option('-y, --yes', 'do not show the plan and ask')
    .option('--watch', 'follow it until it ends or is held; the exit code tells the outcome')
    .action((nodes: string[], flags: ApiFlags & RolloutFlags & { yes?: boolean; watch?: boolean }) =>
      withApi(flags, async (api) => {
        const wanted = await rolloutOf(api, nodes, flags);
        await confirm(flags.yes, async () => rolloutPlanView(await api.planRollout(wanted)));
        const { rollout, ...options } = wanted;
        const response = await (Object.values(options).some((option) => option !== undefined)
          ? api.startRolloutWithOptions(wanted)
          : api.startRollout(rollout));
        const id = response.rolloutId?.value ?? '';
        if (!flags.watch) print(flags, StartRolloutResponse, response, () => id);
        await followOrHint(id, flags.watch, () => watchRollout(api, id, flags));
      }),
    );
  return command
    .addCommand(listCommand())
    .addCommand(statusCommand())
    .addCommand(
      orderCommand('pause', 'start nothing new, and let running operations finish').option(
        '--give-back',
        'also return the nodes that are only draining',
      ),
    )
    .addCommand(
      orderCommand('resume', 'go on after a pause, or after failures have stopped it').option(
        '--past-failed-canary',
        'although its canary has failed, so that the next unit gets the same image',
      ),
    )
    .addCommand(orderCommand('abort', 'start nothing new, abort its open operations, and end'));
}

export async function showRolloutPlan(api: MnmeClient, nodes: string[], flags: ApiFlags & RolloutFlags): Promise<void> {
  const wanted = await rolloutOf(api, nodes, flags);
  const plan = await api.planRollout(wanted);
  const versions = flags.json ? [] : await versionLines(api, wanted.rollout?.request ?? {}, wanted.options);
  print(flags, RolloutPlan, plan, () => [...versions, rolloutPlanView(plan)].join('\n'));
}

async function rolloutOf(api: MnmeClient, nodes: string[], flags: RolloutFlags): Promise<RolloutRequest> {
  const { allRacks = false, canary, waveSize, maxFailures, rack = [], soak, pauseAfterCanary } = flags;
  const isNamed = nodes.length + rack.length > 0 || flags.changedBy !== undefined;
  if (allRacks ? isNamed : !isNamed && !flags.where)
    throw refused('either name some nodes, a --rack or a --where, or give --all-racks');
  const { request, drain, options, kinds } = await wideRequestOf(api, nodes, { ...flags, rack });
  return {
    rollout: { request, allRacks, canary, waveSize, maxFailures },
    drain,
    unit: flags.unit,
    options,
    soakSeconds: soak,
    pauseAfterCanary,
    kinds: kinds?.join(),
  };
}

/** `rollout` takes its own options wherever they stand, also those that were meant for a subcommand. */
function flagsOf<Flags>(command: Command): ApiFlags & Flags {
  const { parent } = command;
  const given = parent?.options.filter((option) => parent.getOptionValueSource(option.attributeName()) === 'cli');
  const stray = given?.find(({ long }) => !command.options.some((own) => own.long === long));
  if (stray) throw refused(`"rollout ${command.name()}" does not take ${stray.long}`);
  return command.optsWithGlobals();
}

function listCommand(): Command {
  const command = apiCommand('list', 'list rollouts, open ones first')
    .addOption(new Option('--state <state>', 'only those in this state').choices(STATES))
    .option('--limit <count>', 'at most this many', wholeNumber(1, 1_000_000), 50);
  return command.action(() => {
    const { state, limit, ...flags } = flagsOf<{ state?: string; limit: number }>(command);
    return withApi(flags, async (api) => {
      const found: OperationSummary[] = [];
      for await (const page of pages((pageToken) => api.listRollouts({ state, pageSize: limit, pageToken }))) {
        if (found.length === 0) warnOfGaps(page.coverage);
        if (found.push(...page.rollouts) >= limit) break;
      }
      const rollouts = found.slice(0, limit);
      const rows = rollouts.map((one) => [
        one.id?.value,
        one.state,
        timeOf(one.createTime),
        one.requester,
        one.summary,
        clip(one.reason, 60),
      ]);
      print(flags, ListRolloutsResponse, ListRolloutsResponse.create({ rollouts }), () =>
        table(['ID', 'STATE', 'CREATED', 'BY', 'WHAT', 'REASON'], rows),
      );
    });
  });
}

function statusCommand(): Command {
  const command = apiCommand('status', 'show a rollout, unit by unit').argument('<id>', 'the rollout');
  return command.action((id: string) => {
    const flags = flagsOf<object>(command);
    return withApi(flags, async (api) =>
      print(
        flags,
        RolloutStatus,
        await api.getRollout({ rolloutId: { value: await completeId(api, id) } }),
        rolloutView,
      ),
    );
  });
}

function orderCommand(action: 'pause' | 'resume' | 'abort', description: string): Command {
  const command = apiCommand(action, description)
    .argument('<id>', 'the rollout')
    .option('--reason <text>', 'why, for the audit');
  return command.action((id: string) => {
    const { reason, giveBack, pastFailedCanary, ...flags } = flagsOf<{
      reason?: string;
      giveBack?: boolean;
      pastFailedCanary?: boolean;
    }>(command);
    return withApi(flags, async (api) => {
      const order = { rolloutId: { value: await completeId(api, id) }, reason, giveBack };
      if (action === 'resume' && !pastFailedCanary)
        refuseFailedCanary(await api.getRollout({ rolloutId: order.rolloutId }));
      print(flags, RolloutStatus, await api[`${action}Rollout`](order), rolloutHeadline);
    });
  });
}

/** Until some unit has proved the image, a resume makes the next unit the canary. */
function refuseFailedCanary({ units, paused }: RolloutStatus): void {
  const failed = units.find((unit) => isFailedCanary(unit) && unit.operationId && unit.touched);
  if (!paused || !failed || units.some(({ state, operationId }) => state === 'Completed' && operationId)) return;
  const ways = 'mend it or go back, as "mnme rollout status" says, or add --past-failed-canary';
  throw refused(
    `its canary ${failed.label} is still ${failed.state}, and the next unit would get the same image; ${ways}`,
    'FAILED_PRECONDITION',
  );
}
