import type { MultiNodeMaintenanceResult, MultiNodeMaintenanceStatus } from '../../../client/index.js';
import { isFinal } from '../../../core/operation/record.js';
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

export interface Period {
  from: number;
  to: number;
}

export interface Span extends Period {
  phase: string;
}

export function periodOf(subject: Tracked, now: number): Period {
  return { from: Number(subject.createTime), to: isFinal(stateOf(subject)) ? Number(subject.updateTime) : now };
}

/** The time that a node spent in each phase, until it was back in service or a repair took it. */
export function spansOf({ timeline }: MultiNodeMaintenanceResult, end: number): Span[] {
  return timeline
    .map(({ phase, time }, at) => ({
      phase: wordFor(phase),
      from: Number(time),
      to: Number(timeline[at + 1]?.time ?? end),
    }))
    .filter(({ phase, from, to }) => to > from && phase !== 'returned' && phase !== 'moved');
}

/** A node is out of service from its mark, when new work can no longer land on it, to its return. */
export function outOfServiceMs(spans: readonly Span[]): number {
  return spans.reduce(
    (sum, { phase, from, to }) => (phase === 'waiting' || phase === 'booked' ? sum : sum + to - from),
    0,
  );
}

export function gpuHoursOf({ operations, gpusPerTray, now }: Report): number {
  const trayMs = operations.flatMap((operation) =>
    operation.results
      .filter(({ kind }) => kind === 'NODE_KIND_COMPUTE')
      .map((tray) => outOfServiceMs(spansOf(tray, periodOf(operation, now).to))),
  );
  return (trayMs.reduce((sum, ms) => sum + ms, 0) * gpusPerTray) / 3_600_000;
}

/** Where the trays' time went, in GPU-hours. */
export function splitOf({ operations, gpusPerTray, now }: Report): TrayTime {
  const times = operations.map((operation) => {
    const nodes = operation.results.map(({ kind, timeline }) => ({
      kind: wordFor(kind),
      timeline: timeline.map(({ phase, time }) => [wordFor(phase), Number(time)] as const),
    }));
    return trayTimeOf(nodes, periodOf(operation, now).to);
  });
  const gpuHours = (use: keyof TrayTime): number =>
    (times.reduce((sum, time) => sum + time[use], 0) * gpusPerTray) / 3_600_000;
  return Object.fromEntries(TRAY_USES.map((use) => [use, gpuHours(use)])) as TrayTime;
}

const URGENCY = ['held', 'updating', 'draining', 'guarded', 'returning', 'booked', 'waiting'];

/** An operation as one lane: at each moment, the most urgent phase that any of its nodes was in. */
export function overallSpans(operation: MultiNodeMaintenanceStatus, now: number): Span[] {
  const spans = operation.results.flatMap((node) => spansOf(node, periodOf(operation, now).to));
  const distinct = [...new Map(spans.map((span) => [`${span.phase} ${span.from} ${span.to}`, span])).values()];
  const times = [...new Set(distinct.flatMap(({ from, to }) => [from, to]))].sort((a, b) => a - b);
  const lane: Span[] = [];
  for (const [at, from] of times.entries()) {
    const present = new Set(distinct.filter((span) => span.from <= from && from < span.to).map(({ phase }) => phase));
    const phase = URGENCY.find((urgent) => present.has(urgent));
    const [last, to] = [lane.at(-1), times[at + 1] ?? from];
    if (last && last.phase === phase && last.to === from) last.to = to;
    else if (phase) lane.push({ phase, from, to });
  }
  return lane;
}
