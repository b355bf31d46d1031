import { findDown } from '../app/site-reads.js';
import type { Request } from '../core/request/request.js';
import type { Work } from '../core/request/work.js';
import { impactOf } from '../core/site/impact.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import type { Backend } from './backend.js';
import { orUnavailable } from './service.js';

/**
 * The trays that count against a budget already, if the rollout sets out to mend such trays, as going back does. Any
 * other rollout leaves them to the end, since they would make a poor canary.
 */
export async function traysToMendFirst(
  backend: Backend,
  topology: Topology,
  { work, ...request }: Pick<Request, 'repairs' | 'ignoredHealthAlertClassifications'> & { work: Work },
  targets: readonly SiteNode[],
  held: Iterable<string>,
): Promise<Set<string>> {
  const mends = work.firmware?.force || request.repairs.length + request.ignoredHealthAlertClassifications.length > 0;
  const hasBudget = backend.budget !== undefined || backend.groupBudgets.length > 0;
  if (!mends || !hasBudget) return new Set();
  const trays = [...impactOf(topology, targets).values()].flatMap(({ node }) => (node.kind === 'compute' ? node : []));
  return new Set([...held, ...(await orUnavailable(findDown(backend, trays))).map(({ id }) => id)]);
}
