import type { SignalDefinition } from '@temporalio/common';
import { z } from 'zod';
import { pauseSignal, summaryQuery, type PauseOrder } from '../app/messages/ledger.js';
import { sendOrder } from '../app/send-order.js';
import type { Caller } from '../core/audit.js';
import { NEWEST_RULES } from '../core/ledger/rules.js';
import type { LedgerSummary } from '../core/ledger/views.js';
import { LIMITS } from '../core/limits.js';
import { LEDGER_ID } from '../core/names.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { nodesWhere } from '../core/request/targets.js';
import { whereSchema } from '../core/request/values.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { someOf } from '../core/text.js';
import { traysLimit } from '../core/site/budget.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type * as wire from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';
import { pageSizeFrom } from './from-wire.js';
import { orUnavailable } from './service.js';
import { nodeToWire } from './to-wire.js';

export async function siteStatus(backend: Backend): Promise<wire.SiteStatus> {
  const ledger = await backend.temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery);
  return siteStatusOf(backend, ledger);
}

export async function siteStatusOf(backend: Backend, ledger: LedgerSummary): Promise<wire.SiteStatus> {
  const pause =
    ledger.pause ??
    (ledger.rebuilding
      ? { cause: 'rebuild', by: 'the ledger', reason: 'it is being rebuilt', at: siteTime() }
      : undefined);
  // A broken inventory must not hide the pause or the queue.
  const limitNow = (): Promise<number | undefined> =>
    backend.inventory.topology().then(
      (topology) => traysLimit(backend.budget, topology),
      () => undefined,
    );
  return {
    pause: pause && { cause: pause.cause, by: pause.by, reason: pause.reason, time: new Date(pause.at) },
    waitingOperations: ledger.waiting,
    runningOperations: ledger.running,
    heldOperations: ledger.held,
    heldNodes: ledger.heldNodes,
    traysOut: ledger.traysOut,
    traysLimit: ledger.traysLimit ?? (backend.budget && (await limitNow())),
    failuresInARow: ledger.failuresInARow,
    ledgerBytes: ledger.bytes,
    ledgerCapacityBytes: ledger.capacityBytes,
    gpusPerTray: backend.gpusPerTray,
    ledgerRules: ledger.rules,
    newestLedgerRules: NEWEST_RULES,
  };
}

/** Gives an order to one of the site's own workflows, and has it in the audit on return. */
export async function orderSite<Order>(
  { temporal, follower }: Backend,
  to: { workflowId: string; signal: SignalDefinition<[string, Order, Caller]>; ifAbsent: Refusal },
  order: Order,
  caller: Caller,
): Promise<void> {
  const heard = await sendOrder(temporal, to.workflowId, to.signal, order, caller);
  if (!heard) throw to.ifAbsent;
  if (heard.objection) throw new Refusal('FAILED_PRECONDITION', heard.objection);
  await follower.noteSiteAudit(to.workflowId);
}

export async function setPaused(backend: Backend, order: PauseOrder, caller: Caller): Promise<wire.SiteStatus> {
  const ifAbsent = new Refusal('UNAVAILABLE', 'the ledger is being restarted; try again shortly');
  await orderSite(backend, { workflowId: LEDGER_ID, signal: pauseSignal, ifAbsent }, order, caller);
  log.info({ caller: caller.name, reason: order.reason }, order.paused ? 'pause' : 'resume');
  return siteStatus(backend);
}

const listing = z.object({
  names: z.array(z.string().max(256)).max(LIMITS.pageSize, `must have at most ${LIMITS.pageSize} entries`),
  where: whereSchema,
  pageToken: z.string().regex(/^\d{0,9}$/, 'it is not one that this list gave out'),
});

export async function listNodes(
  { inventory }: Backend,
  request: wire.ListNodesRequest,
): Promise<wire.ListNodesResponse> {
  const { names, where, pageToken } = parseOrRefuse(listing, request);
  const topology = await orUnavailable(inventory.topology());
  const named = names.length > 0 ? nodesNamed(topology, names, request.skipUnknownNames) : [...topology.nodes.values()];
  const inRack = request.rack ? named.filter(({ rack }) => rack === request.rack) : named;
  const nodes = where ? nodesWhere(inRack, where) : inRack;
  const [from, to] = [Number(pageToken), Number(pageToken) + pageSizeFrom(request)];
  return { nodes: nodes.slice(from, to).map(nodeToWire), nextPageToken: to < nodes.length ? String(to) : '' };
}

function nodesNamed({ nodes, hostnames }: Topology, names: readonly string[], skipsUnknown: boolean): SiteNode[] {
  const matchesOf = (name: string): readonly SiteNode[] => {
    const node = nodes.get(name);
    return node ? [node] : (hostnames.get(name.toLowerCase()) ?? []);
  };
  const unknown = names.filter((name) => matchesOf(name).length === 0);
  if (unknown.length > 0 && !skipsUnknown)
    throw new Refusal('NOT_FOUND', `no node has the id or host name ${someOf(unknown, 50)}`);
  const shared = names.filter((name) => matchesOf(name).length > 1);
  if (shared.length > 0)
    throw new Refusal('INVALID_ARGUMENT', `several nodes have the host name ${someOf(shared)}; use their ids`);
  return [...new Set(names.flatMap(matchesOf))];
}
