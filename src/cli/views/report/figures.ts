import type { MultiNodeMaintenanceResult, MultiNodeMaintenanceStatus } from '../../../client/index.js';
import { isFinal } from '../../../core/operation/record.js';
import { mergeSpans, outOfServiceMs, spansIn, type Period, type Span } from '../../../core/operation/spans.js';
import { TRAY_USES, trayTimeOf, type TrayTime } from '../../../core/operation/tray-time.js';
import type { RolloutStatus } from '../../../gen/mnme/v1/rollout.js';
import { stateOf, wordFor, type Tracked } from '../style.js';

export interface Report {
  subject: MultiNodeMaintenanceStatus | RolloutStatus;
  /** The operation itself, or a rollout's operations and their repairs. */
  operations: MultiNodeMaintenanceStatus[];
  gpusPerTray: number;
  now: number;
}

export { outOfServiceMs, type Period, type Span };

export function periodOf(subject: Tracked, now: number): Period {
  return { from: Number(subject.createTime), to: isFinal(stateOf(subject)) ? Number(subject.updateTime) : now };
}

export function spansOf({ timeline }: MultiNodeMaintenanceResult, end: number): Span[] {
  return spansIn(
    timeline.map(({ phase, time }) => [wordFor(phase), Number(time)]),
    end,
  );
}

export function gpuHoursOf({ operations, gpusPerTray, now }: Report): number {
  const gpuMs = operations.flatMap((operation) =>
    operation.results
      .filter(({ kind }) => kind === 'NODE_KIND_COMPUTE')
      .map((tray) => (tray.gpus ?? gpusPerTray) * outOfServiceMs(spansOf(tray, periodOf(operation, now).to))),
  );
  return gpuMs.reduce((sum, ms) => sum + ms, 0) / 3_600_000;
}

/** Where the trays' time went, in GPU-hours. */
export function splitOf({ operations, gpusPerTray, now }: Report): TrayTime {
  const times = operations.map((operation) => {
    const nodes = operation.results.map(({ kind, gpus = gpusPerTray, timeline }) => ({
      kind: wordFor(kind),
      weight: gpus,
      timeline: timeline.map(({ phase, time }) => [wordFor(phase), Number(time)] as const),
    }));
    return trayTimeOf(nodes, periodOf(operation, now).to);
  });
  const gpuHours = (use: keyof TrayTime): number => times.reduce((sum, time) => sum + time[use], 0) / 3_600_000;
  return Object.fromEntries(TRAY_USES.map((use) => [use, gpuHours(use)])) as TrayTime;
}

export function overallSpans(operation: MultiNodeMaintenanceStatus, now: number): Span[] {
  return mergeSpans(operation.results.flatMap((node) => spansOf(node, periodOf(operation, now).to)));
}
