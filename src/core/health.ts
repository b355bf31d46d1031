export interface Alert {
  id: string;
  classifications: string[];
}

/** What a source reports for a node that it should know about but has no report on. */
export const UNKNOWN_HEALTH: Alert = { id: 'UnknownHealth', classifications: ['UnknownHealth'] };

/** An alert is ignored only if all its classifications are, so that ignoring `Hardware` does not hide a `Leak`. */
export function blockingAlerts(alerts: readonly Alert[], ignored: readonly string[]): Alert[] {
  return alerts.filter((alert) => !classificationsOf(alert).every((name) => ignored.includes(name)));
}

export function classificationsOf({ classifications }: Alert): string[] {
  return classifications.length > 0 ? classifications : ['Unclassified'];
}
