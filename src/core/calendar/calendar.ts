// When hardware work may begin. Time zones change with the tz database, so no workflow may call this.
import { isWhere } from '../site/labels.js';
import type { SiteNode } from '../site/node.js';
import { DAY } from '../time.js';
import { describeOpeningOf, nextOpeningOf, type Window } from './openings.js';

export interface Freeze {
  from: number;
  to: number;
  reason: string;
}

export interface Calendar {
  windows: readonly Window[];
  freezes: readonly Freeze[];
}

/** A stretch of time in which work may begin. `why` says what it had to wait for, if anything. */
export interface OpenTime {
  from: number;
  until: number;
  why?: string;
  isAfterFreeze?: boolean;
}

/** Windows repeat each week, and two zones' clocks each year. */
const SEARCH_MS = 372 * DAY;

/** For each kind of node among these, the windows of which one must be open. A node that no window names needs none. */
export function windowsFor({ windows }: Calendar, nodes: readonly SiteNode[]): Window[][] {
  const sets = new Map<string, Window[]>();
  for (const node of windows.length > 0 ? nodes : []) {
    const own = windows.filter(({ where = {} }) => isWhere(node, where));
    if (own.length > 0) sets.set(own.map((window) => windows.indexOf(window)).join(), own);
  }
  return [...sets.values()];
}

/** The first time from `earliest` on at which every set has a window open, outside all freezes. Nothing if never. */
export function nextOpenTime(
  sets: readonly Window[][],
  freezes: readonly Freeze[],
  earliest: number,
): OpenTime | undefined {
  let cause: Pick<OpenTime, 'why' | 'isAfterFreeze'> = {};
  for (let from = earliest, searchEnd = earliest + SEARCH_MS; from < searchEnd;) {
    const freeze = freezeAt(freezes, from);
    if (freeze) {
      cause = {
        why: `the freeze "${freeze.reason}" ends at ${new Date(freeze.to).toISOString()}`,
        isAfterFreeze: true,
      };
      [from, searchEnd] = [freeze.to, freeze.to + SEARCH_MS];
      continue;
    }
    const openings = sets.flatMap((set) => nextOpeningOf(set, from) ?? []);
    if (openings.length < sets.length) return undefined;
    const [last] = openings.toSorted((a, b) => b.from - a.from);
    if (!last || last.from <= from) {
      const ends = [
        ...openings.map(({ until }) => until),
        ...freezes.map((one) => one.from).filter((start) => start > from),
      ];
      return { from, until: Math.min(...ends), ...cause };
    }
    cause = { ...cause, why: `${cause.isAfterFreeze ? 'after a freeze, ' : ''}the ${describeOpeningOf(last)}` };
    from = last.from;
  }
  return undefined;
}

export function freezeAt(freezes: readonly Freeze[], time: number): Freeze | undefined {
  return freezes.find(({ from, to }) => from <= time && time < to);
}
