// From the command line to a request: which nodes, and what to do to them.
import { Option, type Command } from 'commander';
import type { MnmeClient, WorkRequest } from '../../client/index.js';
import { readManifest } from '../../config/read-manifest.js';
import { LIMITS } from '../../core/limits.js';
import { ACTIVITIES, type Activity } from '../../core/request/activities.js';
import type { MaintenanceActivityConfig, DeepPartial } from '../../gen/nico/forge.js';
import { orRefused, refused } from '../exit.js';
import { nonEmpty, repeated } from '../options.js';
import { findChangedScope, type ChangedScope } from './changed-by.js';
import { scopeOf } from './names.js';
import { optionsOf, withOptions, type WireOptions } from './request-options.js';

/** Its options' flags come with it, and are read by `optionsOf`. */
export interface RequestFlags {
  rack?: string[];
  changedBy?: string;
  where?: Record<string, string>;
  firmware?: string;
  component?: string[];
  forceUpdate?: boolean;
  nvos?: string;
  power?: boolean;
  hard?: boolean;
  coldReboot?: boolean;
  nmx?: boolean;
  allActivities?: boolean;
  accessTokenEnv?: string;
  token?: string;
}

type Wanted = Omit<WireOptions, 'request'> & { request: WorkRequest };

export const rackOption = (): Option =>
  new Option('--rack <rack>', 'every node of a rack, or of a list such as r[1-4] (repeatable)').argParser(repeated);

export const tokenOption = (): Option =>
  new Option('--token <text>', 'makes the command safe to repeat: the same token gives the same id').argParser(
    nonEmpty,
  );

export function withRequestOptions(command: Command, subject: 'operation' | 'rollout'): Command {
  command
    .argument('[nodes...]', 'ids, host names or Slurm host lists such as gpu-r1-[01-18]')
    .optionsGroup('What to do:')
    .addOption(rackOption())
    .option('--changed-by <id>', 'the nodes that an operation or rollout changed, or may have', nonEmpty)
    .option(
      '--firmware <manifest>',
      'install the firmware and drivers of this file, or "default" for the site\'s',
      nonEmpty,
    )
    .option('--component <name>', 'flash only this component, such as BMC (repeatable)', repeated)
    .option('--force-update', 'flash even the same or an older version')
    .option('--nvos <manifest>', 'install NVOS on switches from this file, or "default" for the site\'s', nonEmpty)
    .option('--power', 'restart compute trays')
    .option('--hard', 'with --power, cut the power where a shutdown does not end')
    .option('--cold-reboot', 'switch whole racks off and on at their shelves')
    .option('--nmx', 'configure the NVLink fabric')
    .option('--all-activities', "firmware, NVOS, power and NMX, with the site's default manifests")
    .option(
      '--access-token-env <variable>',
      'the environment variable with the token that downloads the images',
      nonEmpty,
    )
    .addOption(tokenOption());
  return withOptions(command, subject).optionsGroup('Options:');
}

export async function requestOf(api: MnmeClient, nodes: string[], flags: RequestFlags): Promise<Wanted> {
  const { kinds, ...wanted } = await wideRequestOf(api, nodes, flags);
  if (kinds) throw refused(`--changed-by: one operation takes ${LIMITS.nodes} nodes; use a rollout`);
  return wanted;
}

/** For a rollout, whose scope may be too wide to name node by node. */
export async function wideRequestOf(
  api: MnmeClient,
  nodes: string[],
  flags: RequestFlags,
): Promise<Wanted & Pick<ChangedScope, 'kinds'>> {
  const activities = activitiesOf(flags);
  const { rack, changedBy } = flags;
  if (nodes.length === 0 && !rack && !flags.where && !changedBy)
    throw refused('name some nodes, a --rack or a --where');
  // It could be read as both or as either, and one of those flashes more than was meant.
  if (changedBy && (nodes.length > 0 || rack?.length))
    throw refused('--changed-by names the nodes by itself; narrow it with --where or --exclude');
  const { scope, kinds }: ChangedScope = changedBy
    ? await findChangedScope(api, changedBy)
    : { scope: await scopeOf(api, nodes, rack) };
  const { request, ...parts } = await optionsOf(api, flags);
  const work = { scope, activities: activities.length > 0 ? activities : ('all' as const) };
  return { request: { ...request, ...work, idempotencyToken: flags.token }, ...parts, kinds };
}

function activitiesOf(flags: RequestFlags): DeepPartial<MaintenanceActivityConfig>[] {
  const { firmware, nvos, component: components, forceUpdate, accessTokenEnv } = flags;
  const accessToken = accessTokenEnv && process.env[accessTokenEnv];
  if (accessTokenEnv && !accessToken)
    throw refused('--access-token-env: it must name an environment variable that is set');
  if ((components || forceUpdate) && !firmware) throw refused('--component and --force-update need --firmware');
  if (flags.hard && !flags.power) throw refused('--hard needs --power');
  if (accessToken && !firmware && !nvos) throw refused('--access-token-env needs --firmware or --nvos');

  const manifest = (file: string): string => (file === 'default' ? '' : orRefused(() => readManifest(file)));
  const named: Record<Activity, DeepPartial<MaintenanceActivityConfig>['activity'] | false> = {
    firmware: firmware !== undefined && {
      $case: 'firmwareUpgrade',
      value: { firmwareVersion: manifest(firmware), components, forceUpdate, accessToken },
    },
    nvos: nvos !== undefined && { $case: 'nvosUpdate', value: { configJson: manifest(nvos), accessToken } },
    power: flags.power && { $case: 'powerSequence', value: { hard: flags.hard } },
    'cold-reboot': flags.coldReboot && { $case: 'coldReboot', value: {} },
    nmx: flags.nmx && { $case: 'configureNmxCluster', value: {} },
  };
  const activities = Object.values(named).flatMap((activity) => (activity ? [{ activity }] : []));
  // To the API, none means all. Nobody should get that by forgetting a flag.
  if (activities.length > 0 === Boolean(flags.allActivities)) {
    const all = ACTIVITIES.map((activity) => `--${activity}`).join(', ');
    throw refused(`say what to do: any of ${all}, or else --all-activities`);
  }
  return activities;
}
