import { Refusal } from '../refusal.js';
import { fabricOf } from '../site/impact.js';
import type { NodeKind, SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import { clip } from '../text.js';
import { outlineManifest } from './manifest.js';
import type { Activity, ActivityRequest } from './request.js';
import { activitiesOf, appliesTo, type Work } from './work.js';

export interface WorkDefaults {
  manifest: (activity: 'firmware' | 'nvos') => string | undefined;
  hasFabricTopology: boolean;
  seal: (accessToken: string) => string;
}

const EVERYTHING: readonly ActivityRequest[] = [
  { kind: 'firmware', manifest: '', components: [], force: false },
  { kind: 'nvos', manifest: '' },
  { kind: 'power' },
  { kind: 'nmx' },
];

const FIELD: Record<Activity, string> = {
  firmware: 'activities.firmware_upgrade',
  nvos: 'activities.nvos_update',
  power: 'activities.power_sequence',
  nmx: 'activities.configure_nmx_cluster',
};

/** No activities means all four, and those that cannot run are skipped. One asked for by name is refused instead. */
export function planWork(
  asked: readonly ActivityRequest[],
  targets: readonly { kind: NodeKind }[],
  defaults: WorkDefaults,
): Work {
  const work: Work = { skipped: [] };
  for (const activity of asked.length > 0 ? asked : EVERYTHING) {
    const part = prepare(activity, defaults);
    const applies = typeof part !== 'string' && targets.some(({ kind }) => appliesTo(part, activity.kind, kind));
    const reason = typeof part === 'string' ? part : 'applies to no node in scope';
    if (applies) Object.assign(work, part);
    else if (asked.length > 0) throw new Refusal('INVALID_ARGUMENT', `${FIELD[activity.kind]}: ${reason}`);
    else work.skipped.push({ activity: activity.kind, reason });
  }
  if (activitiesOf(work).length > 0) return work;
  const reasons = work.skipped.map(({ activity, reason }) => `${activity}: ${reason}`);
  throw new Refusal('INVALID_ARGUMENT', `activities: there is nothing to do (${reasons.join('; ')})`);
}

/** One activity's part of the work, or why there is none. */
function prepare(activity: ActivityRequest, defaults: WorkDefaults): Partial<Work> | string {
  if (activity.kind === 'power') return { power: true };
  if (activity.kind === 'nmx')
    return defaults.hasFabricTopology ? { nmx: true } : 'the site file has no rms.topologyType';

  const manifest = activity.manifest || defaults.manifest(activity.kind);
  if (!manifest) return `no manifest was sent, and the site file has no manifests.${activity.kind}`;
  const outline = outlineManifest(manifest, activity.manifest ? FIELD[activity.kind] : `manifests.${activity.kind}`);
  const sealedToken = activity.accessToken ? defaults.seal(activity.accessToken) : undefined;
  const image = { name: clip(outline.name, 100), manifest, sealedToken };
  if (activity.kind === 'nvos') {
    return outline.hasNvos ? { nvos: { ...image, version: outline.nvosVersion } } : 'the manifest has no NVOS image';
  }
  return {
    firmware: { ...image, kinds: outline.firmwareKinds, components: activity.components, force: activity.force },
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
        `${FIELD.nmx}: the inventory does not say which fabric ${node.id} is in`,
      );
    fabrics.set(ids.join(), ids);
  }
  return [...fabrics.values()];
}
