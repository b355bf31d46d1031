// Where the time of an operation's trays went, for the report and the metrics.

/** `working`: closed, with a user still on it. `idle`: empty, and waiting for the others. */
export const TRAY_USES = ['booked', 'working', 'idle', 'updating', 'checking', 'held'] as const;

/** In milliseconds, summed over the trays. */
export type TrayTime = Record<(typeof TRAY_USES)[number], number>;

interface Timed {
  kind: string;
  /** How many times it counts, such as once for each GPU. */
  weight?: number;
  timeline: readonly (readonly [phase: string, since: number])[];
}

/** A tray that is only guarded counts as being updated while any node of its operation is. So does a taken one. */
export function trayTimeOf(nodes: readonly Timed[], end: number): TrayTime {
  const spansOf = ({ timeline, weight = 1 }: Timed): { phase: string; from: number; to: number; weight: number }[] =>
    timeline.map(([phase, from], at) => ({
      phase: phase === 'taken' ? 'updating' : phase,
      from,
      to: timeline[at + 1]?.[1] ?? end,
      weight,
    }));
  const work = merged(nodes.flatMap(spansOf).filter(({ phase }) => phase === 'updating'));
  const firstWork = work[0]?.from ?? Infinity;

  const time: TrayTime = { booked: 0, working: 0, idle: 0, updating: 0, checking: 0, held: 0 };
  for (const { phase, from, to, weight } of nodes.filter(({ kind }) => kind === 'compute').flatMap(spansOf)) {
    if (phase === 'booked' || phase === 'updating' || phase === 'held') time[phase] += weight * (to - from);
    if (phase === 'draining') time.working += weight * (to - from);
    if (phase !== 'guarded' && phase !== 'returning') continue;
    const idle = Math.max(0, Math.min(to, firstWork) - from);
    const updating = work.reduce(
      (sum, span) => sum + Math.max(0, Math.min(to, span.to) - Math.max(from, span.from)),
      0,
    );
    time.idle += weight * idle;
    time.updating += weight * updating;
    time.checking += weight * (to - from - idle - updating);
  }
  return time;
}

function merged(spans: readonly { from: number; to: number }[]): { from: number; to: number }[] {
  const result: { from: number; to: number }[] = [];
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    const last = result.at(-1);
    if (last && from <= last.to) last.to = Math.max(last.to, to);
    else result.push({ from, to });
  }
  return result;
}
