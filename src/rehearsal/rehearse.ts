// From a site and its job history to what each way to drain would cost there.
import { budgetLimit, type Budget } from '../core/site/budget.js';
import { impactOf } from '../core/site/impact.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { count, someOf } from '../core/text.js';
import type { Job } from './job.js';
import { limitsOf, type SiteLimits } from './limits.js';
import { play, playNoRollout, type Outcome, type Stage } from './play.js';
import { drainNow, drainPatiently, reserveByHand } from './strategies.js';

export interface Site {
  topology: Topology;
  gpusPerTray: number;
  budget?: Budget;
  limits?: SiteLimits;
}

export interface Played extends Outcome {
  name: 'now' | 'patient' | 'by-hand';
  /** What jobs get in the same days with no rollout. */
  jobGpuHoursWithout: number;
}

/** Leaves out the jobs that are larger than the site. Throws if no rollout could be played. */
export function setStage(site: Site, history: readonly Job[], how: Pick<Stage, 'load' | 'seed' | 'workMs'>): Stage {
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
  const gpusByDomain = domains.map((domain) => [...domain].map(({ gpus = site.gpusPerTray }) => gpus));
  const siteGpus = gpusByDomain.flat().reduce((sum, gpus) => sum + gpus, 0);
  const jobs = history.filter(({ gpus }) => gpus <= siteGpus);
  if (jobs.length === 0) throw new Error(`every job needs more than the site's ${count(siteGpus, 'GPU')}`);
  const limits =
    site.limits &&
    limitsOf(
      site.topology,
      domains.map((domain) => [...domain]),
      site.limits,
    );
  return { ...how, limits, beginsAt: site.limits?.beginsAt, gpusByDomain, budget, jobs, unit: 'domain' };
}

export function rehearse(stage: Stage, onProgress?: (shareDone: number) => void): Played[] {
  const strategies = [
    ['now', drainNow],
    ['patient', drainPatiently()],
    ['by-hand', reserveByHand],
  ] as const;
  const played = strategies.map(([name, strategy], at) => ({
    name,
    ...play(stage, strategy, (share) => onProgress?.((at + share) / strategies.length)),
  }));
  const without = playNoRollout(
    stage,
    played.map(({ days }) => days),
  );
  return played.map((outcome, at) => ({ ...outcome, jobGpuHoursWithout: without[at] ?? 0 }));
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
