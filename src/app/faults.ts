// Reading the site's faults, and what has been done about them.
import pMap from 'p-map';
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import { unpack, keyOf } from '../core/ledger/claim.js';
import { pastRemedyOf, type Remedy, type PastRemedy } from '../core/remediation/ladder.js';
import type { RemediationRecord } from '../core/remediation/record.js';
import { ruleFor, findFault, type Symptoms } from '../core/remediation/rules.js';
import { reportsOn } from '../core/site/guarding.js';
import type { NodeRef, SiteNode } from '../core/site/node.js';
import type { SourcedAlerts } from '../drivers/health/alertmanager.js';
import type { Filter, Listed } from '../store/lists.js';
import type { Store } from '../store/store.js';
import type { Drivers } from './drivers.js';
import { REMEDIATION_ID, remediationQuery } from './messages/remediation.js';
import { isRunning, describeRun } from './runs.js';
import { readHealth, healthSources, NO_OPERATION } from './site-reads.js';

/** Of every remedy, in the record. */
export const REMEDY_ORIGIN = 'remediation';

export interface SiteSymptoms extends Pick<SourcedAlerts, 'silenced' | 'strays'> {
  of(id: string): Symptoms;
}

/** It throws if any source cannot be read. */
export async function readSymptoms(
  drivers: Pick<Drivers, 'inventory' | 'guards' | 'alertSource'>,
  nodes: readonly NodeRef[],
): Promise<SiteSymptoms> {
  const { alerts, answers } = await readHealth(healthSources(drivers), NO_OPERATION, nodes);
  // Second, so that an alert which is silenced between the two reads is in one of them.
  const { silenced, strays } = await drivers.alertSource(await drivers.inventory.topology());
  const drainReasonOf = (id: string): string | undefined =>
    reportsOn(id, answers).find(({ drainReason }) => drainReason)?.drainReason;
  return { silenced, strays, of: (id) => ({ alerts: alerts.get(id) ?? [], drainReason: drainReasonOf(id) }) };
}

/** Whether the remedy's own alert is there, silenced or not. */
export async function isStillAlerting(drivers: Drivers, { node, fault }: Remedy): Promise<boolean> {
  const symptoms = await readSymptoms(drivers, await refsFor(drivers, node));
  const rules = drivers.remediation?.rules ?? [];
  return [...symptoms.of(node).alerts, ...(symptoms.silenced.get(node) ?? [])].some(
    (alert) => alert.id === fault.alert && (ruleFor(rules, alert)?.name ?? fault.rule) === fault.rule,
  );
}

/** Why a remedy that has not begun is no longer wanted. A storm is asked about only before a step that matters. */
export async function findReasonToCallOff(
  drivers: Drivers,
  { node, fault }: Remedy,
  asksForStorm: boolean,
): Promise<string | undefined> {
  const { remediation } = drivers;
  if (!remediation || remediation.observeOnly) return 'the site file no longer asks for remedies';
  const found = findFault(remediation.rules, (await readSymptoms(drivers, await refsFor(drivers, node))).of(node));
  if (found?.rule !== fault.rule || (!fault.alert && found.drainReason !== fault.drainReason))
    return 'the fault has gone, has changed or has been silenced';
  const storm = asksForStorm ? (await readRemediation(drivers.temporal))?.storm : undefined;
  return storm && unpack(storm.nodes).has(keyOf(node)) ? `it is part of a storm: ${storm.why}` : undefined;
}

async function refsFor({ inventory }: Drivers, id: string): Promise<SiteNode[]> {
  const node = (await inventory.topology()).nodes.get(id);
  if (!node) throw new Error(`${id} has left the inventory`);
  return [node];
}

/** Nothing until the workflow has started, or while it is lost. */
export async function readRemediation(temporal: Client): Promise<RemediationRecord | undefined> {
  if (!isRunning(await describeRun(temporal, REMEDIATION_ID))) return undefined;
  return temporal.workflow.getHandle(REMEDIATION_ID).query(remediationQuery);
}

/** A remedy's story is loaded again only when it has changed. */
const known = new LRUCache<string, PastRemedy>({ max: 20_000 });

/** The oldest first. */
export async function readRemedies(store: Store, filter: Filter): Promise<PastRemedy[]> {
  return loadRemedies(store, await store.list({ ...filter, origin: REMEDY_ORIGIN }));
}

export async function loadRemedies(store: Store, listed: readonly Listed[]): Promise<PastRemedy[]> {
  const load = async ({ id, acceptedAt, eventCount, state, isUnread }: Listed): Promise<PastRemedy[]> => {
    const key = [id, acceptedAt, eventCount, state].join();
    const story = known.has(key) ? undefined : (await store.load(id))?.story;
    const remedy = story?.subject === 'operation' ? pastRemedyOf(story.record) : known.get(key);
    if (!remedy) return [];
    // Its state alone does not say whether it was called off, or what it left behind.
    if (isUnread) return [{ ...remedy, outcome: 'open' }];
    known.set(key, remedy);
    return [remedy];
  };
  const inOrder = listed.toSorted((a, b) => a.acceptedAt - b.acceptedAt);
  return (await pMap(inOrder, load, { concurrency: 8 })).flat();
}
