// The views at sizes that no simulated site needs to reach.
import { stripVTControlCharacters as plain } from 'node:util';
import { expect, test } from 'vitest';
import { fleetView } from '../../src/cli/views/fleet.js';
import { progressView, stepsOf } from '../../src/cli/views/progress.js';
import { gpuHoursOf, overallSpans } from '../../src/cli/views/report/figures.js';
import { reportPage } from '../../src/cli/views/report/page.js';
import { rolloutProgressView } from '../../src/cli/views/rollout-progress.js';
import { FleetMap, MultiNodeMaintenanceStatus } from '../../src/gen/mnme/v1/maintenance.js';
import { RolloutStatus } from '../../src/gen/mnme/v1/rollout.js';

const HOUR = 3_600_000;
const times = (length, make) => Array.from({ length }, (_, at) => make(at));
const idOf = (number) => `fm100ht${String(number).padEnd(52, 'a')}`;
/** One phase an hour. */
const node = (number, phases, rest = {}) => ({
  nodeId: idOf(number),
  kind: 'NODE_KIND_COMPUTE',
  phase: `NODE_PHASE_${phases.at(-1).toUpperCase()}`,
  timeline: phases.map((phase, at) => ({ phase: `NODE_PHASE_${phase.toUpperCase()}`, time: new Date(at * HOUR) })),
  ...rest,
});
const head = (id, state) => ({
  id: { value: id },
  summary: `firmware on ${idOf(1)}`,
  status: { state, stateReason: { outcomeMsg: `waiting for \x1b[2J ${times(9, idOf).join(', ')}` } },
  createTime: new Date(0),
  updateTime: new Date(5 * HOUR),
});
const operation = (id, state, results) => MultiNodeMaintenanceStatus.create({ ...head(id, state), results });
const WHOLE = ['waiting', 'draining', 'guarded', 'updating', 'returning', 'returned'];
const rollout = (units) => RolloutStatus.create({ ...head('rollout', 'In Progress'), units });
const unit = (at, state) => ({ wave: Math.ceil(at / 10), label: `r${at}`, state, operationId: { value: `op-${at}` } });

test('a map of 3,000 racks is small on the wire and on the screen, and a held rack is never folded away', () => {
  const traysOf = (at) => (at === 2999 ? 'H' : at < 100 ? 'd' : '.').padEnd(18, '.');
  const racks = times(3000, (at) => ({
    id: `r${at}`,
    trays: traysOf(at),
    switches: '.'.repeat(9),
    powerShelves: '.'.repeat(8),
  }));
  const map = FleetMap.create({ site: {}, racks });
  expect(FleetMap.encode(map).finish().length).toBeLessThan(160_000);
  const text = plain(fleetView(map, { columns: 80, rows: 24 }));
  expect(text.split('\n').length).toBeLessThan(45);
  expect(text).toMatch(/^r2999 +H\.{17} /m);
  expect(text).toContain('69 more with work or alerts, 2,899 quiet');
  expect(text).toContain('104,899 serving');
  expect(plain(fleetView(map, { columns: 80, rows: 24 }, true)).match(/^r\d+ /gm)).toHaveLength(3000);
});

test.for([
  [20, 3],
  [40, 12],
  [80, 24],
  [200, 60],
])('progress fits a terminal of %i by %i', ([columns, rows]) => {
  const nodes = times(500, (at) => node(at, WHOLE.slice(0, 2 + (at % 4)), { note: `it depends on ${idOf(0)}\n` }));
  const frames = [
    progressView(operation('op', 'In Progress', nodes), 6 * HOUR, { columns, rows }),
    rolloutProgressView(rollout(times(300, (at) => unit(at, 'In Progress'))), new Map(), HOUR, { columns, rows }),
  ];
  for (const frame of frames) {
    expect(frame).not.toContain('\x1b[2J');
    const lines = plain(frame).split('\n');
    expect(lines).toHaveLength(rows);
    expect(Math.max(...lines.map(({ length }) => length))).toBeLessThanOrEqual(columns);
  }
});

test('an operation that queues again begins its steps anew', () => {
  const again = operation('op', 'Scheduled', [
    node(1, ['waiting', 'draining', 'guarded', 'returning', 'returned', 'waiting']),
  ]);
  expect(stepsOf(again).map(({ done }) => done)).toEqual([0, 0, 0, 0, 0]);
});

test('GPU-hours count trays from their mark to their return, and a held one until now', () => {
  const held = operation('op', 'Held', [
    node(1, WHOLE),
    node(2, ['waiting', 'draining', 'guarded', 'held']),
    node(3, WHOLE, { kind: 'NODE_KIND_SWITCH' }),
  ]);
  expect(gpuHoursOf({ subject: held, operations: [held], gpusPerTray: 4, now: 10 * HOUR })).toBe((4 + 9) * 4);
  expect(overallSpans(held, 10 * HOUR).map(({ phase, to }) => `${phase} ${to / HOUR}`)).toEqual([
    'waiting 1',
    'draining 2',
    'guarded 3',
    'held 10',
  ]);
});

test("a rollout's report has a lane for each of 3,500 nodes, with only trouble unfolded", () => {
  const stateOf = (at) => (at === 7 ? 'Held' : 'Completed');
  const operations = times(100, (at) =>
    operation(
      `op-${at}`,
      stateOf(at),
      times(35, (slot) => node(at * 35 + slot, WHOLE)),
    ),
  );
  const units = [...times(100, (at) => unit(at, stateOf(at))), { label: 'r<100>', state: 'Completed', skipped: true }];
  const page = reportPage({ subject: rollout(units), operations, gpusPerTray: 4, now: 6 * HOUR });
  expect(page.match(/<code title="fm100/g)).toHaveLength(3500);
  expect(page.match(/<details open>/g)).toHaveLength(1);
  expect(page).toMatch(/>up to date<\/td><td[^>]*>1<\/td><td[^>]*>r&#60;100&#62;</);
  expect(page.length).toBeLessThan(4_000_000);
});
