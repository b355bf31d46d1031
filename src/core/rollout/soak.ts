// The soak: after the canary and after each wave, a rollout watches the nodes that it has updated, back at work.
import { shortHash } from '../hash.js';
import { keyOf as nodeKeyOf, unpack, type PackedNodes } from '../ledger/claim.js';
import { LIMITS } from '../limits.js';
import { nameOf } from '../operation/record.js';
import { alertsSince, describeAlert, type Alert } from '../site/health.js';
import type { NodeRef } from '../site/node.js';
import { clip, count } from '../text.js';
import type { ExposedNode } from './changed.js';

export interface Soak {
  /** Nodes have been updated since the last soak passed. */
  isDue: boolean;
  /** When the soak that has begun ends, or the last one did. */
  until?: number;
  /** What keeps it from reading the nodes' health. */
  problem?: string;
  /** What has stopped it. */
  found?: Finding;
  /** The keys of the alerts in spite of which a person has resumed it. */
  accepted: string[];
}

export interface SickNode extends NodeRef {
  alerts: Alert[];
}

/** Of bounded size, however many nodes are sick. */
export interface Finding {
  total: number;
  /** The first few. */
  nodes: (NodeRef & { alerts: string })[];
  classifications: string[];
  keys: string[];
}

const NODES_NAMED = 20;
const KEYS_KEPT = 2000;
/** To resume in spite of one alert on more nodes than this accepts it on every node. */
const WIDESPREAD = 200;

const keyOf = (alert: Alert, id = ''): string => shortHash(`${id} ${describeAlert(alert)}`);

/** Another operation's reboots would look like sickness. One that only waits or drains has changed nothing. */
export function notBeingWorkedOn(
  nodes: readonly ExposedNode[],
  claims: readonly { touched?: boolean; nodes?: PackedNodes }[],
): ExposedNode[] {
  const inHand = new Set(claims.flatMap((claim) => (claim.touched ? [...unpack(claim.nodes ?? '').keys()] : [])));
  return nodes.filter(({ id }) => !inHand.has(nodeKeyOf(id)));
}

/** The nodes with an alert that they lacked before their update, and that nobody has accepted. */
export function sickAmong(
  nodes: readonly ExposedNode[],
  alerts: ReadonlyMap<string, readonly Alert[]>,
  accepted: readonly string[] = [],
): SickNode[] {
  const known = new Set(accepted);
  return nodes.flatMap(({ id, kind, hostname, knownAlerts }) => {
    const gained = alertsSince(knownAlerts, alerts.get(id) ?? []).filter(
      (alert) => !known.has(keyOf(alert, id)) && !known.has(keyOf(alert)),
    );
    return gained.length > 0 ? [{ id, kind, hostname, alerts: gained }] : [];
  });
}

export function findingOf(sick: readonly SickNode[]): Finding {
  const keysByAlert = new Map<string, string[]>();
  for (const { id, alerts } of sick) {
    for (const alert of alerts)
      if (!keysByAlert.get(keyOf(alert))?.push(keyOf(alert, id))) keysByAlert.set(keyOf(alert), [keyOf(alert, id)]);
  }
  const classifications = sick.flatMap(({ alerts }) =>
    alerts.flatMap((alert) => (alert.classifications.length > 0 ? alert.classifications : ['Unclassified'])),
  );
  return {
    total: sick.length,
    nodes: sick.slice(0, NODES_NAMED).map(({ alerts, ...node }) => ({
      ...node,
      alerts: clip(alerts.map(describeAlert).join(', '), LIMITS.detailLength),
    })),
    // No request could carry more, or longer ones.
    classifications: [...new Set(classifications)]
      .filter(({ length }) => length > 0 && length <= LIMITS.nameLength)
      .slice(0, LIMITS.namesPerList),
    keys: [...keysByAlert].flatMap(([key, keys]) => (keys.length > WIDESPREAD ? [key] : keys)).slice(0, KEYS_KEPT),
  };
}

/** What the last look at the nodes has shown. */
export interface SoakSight {
  found?: Finding;
  problem?: string;
  /** A look that began after the soak's end found every node well. */
  hasPassed?: boolean;
}

/** The soak goes on for the rest of its time, and stops only for other alerts. */
export function acceptFinding(soak: Soak): void {
  soak.accepted = [...soak.accepted, ...(soak.found?.keys ?? [])].slice(-KEYS_KEPT);
  delete soak.found;
}

export function describeFinding({ total, nodes }: Finding): string {
  const named = nodes.slice(0, 5).map((node) => `${nameOf(node)}: ${node.alerts}`);
  const more = total > named.length ? ` and ${total - named.length} more` : '';
  return `stopped in the soak, as ${count(total, 'node has', 'nodes have')} gained an alert: ${named.join('; ')}${more}`;
}

export function describeSoak({ until, problem }: Soak): string {
  const soaking = until === undefined ? 'Soaking' : `Soaking until ${new Date(until).toISOString()}`;
  return problem
    ? `${soaking}, and then until the updated nodes' health can be read: ${problem}`
    : `${soaking}, to see whether an updated node gains an alert`;
}
