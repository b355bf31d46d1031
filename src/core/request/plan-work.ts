import type { InstallerOutline } from '../in-band/manifest.js';
import { Refusal } from '../refusal.js';
import { fabricOf } from '../site/impact.js';
import type { SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import { clip, someOf } from '../text.js';
import { TRAITS, type Activity, type ImageActivity } from './activities.js';
import { planFirmware, planNvos, type Target } from './plan-image.js';
import { namesIn, type ActivityRequest, type Scope } from './request.js';
import { activitiesOf, appliesTo, describeWork, type Work } from './work.js';

export interface WorkDefaults {
  manifest: (activity: ImageActivity) => string | undefined;
  hasFabricTopology: boolean;
  /** The site's rms.channel. */
  channel?: string;
  installers?: readonly InstallerOutline[];
  withoutRms?: boolean;
  /** The site has no updater at all. */
  meshOnly?: boolean;
  seal: (accessToken: string) => string;
}

/** What a request with no activities means. Programs rely on it, so a new activity does not join. */
const EVERYTHING: readonly ActivityRequest[] = [
  { kind: 'firmware', manifest: '', components: [], force: false },
  { kind: 'nvos', manifest: '' },
  { kind: 'power' },
  { kind: 'nmx' },
];

const fieldOf = (activity: Activity): string => `activities.${TRAITS[activity].field}`;

/**
 * No activities means all four, and those that cannot run are skipped. One asked for by name is refused instead. So it
 * is with nodes: one of a rack may go without work, and one that `scope` names may not.
 */
export function planWork(
  asked: readonly ActivityRequest[],
  targets: readonly Target[],
  defaults: WorkDefaults,
  scope?: Scope,
): Work {
  if (defaults.meshOnly) {
    throw new Refusal(
      'FAILED_PRECONDITION',
      'this site only supervises a mesh; for maintenance, its site file needs inventory, and rms or redfish',
    );
  }
  const work: Work = { skipped: [] };
  for (const activity of asked.length > 0 ? asked : EVERYTHING) {
    const part = prepare(activity, targets, defaults);
    const applies = typeof part !== 'string' && targets.some(({ kind }) => appliesTo(part, activity.kind, kind));
    const reason = typeof part === 'string' ? part : 'applies to no node in scope';
    if (applies) Object.assign(work, part);
    else if (asked.length > 0) throw new Refusal('INVALID_ARGUMENT', `${fieldOf(activity.kind)}: ${reason}`);
    else work.skipped.push({ activity: activity.kind, reason });
  }
  if (activitiesOf(work).length === 0) {
    const reasons = work.skipped.map(({ activity, reason }) => `${activity}: ${reason}`);
    throw new Refusal('INVALID_ARGUMENT', `activities: there is nothing to do (${reasons.join('; ')})`);
  }
  if (scope) refuseIdleTargets(work, targets, scope);
  return work;
}

function refuseIdleTargets(work: Work, targets: readonly Target[], scope: Scope): void {
  const named = new Set(namesIn({ ...scope, racks: [] }));
  const idle = targets.filter(
    ({ id, kind }) => named.has(id) && !activitiesOf(work).some((activity) => appliesTo(work, activity, kind)),
  );
  if (idle.length === 0) return;
  const names = someOf(idle.map(({ id, kind }) => `${id} (${kind})`));
  throw new Refusal(
    'INVALID_ARGUMENT',
    `scope: nothing would be done to ${names}, as ${describeWork(work)} has nothing for that kind of node; ` +
      'leave it out, or name it in extra_safeguard_nodes (--also-safeguard) to have it only guarded',
  );
}

/** One activity's part of the work, or why there is none. */
function prepare(
  activity: ActivityRequest,
  targets: readonly Target[],
  defaults: WorkDefaults,
): Partial<Work> | string {
  if (TRAITS[activity.kind].needsRms && defaults.withoutRms) return 'it needs RMS, and the site file has no rms';
  switch (activity.kind) {
    case 'firmware':
    case 'nvos':
      return prepareImage(activity, targets, defaults);
    case 'power':
      return { power: true, ...(activity.isHard && { isHard: true }) };
    case 'cold-reboot': {
      const server = targets.find(({ updater }) => updater === 'redfish');
      return server ? `it is RMS's, and the updater of ${server.id} is Redfish` : { 'cold-reboot': true };
    }
    case 'nmx':
      return defaults.hasFabricTopology ? { nmx: true } : 'the site file has no rms.topologyType';
  }
}

function prepareImage(
  activity: ActivityRequest<ImageActivity>,
  targets: readonly Target[],
  defaults: WorkDefaults,
): Partial<Work> | string {
  const manifest = activity.manifest || defaults.manifest(activity.kind);
  if (!manifest) return `no manifest was sent, and the site file has no manifests.${activity.kind}`;
  const source = {
    manifest,
    field: activity.manifest ? fieldOf(activity.kind) : `manifests.${activity.kind}`,
    channel: defaults.channel,
    installers: defaults.installers,
  };
  const plan =
    activity.kind === 'nvos' ? planNvos(source, targets) : planFirmware(source, targets, activity.components);
  if (typeof plan === 'string') return plan;
  const sealedToken = activity.accessToken ? defaults.seal(activity.accessToken) : undefined;
  const image = { name: clip(plan.name, 100), manifest, sealedToken };
  if (activity.kind === 'nvos') return { nvos: { ...image, version: plan.version } };
  const { kinds, isTogether } = plan;
  return {
    firmware: {
      ...image,
      kinds,
      components: activity.components,
      force: activity.force,
      ...(isTogether && { isTogether }),
    },
  };
}

/** The fabrics of these switches, as lists of switch ids. Sending a guess could merge two fabrics, so doubt is refused. */
export function fabricsOf(topology: Topology, switches: readonly SiteNode[]): string[][] {
  const fabrics = new Map<string, string[]>();
  for (const node of switches) {
    const ids = fabricOf(topology, node)
      ?.map(({ id }) => id)
      .sort();
    if (!ids)
      throw new Refusal(
        'FAILED_PRECONDITION',
        `${fieldOf('nmx')}: the inventory does not say which fabric ${node.id} is in`,
      );
    fabrics.set(ids.join(), ids);
  }
  return [...fabrics.values()];
}
