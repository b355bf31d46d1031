// What maintenance cost over a period.
import type { MultiNodeMaintenanceStatus } from '../../client/index.js';
import { outOfServiceMs, periodOf, spansOf } from './report/figures.js';
import { amountOf, stateOf, table, tally, timeOf } from './style.js';

export interface Cost {
  name: string;
  operations: number;
  trays: number;
  gpuHours: number;
  /** The part of `gpuHours` for which trays waited for a person. */
  heldGpuHours: number;
}

export interface CostReport {
  since: string;
  until: string;
  states: string;
  by?: string;
  total: Cost;
  groups: Cost[];
}

export interface CostQuestion {
  since: Date;
  now: number;
  gpusPerTray: number;
  by?: { name: string; groupOf(nodeId: string): string };
}

/** An operation that began before the period counts from the period's start. */
export function costOf(
  operations: readonly MultiNodeMaintenanceStatus[],
  { since, now, gpusPerTray, by }: CostQuestion,
): CostReport {
  const stays = operations.flatMap((operation) =>
    operation.results.flatMap((node) => {
      const spans = spansOf(node, periodOf(operation, now).to)
        .filter(({ to }) => to > Number(since))
        .map((span) => ({ ...span, from: Math.max(span.from, Number(since)) }));
      const [ms, heldMs] = [outOfServiceMs(spans), outOfServiceMs(spans.filter(({ phase }) => phase === 'held'))];
      return node.kind === 'NODE_KIND_COMPUTE' && ms > 0
        ? { operation, tray: node.nodeId, gpus: node.gpus ?? gpusPerTray, ms, heldMs }
        : [];
    }),
  );
  const sum = (name: string, some: typeof stays): Cost => {
    const gpuHours = (key: 'ms' | 'heldMs'): number =>
      some.reduce((gpuMs, stay) => gpuMs + stay[key] * stay.gpus, 0) / 3_600_000;
    const distinct = (key: 'operation' | 'tray'): number => new Set(some.map((stay) => stay[key])).size;
    return {
      name,
      operations: distinct('operation'),
      trays: distinct('tray'),
      gpuHours: gpuHours('ms'),
      heldGpuHours: gpuHours('heldMs'),
    };
  };
  const groups = new Map<string, typeof stays>();
  for (const stay of by ? stays : []) {
    const name = by?.groupOf(stay.tray) || '(none)';
    groups
      .set(name, groups.get(name) ?? [])
      .get(name)
      ?.push(stay);
  }
  return {
    since: timeOf(since),
    until: timeOf(new Date(now)),
    states: tally(operations.map(stateOf)),
    by: by?.name,
    total: sum('total', stays),
    groups: [...groups].map(([name, some]) => sum(name, some)).sort((a, b) => b.gpuHours - a.gpuHours),
  };
}

export function costView({ since, until, states, by = 'site', total, groups }: CostReport): string {
  const hours = (amount: number): string =>
    amount.toLocaleString('en', amount < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
  const rows = [...groups, total].map((cost) => [
    cost.name,
    amountOf(cost.operations),
    amountOf(cost.trays),
    hours(cost.gpuHours),
    hours(cost.heldGpuHours),
  ]);
  return [
    `Operations from ${since} to ${until}: ${states || 'none'}`,
    '',
    table([by.toUpperCase(), 'OPERATIONS', 'TRAYS', 'GPU-HOURS OUT', 'OF THOSE HELD'], rows),
  ].join('\n');
}
