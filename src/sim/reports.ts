import type { HealthProbeAlert } from '../gen/nico/health.js';
import type { SimNode } from './fleet.js';

const MARK_PREFIX = 'mnme.';

/** The operation that a report's source names, if the report is one of mnme's marks. */
export function operationOf(source: string): string | undefined {
  return source.startsWith(MARK_PREFIX) ? source.slice(MARK_PREFIX.length).split('@')[0] : undefined;
}

export function marksOn(node: SimNode): string[] {
  return [...new Set([...(node.reports?.keys() ?? [])].flatMap((source) => operationOf(source) ?? []))];
}

/** The aggregate that NICo shows and acts on. A Replace report hides everything else. */
export function alertsOn(node: SimNode): HealthProbeAlert[] {
  const entries = [...(node.reports?.values() ?? [])];
  const replacement = entries.find(({ mode }) => mode === 'Replace');
  if (replacement) return replacement.report?.alerts ?? [];
  return merged([...entries.flatMap(({ report }) => report?.alerts ?? []), ...symptomsOf(node)]);
}

export function allocationIsBlocked(node: SimNode): boolean {
  return alertsOn(node).some(({ classifications }) => classifications.includes('PreventAllocations'));
}

/** Maintenance raises alerts of its own. */
function symptomsOf({ kind, power, flash, hung }: SimNode): HealthProbeAlert[] {
  if (kind !== 'compute') return [];
  if (power === 'off') return [{ id: 'PoweredOff', message: 'the host is powered off', classifications: [] }];
  return flash?.activating || hung ? [{ id: 'HeartbeatTimeout', message: 'scout is silent', classifications: [] }] : [];
}

function merged(alerts: readonly HealthProbeAlert[]): HealthProbeAlert[] {
  const byKey = new Map<string, HealthProbeAlert>();
  for (const alert of alerts) {
    const key = JSON.stringify([alert.id, alert.target]);
    const classifications = new Set([...(byKey.get(key)?.classifications ?? []), ...alert.classifications]);
    byKey.set(key, { ...alert, classifications: [...classifications] });
  }
  return [...byKey.values()];
}
