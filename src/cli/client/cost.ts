import type { MnmeClient, Node } from '../../client/index.js';
import { LIMITS } from '../../core/limits.js';
import type { UUID } from '../../gen/nico/common.js';
import { refused } from '../exit.js';
import { costOf, type CostQuestion, type CostReport } from '../views/cost.js';
import { pages } from './api-command.js';
import { findOperations } from './subject.js';

export async function gatherCost(api: MnmeClient, since: Date, label?: string): Promise<CostReport> {
  const by = label === undefined ? undefined : await grouping(api, label);
  const ids = new Map<string, UUID>();
  for await (const page of pages((pageToken) =>
    api.findMultiNodeMaintenanceOperationIds({ since, pageSize: LIMITS.pageSize, pageToken }),
  ))
    for (const id of page.maintenanceOperationIds) ids.set(id.value, id);
  const operations = [...(await findOperations(api, [...ids.values()])).values()];
  const { gpusPerTray } = await api.getSiteStatus();
  return costOf(operations, { since, now: Date.now(), gpusPerTray, by });
}

/** By the inventory as it is today. */
async function grouping(api: MnmeClient, name: string): Promise<CostQuestion['by']> {
  const groups = new Map<string, string>();
  const known = new Set<string>();
  for await (const { nodes } of pages((pageToken) => api.listNodes({ pageToken, pageSize: LIMITS.pageSize }))) {
    for (const node of nodes) {
      const labels = labelsOf(node);
      for (const label of labels.keys()) known.add(label);
      groups.set(node.id, labels.get(name) ?? '');
    }
  }
  if (!known.has(name)) throw refused(`--by: the inventory has no label ${name}; it has ${[...known].join(', ')}`);
  return { name, groupOf: (id) => groups.get(id) ?? '' };
}

function labelsOf({ rack, nvlinkDomain, labels }: Node): Map<string, string> {
  return new Map(Object.entries({ ...labels, rack, nvlink_domain: nvlinkDomain }));
}
