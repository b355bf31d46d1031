// What remediation has done over some time.

export interface RemediationSummary {
  faults: number;
  /** How many faults each remedy has mended. */
  mendedBy: Record<string, number>;
  /** From the fault to the node's return, for the middle one of those that were mended. */
  medianMendMs?: number;
  /** The nodes that have had several faults, worst first. */
  repeaters: [node: string, faults: number][];
}

/** A remedy, as the API lists it. */
export interface Attempt {
  nodeId: string;
  remedy: string;
  outcome: string;
  faultTime?: Date;
  endTime?: Date;
}

export function summariseRemedies(attempts: readonly Attempt[]): RemediationSummary {
  const faults = new Map<string, Set<number>>();
  const mendedBy = new Map<string, number>();
  for (const { nodeId, faultTime } of attempts)
    faults.set(nodeId, (faults.get(nodeId) ?? new Set<number>()).add(Number(faultTime)));
  const mended = attempts.filter(({ outcome }) => outcome === 'mended');
  for (const { remedy } of mended) mendedBy.set(remedy, (mendedBy.get(remedy) ?? 0) + 1);
  const times = mended.map(({ faultTime, endTime }) => Number(endTime) - Number(faultTime)).sort((a, b) => a - b);
  const counts = [...faults].map(([node, { size }]): [string, number] => [node, size]);
  return {
    faults: counts.reduce((sum, [, size]) => sum + size, 0),
    mendedBy: Object.fromEntries(mendedBy),
    medianMendMs: times[Math.floor(times.length / 2)],
    repeaters: counts.filter(([, size]) => size > 1).sort((a, b) => b[1] - a[1]),
  };
}
