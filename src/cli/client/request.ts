// From the command line to a request: which nodes, and what to do to them.
import { Option, type Command } from 'commander';
import type {
  DeepPartial,
  DrainOptions,
  MaintenanceScope,
  MnmeClient,
  Node,
  RequestOptions,
  WorkRequest,
} from '../../client/index.js';
import { readManifest } from '../../config/read-manifest.js';
import { LIMITS } from '../../core/limits.js';
import { ACTIVITIES, type Activity } from '../../core/request/activities.js';
import { DRAIN_MODES } from '../../core/request/request.js';
import type { MaintenanceActivityConfig } from '../../gen/nico/forge.js';
import { orRefused, refused } from '../exit.js';
import { duration, nonEmpty, repeated, time, whereOption } from '../options.js';
import { findChangedScope, type ChangedScope } from './changed-by.js';
import { completeId, findNodes, findRacks } from './names.js';

interface WorkFlags {
  rack?: string[];
  changedBy?: string;
  firmware?: string;
  component?: string[];
  forceUpdate?: boolean;
  nvos?: string;
  power?: boolean;
  nmx?: boolean;
  allActivities?: boolean;
  accessTokenEnv?: string;
  reason?: string;
  token?: string;
  ignoreAlert?: string[];
  priority?: string;
  ignoreWindows?: boolean;
  where?: Record<string, string>;
  exclude?: string[];
  drain?: string;
  finishBy?: Date;
  grace?: number;
  onGraceExpiry?: string;
}

export interface RequestFlags extends WorkFlags {
  alsoSafeguard?: string[];
  start?: Date;
  expire?: Date;
  dangerSkipSafeguarding?: boolean;
  dangerSkipConflictExclusion?: boolean;
  repairs?: string[];
  releaseOnFailure?: boolean;
}

export function withWorkOptions(command: Command): Command {
  return command
    .argument('[nodes...]', 'ids, host names or Slurm host lists such as gpu-r1-[01-18]')
    .optionsGroup('What to do:')
    .option('--rack <rack>', 'every node of a rack, or of a list such as r[1-4] (repeatable)', repeated)
    .option('--changed-by <id>', 'the nodes that an operation or rollout changed, or may have', nonEmpty)
    .addOption(whereOption())
    .option('--exclude <nodes>', 'do not update these (repeatable)', repeated)
    .option('--firmware <manifest>', 'flash firmware from this file, or "default" for the site\'s', nonEmpty)
    .option('--component <name>', 'flash only this component, such as BMC (repeatable)', repeated)
    .option('--force-update', 'flash even the same or an older version')
    .option('--nvos <manifest>', 'install NVOS on switches from this file, or "default" for the site\'s', nonEmpty)
    .option('--power', 'restart compute trays')
    .option('--nmx', 'configure the NVLink fabric')
    .option('--all-activities', "all four, with the site's default manifests")
    .option(
      '--access-token-env <variable>',
      'the environment variable with the token that downloads the images',
      nonEmpty,
    )
    .option('--reason <text>', 'why, for the audit')
    .option('--token <text>', 'makes the command safe to repeat: the same token gives the same id', nonEmpty)
    .option('--start <time>', 'not before this time, or this long from now', time(1))
    .option(
      '--expire <time>',
      'give up on what has not begun to drain by then; to bound the flash, use windows',
      time(1),
    )
    .addOption(
      new Option('--priority <priority>', 'urgent work goes ahead, and displaces drains').choices([
        'urgent',
        'normal',
        'low',
      ]),
    )
    .optionsGroup('How to drain (default: as the site file says):')
    .addOption(
      new Option('--drain <when>', 'now, or patient to wait in service for a cheap moment').choices(DRAIN_MODES),
    )
    .option('--finish-by <time>', 'be patient, but pay what it takes to end by then', time(1))
    .option('--grace <duration>', 'how long users may stay', duration)
    .addOption(new Option('--on-grace-expiry <action>', 'what then; evict is a bypass').choices(['fail', 'evict']))
    .optionsGroup('Bypasses, which need the bypass role:')
    .option(
      '--ignore-alert <classification>',
      'start despite alerts of only such classifications (repeatable)',
      repeated,
    )
    .option('--ignore-windows', "begin outside the site's windows, and in a freeze")
    .option('--danger-skip-safeguarding', 'work on nodes that may be in use')
    .option('--release-on-failure', 'put nodes back even if their update fails');
}

