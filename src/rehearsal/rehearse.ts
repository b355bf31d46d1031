// From a site and its job history to what each way to drain would cost there.
import { budgetLimit, type Budget } from '../core/site/budget.js';
import { impactOf } from '../core/site/impact.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { count, someOf } from '../core/text.js';
import type { Job } from './job.js';
import { limitsOf, type SiteLimits } from './limits.js';
import { play, type Outcome, type Stage } from './play.js';
import { drainNow, drainPatiently } from './strategies.js';

export interface Site {
  topology: Topology;
  gpusPerTray: number;
  budget?: Budget;
  limits?: SiteLimits;
}

export type Played = Outcome & { name: 'now' | 'patient' };

/** Leaves out the jobs that are larger than the site. Throws if no rollout could be played. */
export function setStage(site: Site, history: readonly Job[], how: Pick<Stage, 'saturate' | 'seed' | 'workMs'>): Stage {
  const gpusPerTray = usualGpus(site);
  const domains = domainsOf(site.topology);
  const trays = domains.reduce((sum, domain) => sum + domain.size, 0);
  if (trays === 0) throw new Error('the inventory has no compute trays');

  const budget = site.budget ? Math.min(trays, budgetLimit(site.budget, trays)) : trays;
  const tooLarge = domains.find((domain) => domain.size > budget);
  if (tooLarge) {
    const places = someOf([...new Set([...tooLarge].map(placeOf))].sort(), 3, ' with ');
    const problem = `${places} takes out ${count(tooLarge.size, 'tray')} at once`;
    throw new Error(`${problem}, and budget.maxUnavailable allows ${budget}`);
  }
  const jobs = history.filter(({ gpus }) => gpus <= trays * gpusPerTray);
  if (jobs.length === 0) throw new Error(`every job needs more than the site's ${count(trays * gpusPerTray, 'GPU')}`);
  const limits =
    site.limits &&
    limitsOf(
      site.topology,
      domains.map((domain) => [...domain]),
      site.limits,
    );
  return { ...how, limits, traysByDomain: domains.map(({ size }) => size), gpusPerTray, budget, jobs, unit: 'domain' };
}

export function rehearse(stage: Stage, onProgress?: (shareDone: number) => void): Played[] {
  return [
    { name: 'now', ...play(stage, drainNow, (share) => onProgress?.(share / 2)) },
    { name: 'patient', ...play(stage, drainPatiently(), (share) => onProgress?.((1 + share) / 2)) },
  ];
}

/** The trays that must be empty together: an NVLink domain's, with those that a shared-fate group ties to them. */
function domainsOf(topology: Topology): Set<SiteNode>[] {
  const byPlace = new Map<string, SiteNode[]>();
  for (const node of topology.nodes.values()) {
    if (node.kind !== 'power_shelf' && !byPlace.get(placeOf(node))?.push(node)) byPlace.set(placeOf(node), [node]);
  }
  const domainOf = new Map<SiteNode, Set<SiteNode>>();
  for (const nodes of byPlace.values()) {
    const trays = [...impactOf(topology, nodes).values()].flatMap(({ node }) => (node.kind === 'compute' ? node : []));
    const met = new Set(trays.flatMap((tray) => domainOf.get(tray) ?? []));
    const joined = new Set(trays.concat(...[...met].map((domain) => [...domain])));
    for (const tray of joined) domainOf.set(tray, joined);
  }
  return [...new Set(domainOf.values())];
}

function placeOf({ domain, rack, id }: SiteNode): string {
  if (domain !== undefined) return `domain ${domain}`;
  return rack === undefined ? `node ${id}` : `rack ${rack}`;
}

/** The model's trays are all alike, so they have as many GPUs as most of the site's. */
function usualGpus({ topology, gpusPerTray }: Site): number {
  const trays = new Map<number, number>();
  for (const { kind, gpus = gpusPerTray } of topology.nodes.values())
    if (kind === 'compute' && gpus > 0) trays.set(gpus, (trays.get(gpus) ?? 0) + 1);
  return [...trays].sort(([, a], [, b]) => b - a)[0]?.[0] ?? gpusPerTray;
}
