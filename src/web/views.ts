// The page's other views: what the fleet runs, and when work may run.
import type { Backend } from '../api/backend.js';
import { expectedEndOf } from '../api/rollouts-end.js';
import { orUnavailable } from '../api/service.js';
import { nextOpenTime, type Freeze } from '../core/calendar/calendar.js';
import type { Window } from '../core/calendar/openings.js';
import { DRIFT_STATES } from '../core/drift/compare.js';
import type { VersionsView, CalendarView } from '../core/fleet-page.js';
import { unpack, keyOf } from '../core/ledger/claim.js';
import type { Period } from '../core/operation/spans.js';
import { BY_NUMBER } from '../core/rollout/units.js';
import { describeWhere } from '../core/site/labels.js';
import { shortenIds } from '../core/text.js';
import { DAY, MINUTE } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';

const DAYS_SHOWN = 14;
const WORK_SHOWN = 30;

export async function readVersionsView({ store, inventory }: Backend): Promise<VersionsView> {
  const read = await store.bookmark('versions');
  if (!read) return { racks: [] };
  const states = new Map(
    DRIFT_STATES.flatMap((state) => [...unpack(read[state]).keys()].map((key) => [key, state] as const)),
  );
  const racks = new Map<string, VersionsView['racks'][number]['counts']>();
  for (const { id, rack = '' } of (await orUnavailable(inventory.topology())).nodes.values()) {
    const [state, counts] = [states.get(keyOf(id)), racks.get(rack) ?? {}];
    if (state) racks.set(rack, Object.assign(counts, { [state]: (counts[state] ?? 0) + 1 }));
  }
  const { at, manifests, parts } = read;
  return {
    read: { at, manifests, parts },
    racks: [...racks].map(([id, counts]) => ({ id, counts })).sort((a, b) => BY_NUMBER.compare(a.id, b.id)),
  };
}

export async function readCalendarView(backend: Backend): Promise<CalendarView> {
  const { windows, freezes } = backend.calendar();
  const from = siteTime();
  const to = from + DAYS_SHOWN * DAY;
  const open = await backend.store.listStories({ isOpen: true, origin: null }, { limit: WORK_SHOWN });
  const work = open.map(async (story) => {
    const { id, summary, record, timing } = story;
    const waitsUntil =
      story.subject === 'operation' && record.state === 'Scheduled' ? story.record.wait?.until : undefined;
    const start = Math.max(from, timing.from, waitsUntil ?? 0);
    const end = (await expectedEndOf(backend, story))?.endsAt ?? start;
    return record.state === 'Held'
      ? []
      : [{ kind: 'work' as const, id, title: shortenIds(summary), spans: [{ from: start, to: Math.max(start, end) }] }];
  });
  return {
    from,
    to,
    rows: [
      ...freezes
        .filter((freeze) => freeze.to > from)
        .map(({ reason, ...span }) => ({ kind: 'freeze' as const, title: reason, spans: [span] })),
      ...windows.map((window) => ({
        kind: 'window' as const,
        title: describeWindow(window),
        spans: openTimes(window, freezes, { from, to }),
      })),
      ...(await Promise.all(work)).flat(),
    ],
  };
}

function describeWindow({ days, from, to, zone, where }: Window): string {
  const clock = (minutes: number): string => new Date(minutes * MINUTE).toISOString().slice(11, 16);
  return `${days.join(', ')} ${clock(from)} to ${clock(to)} ${zone}${where ? `, for ${describeWhere(where)}` : ''}`;
}

/** When work may begin in it. It always has the next time, however far off. */
function openTimes(window: Window, freezes: readonly Freeze[], { from, to }: Period): Period[] {
  const spans: Period[] = [];
  for (let time = from; time < to;) {
    const open = nextOpenTime([[window]], freezes, time);
    if (!open) break;
    spans.push({ from: open.from, to: open.until });
    time = Math.max(open.until, time + MINUTE);
  }
  return spans;
}
