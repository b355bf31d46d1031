import { shortHash } from '../hash.js';

export interface Alert {
  id: string;
  classifications: string[];
  message?: string;
  /** When its source says that it began. */
  since?: number;
}

/** What a source reports for a node that it should know about but has no report on. */
export const UNKNOWN_HEALTH: Alert = { id: 'UnknownHealth', classifications: ['UnknownHealth'] };

/** An alert is ignored only if all its classifications are, so that ignoring `Hardware` does not hide a `Leak`. */
export function blockingAlerts(alerts: readonly Alert[], ignored: readonly string[]): Alert[] {
  return alerts.filter((alert) => !classificationsOf(alert).every((name) => ignored.includes(name)));
}

export function isLeak({ id, classifications }: Alert): boolean {
  return [id, ...classifications].some((name) => /leak/i.test(name) && !/mem/i.test(name));
}

function classificationsOf({ classifications }: Alert): string[] {
  return classifications.length > 0 ? classifications : ['Unclassified'];
}

/** "BmcLeakDetection (Hardware, Leak)" */
export function describeAlert(alert: Alert): string {
  return alert.id === UNKNOWN_HEALTH.id ? alert.id : `${alert.id} (${classificationsOf(alert).toSorted().join(', ')})`;
}

const MOST_KNOWN_ALERTS = 32;

/** A node's alerts at the grant, in a form small enough to keep for every node. */
export function knownAlertsOf(alerts: readonly Alert[]): string {
  return [...new Set(alerts.map((alert) => shortHash(describeAlert(alert))))].slice(0, MOST_KNOWN_ALERTS).join(' ');
}

export function alertsSince(knownAlerts: string | undefined, alerts: readonly Alert[]): Alert[] {
  return alerts.filter((alert) => !knownAlerts?.includes(shortHash(describeAlert(alert))));
}
