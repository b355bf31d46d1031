// Reads of the site that activities and the API have in common.
import { impactedNodes, stillListed, type ImpactedNode, type Selection } from '../core/request/scope.js';
import { downAmong, errorsIn, reportsOn, type GuardAnswer, type SiteHealth } from '../core/site/guarding.js';
import { UNKNOWN_HEALTH, type Alert } from '../core/site/health.js';
import { racksOf } from '../core/site/impact.js';
import type { NodeRef, SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import type { Guard } from '../drivers/guards/guard.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import type { Drivers } from './drivers.js';

/** Asks guards about nodes with no operation in mind. No mark carries this id. */
export const NO_OPERATION = '00000000-0000-0000-0000-000000000000';

export function askGuards(
  guards: readonly Guard[],
  operationId: string,
  nodes: readonly NodeRef[],
): Promise<GuardAnswer[]> {
  const ask = async (guard: Guard): Promise<GuardAnswer> => {
    try {
      const reports = await guard.status(operationId, nodes);
      return { guard: guard.name, reports: new Map(reports.map((report) => [report.id, report])) };
    } catch (error) {
      return { guard: guard.name, error: messageOf(error) };
    }
  };
  return Promise.all(guards.map(ask));
}

/** The union of what the inventory and the guards report. It throws if any of them cannot be read. */
export async function readHealth(
  { inventory, guards }: { inventory: Inventory; guards: readonly Guard[] },
  operationId: string,
  nodes: readonly NodeRef[],
): Promise<SiteHealth> {
  const [listed, answers] = await Promise.all([inventory.health(nodes), askGuards(guards, operationId, nodes)]);
  const [error] = errorsIn(answers);
  if (error) throw new Error(error);

  const alertsOn = ({ id, kind }: NodeRef): Alert[] => {
    const sources = [listed.get(id), ...reportsOn(id, answers).map(({ alerts }) => alerts)].filter(
      (source) => source !== undefined,
    );
    // Slurm and Kubernetes know only trays, so a switch or shelf that nothing covers passes.
    if (sources.length === 0) return kind === 'compute' ? [UNKNOWN_HEALTH] : [];
    return [
      ...new Map(
        sources.flat().map((alert) => [JSON.stringify([alert.id, alert.classifications, alert.message]), alert]),
      ).values(),
    ];
  };
  return { alerts: new Map(nodes.map((node) => [node.id, alertsOn(node)])), answers };
}

/** Guards whose mark is an alert in the inventory report no health that the inventory does not. */
export function healthSources(drivers: { inventory: Inventory; guards: readonly Guard[] }): typeof drivers {
  return { inventory: drivers.inventory, guards: drivers.guards.filter((guard) => !guard.marksWithoutDraining) };
}

/** The impact as of now. Only the racks that it reaches are read afresh, so the site's size does not matter. */
export async function readImpact(
  inventory: Inventory,
  selection: Selection,
  racks: readonly string[],
  skipsUnlisted = false,
): Promise<{ topology: Topology; impact: ImpactedNode[] }> {
  const fresh = new Set<string>();
  for (let wanted = racks; ;) {
    const topology = await inventory.topology(wanted);
    for (const rack of wanted) fresh.add(rack);
    const { scope, extraSafeguardNodes } = selection;
    const listed = {
      ...selection,
      scope: stillListed(topology, scope),
      extraSafeguardNodes: stillListed(topology, extraSafeguardNodes),
    };
    const impact = impactedNodes(topology, skipsUnlisted ? listed : selection);
    wanted = racksOf(impact).filter((rack) => !fresh.has(rack));
    if (wanted.length === 0) return { topology, impact };
  }
}

export async function findDown(
  drivers: Pick<Drivers, 'inventory' | 'guards'>,
  trays: readonly SiteNode[],
): Promise<SiteNode[]> {
  return downAmong(trays, await readHealth(healthSources(drivers), NO_OPERATION, trays));
}
