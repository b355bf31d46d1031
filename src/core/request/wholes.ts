// Work that takes a domain or a rack whole.
import { Refusal } from '../refusal.js';
import { racksOf } from '../site/impact.js';
import { NODE_KINDS, type SiteNode } from '../site/node.js';
import { isRetired } from '../site/retired.js';
import type { Topology } from '../site/topology.js';
import { someOf } from '../text.js';
import type { Request } from './request.js';
import type { Work } from './work.js';

/** With every other tray of their NVLink domains. */
export function withWholeDomains(topology: Topology, targets: readonly SiteNode[]): SiteNode[] {
  const domains = new Set(targets.flatMap(({ kind, domain }) => (kind === 'compute' ? (domain ?? []) : [])));
  const trays = [...domains]
    .flatMap((domain) => topology.domains.get(domain) ?? [])
    .filter(({ kind }) => kind === 'compute');
  return [...new Set([...targets, ...trays])];
}

/** The shared-fate group that holds a domain's trays together for one operation. */
export function togetherGroupOf({ kind, domain }: Pick<SiteNode, 'kind' | 'domain'>): string[] {
  return kind === 'compute' && domain !== undefined ? [`of domain ${domain}`] : [];
}

/** Throws if the request could leave a domain on two versions, or names only a part of a rack that goes whole. */
export function refuseParts(
  topology: Topology,
  work: Work,
  targets: readonly SiteNode[],
  { exclude = [], releaseOnFailure, byTray }: Pick<Request, 'exclude' | 'releaseOnFailure'> & { byTray?: boolean },
): void {
  const refuse = (problem: string): never => {
    throw new Refusal('INVALID_ARGUMENT', problem);
  };
  if (work.firmware?.isTogether) {
    const why = 'an installer of this manifest keeps the trays of a domain together';
    const excluded = new Set(exclude);
    const leftOut = withWholeDomains(topology, targets).flatMap(({ id }) => (excluded.has(id) ? id : []));
    if (leftOut.length > 0) refuse(`exclude: ${why}, so ${someOf(leftOut)} cannot be left out`);
    if (releaseOnFailure) refuse(`release_on_failure: ${why}, so one that fails cannot go back to work`);
    if (byTray) refuse(`unit: ${why}, so the unit cannot be a tray`);
  }
  if (!work['cold-reboot']) return;
  const named = new Set(targets.map(({ id }) => id));
  const rackless = targets.find(({ rack }) => rack === undefined);
  if (rackless) refuse(`scope: a cold reboot is of a whole rack, and ${rackless.id} is in none`);
  for (const rack of racksOf(targets)) {
    const members = topology.racks.get(rack) ?? [];
    if (members.some((node) => isRetired(topology, node)))
      refuse(`scope: a cold reboot is of a whole rack, and hands may be inside a retired tray of ${rack}`);
    if (members.some(({ id }) => !named.has(id)))
      refuse(`scope: a cold reboot is of a whole rack; name all of ${rack}, with --rack`);
    const lacking = NODE_KINDS.find((kind) => !members.some((node) => node.kind === kind));
    if (lacking)
      refuse(`scope: RMS reboots only a rack with trays, switches and shelves, and ${rack} has no ${lacking} node`);
  }
}
