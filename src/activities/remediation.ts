// The watch for faults. Whatever it cannot read, it starts nothing for.
import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { readSymptoms, readRemedies } from '../app/faults.js';
import { claimsQuery, summaryQuery } from '../app/messages/ledger.js';
import { requireCaughtUp } from '../app/record/follower.js';
import { unpack, keyOf } from '../core/ledger/claim.js';
import { LEDGER_ID } from '../core/names.js';
import { Refusal } from '../core/refusal.js';
import { remedyIdAfter, holderAmong, type Remedy, type PastRemedy, type Next } from '../core/remediation/ladder.js';
import { newRemediationRecord, listed, type RemediationRecord } from '../core/remediation/record.js';
import { review } from '../core/remediation/review.js';
import { NO_REMEDIATION, findFault, type RemediationSettings } from '../core/remediation/rules.js';
import { canonicalForm } from '../core/request/request.js';
import { isRetired } from '../core/site/retired.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { addTo } from '../drivers/guards/names.js';

const ROUND_MS_MIN = 250;
/** However large the site, its sources rest this many times as long as a look took. */
const REST_PER_LOOK = 3;
const STRAYS_LISTED = 20;

export interface RemediationActivities {
  /** Looks again and again, and returns once there is something new to remember. */
  watchFaults(record: RemediationRecord): Promise<RemediationRecord>;
}

/** Resolves once the operation has been accepted, now or earlier. */
export type StartRemedy = (id: string, remedy: Remedy, repairs?: string) => Promise<void>;

export function createRemediationActivities(drivers: Drivers, startRemedy: StartRemedy): RemediationActivities {
  const look = createFaultLook(drivers, startRemedy);
  const pollMs = Math.max(ROUND_MS_MIN, drivers.timings.guardPollMs);
  let dueAt = 0;
  return {
    async watchFaults(record) {
      for (;;) {
        await Context.current().sleep(Math.ceil(Math.max(1, dueAt - performance.now())));
        const startedAt = performance.now();
        const found = await look(record).catch((error: unknown) => ({
          ...record,
          problem: { since: record.problem?.since ?? siteTime(), why: clip(messageOf(error), 500) },
        }));
        dueAt = performance.now() + Math.max(pollMs, REST_PER_LOOK * (performance.now() - startedAt));
        if (canonicalForm(found) !== canonicalForm(record)) return found;
      }
    },
  };
}

function createFaultLook(
  drivers: Drivers,
  startRemedy: StartRemedy,
): (record: RemediationRecord) => Promise<RemediationRecord> {
  const { temporal, follower, store } = drivers;
  /** The remedy that was last refused for a node. */
  const refusals = new Map<string, { id: string; why: string }>();

  async function readPast(
    settings: RemediationSettings,
    faulty: readonly string[],
  ): Promise<Map<string, PastRemedy[]>> {
    const recent = await readRemedies(store, { since: siteTime() - settings.storm.withinMs });
    const nodeIds = [...new Set([...recent.map(({ node }) => node), ...faulty])];
    const past = new Map<string, PastRemedy[]>();
    for (let from = 0; from < nodeIds.length; from += 500) {
      const some = nodeIds.slice(from, from + 500);
      for (const remedy of await readRemedies(store, { nodeIds: some }))
        if (some.includes(remedy.node)) addTo(past, remedy.node, remedy);
    }
    return past;
  }

  async function start({ remedy, repairs }: Next & { kind: 'start' }, id: string): Promise<void> {
    try {
      await startRemedy(id, remedy, repairs);
    } catch (error) {
      if (!(error instanceof Refusal) || error.code === 'UNAVAILABLE') throw error;
      if (refusals.get(remedy.node)?.id !== id)
        refusals.set(remedy.node, { id, why: `${remedy.name} was refused: ${error.message}` });
    }
  }

  return async (record) => {
    drivers.requireSiteFile();
    // With no rules, a node that a remedy holds is still handed to a person.
    const settings = drivers.remediation ?? NO_REMEDIATION;
    const topology = await drivers.inventory.topology();
    const nodes =
      settings.rules.length > 0 ? [...topology.nodes.values()].filter((node) => !isRetired(topology, node)) : [];
    const symptoms = await readSymptoms(drivers, nodes);
    const strays = { strays: symptoms.strays.toSorted().slice(0, STRAYS_LISTED), strayCount: symptoms.strays.length };
    const found = nodes.flatMap(({ id }) => {
      const fault = findFault(settings.rules, symptoms.of(id));
      return fault ? { id, fault } : [];
    });
    const past = await readPast(
      settings,
      found.map(({ id }) => id),
    );
    if (found.length + past.size === 0) return { ...newRemediationRecord(), ...strays, audit: record.audit };

    requireCaughtUp(follower);
    const ledger = temporal.workflow.getHandle(LEDGER_ID);
    const [claims, { pause, rebuilding }] = await Promise.all([
      ledger.query(claimsQuery, { withNodes: true }),
      ledger.query(summaryQuery),
    ]);
    if (rebuilding) throw new Error('the ledger is being rebuilt');
    const reserved = unpack(claims.flatMap(({ touched, nodes = '' }) => (touched ? nodes : [])).join(''));
    const nextIdOf = (node: string): string => remedyIdAfter(node, past.get(node)?.at(-1)?.id);
    const stops = new Map<string, string>();
    for (const [node, { id, why }] of refusals) if (id === nextIdOf(node)) stops.set(node, why);
    for (const [node, remedies] of past) {
      const last = holderAmong(remedies);
      if (last && symptoms.silenced.get(node)?.some(({ id }) => id === last.fault.alert))
        stops.set(node, 'its alert was silenced');
    }

    const { starts, faults, ...storms } = review(settings, record, {
      ...{ now: siteTime(), topology, past, stops, isPaused: pause !== undefined },
      faults: new Map(found.flatMap(({ id, fault }) => (reserved.has(keyOf(id)) ? [] : [[id, fault]]))),
      before: new Map(record.faults.map((one) => [one.node, one])),
    });
    for (const next of starts) await start(next, nextIdOf(next.remedy.node));
    return { ...storms, ...listed(faults), ...strays, audit: record.audit };
  };
}
