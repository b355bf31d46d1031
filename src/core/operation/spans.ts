// How long nodes spent in each phase, and what that cost.

export interface Period {
  from: number;
  to: number;
}

export interface Span extends Period {
  phase: string;
}

/** The time that a node spent in each phase, until it was back in service or a repair took it. */
export function spansIn(timeline: readonly (readonly [phase: string, at: number])[], end: number): Span[] {
  return timeline
    .map(([phase, from], at) => ({ phase, from, to: timeline[at + 1]?.[1] ?? end }))
    .filter(({ phase, from, to }) => to > from && !['returned', 'moved', 'elsewhere'].includes(phase));
}

/** A node is out of service from its mark, when new work can no longer land on it, to its return. */
export function isOutOfService({ phase }: Span): boolean {
  return phase !== 'waiting' && phase !== 'booked';
}

export function outOfServiceMs(spans: readonly Span[]): number {
  return spans.filter(isOutOfService).reduce((sum, { from, to }) => sum + to - from, 0);
}

const URGENCY = ['held', 'taken', 'updating', 'draining', 'guarded', 'returning', 'booked', 'waiting'];

/** Many nodes as one lane: at each moment, the most urgent phase that any of them was in. */
export function mergeSpans(spans: readonly Span[]): Span[] {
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