export function withRequestOptions(command: Command): Command {
  return withWorkOptions(command)
    .option('--danger-skip-conflict-exclusion', 'start although other work holds the nodes; needs --reason')
    .option('--repairs <id>', "take over a held operation's nodes (repeatable)", repeated)
    .optionsGroup('What to do:')
    .option('--also-safeguard <nodes>', 'take these out of service too, without updating them (repeatable)', repeated)
    .optionsGroup('Options:');
}

export async function requestOf(api: MnmeClient, nodes: string[], flags: RequestFlags): Promise<WorkRequest> {
  const { request, kinds } = await wideRequestOf(api, nodes, flags);
  if (kinds) throw refused(`--changed-by: one operation takes ${LIMITS.nodes} nodes; use a rollout`);
  return request;
}

/** For a rollout, whose scope may be too wide to name node by node. */
export async function wideRequestOf(
  api: MnmeClient,
  nodes: string[],
  flags: RequestFlags,
): Promise<{ request: WorkRequest } & Pick<ChangedScope, 'kinds'>> {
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
  const request: WorkRequest = {
    scope,
    activities: activities.length > 0 ? activities : 'all',
    extraSafeguardNodes: await scopeOf(api, flags.alsoSafeguard ?? []),
    dangerSkipSafeguarding: flags.dangerSkipSafeguarding,
    ignoredHealthAlertClassifications: flags.ignoreAlert,
    idempotencyToken: flags.token,
    dangerSkipConflictExclusion: flags.dangerSkipConflictExclusion,
    reason: flags.reason,
    repairs: await Promise.all((flags.repairs ?? []).map(async (id) => ({ value: await completeId(api, id) }))),
    releaseOnFailure: flags.releaseOnFailure,
    startTime: flags.start,
    expireTime: flags.expire,
  };
  return { request, kinds };
}

/** Nothing if the site's way will do. */
export function drainOf({ drain, finishBy, grace, onGraceExpiry }: WorkFlags): DeepPartial<DrainOptions> | undefined {
  const isOwn = (drain ?? finishBy ?? grace ?? onGraceExpiry) !== undefined;
  return isOwn ? { mode: drain, finishBy, graceSeconds: grace, onGraceExpiry } : undefined;
}

/** Nothing if it has none, as with `drainOf`. */
export async function optionsOf(
  api: MnmeClient,
  { priority, ignoreWindows, where, exclude }: WorkFlags,
): Promise<DeepPartial<RequestOptions> | undefined> {
  if ((priority ?? ignoreWindows ?? where ?? exclude) === undefined) return undefined;
  return { priority, ignoreWindows, where, excludeNodeIds: (await findNodes(api, exclude ?? [])).map(({ id }) => id) };
}

function activitiesOf(flags: WorkFlags): DeepPartial<MaintenanceActivityConfig>[] {
  const { firmware, nvos, component: components, forceUpdate, accessTokenEnv } = flags;
  const accessToken = accessTokenEnv && process.env[accessTokenEnv];
  if (accessTokenEnv && !accessToken)
    throw refused('--access-token-env: it must name an environment variable that is set');
  if ((components || forceUpdate) && !firmware) throw refused('--component and --force-update need --firmware');
  if (accessToken && !firmware && !nvos) throw refused('--access-token-env needs --firmware or --nvos');

  const manifest = (file: string): string => (file === 'default' ? '' : orRefused(() => readManifest(file)));
  const named: Record<Activity, DeepPartial<MaintenanceActivityConfig>['activity'] | false> = {
    firmware: firmware !== undefined && {
      $case: 'firmwareUpgrade',
      value: { firmwareVersion: manifest(firmware), components, forceUpdate, accessToken },
    },
    nvos: nvos !== undefined && { $case: 'nvosUpdate', value: { configJson: manifest(nvos), accessToken } },
    power: flags.power && { $case: 'powerSequence', value: {} },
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

export async function scopeOf(
  api: MnmeClient,
  names: readonly string[],
  racks: readonly string[] = [],
): Promise<MaintenanceScope> {
  const nodes = await findNodes(api, names);
  const ids = (kind: Node['kind']): string[] => nodes.filter((node) => node.kind === kind).map(({ id }) => id);
  return {
    machineIds: ids('NODE_KIND_COMPUTE'),
    switchIds: ids('NODE_KIND_SWITCH'),
    powerShelfIds: ids('NODE_KIND_POWER_SHELF'),
    racks: (await findRacks(api, racks)).map((id) => ({ id })),
  };
}
