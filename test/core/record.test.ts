import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { latestOf } from '../../src/core/audit.js';
import { CostSum, staysOf } from '../../src/core/record/cost.js';
import { listingOf } from '../../src/core/record/listing.js';
import { acceptanceOf, isOver, newsIn } from '../../src/core/record/news.js';
import { asLost, asTerminated } from '../../src/core/record/sights.js';
import { storyAfter } from '../../src/core/record/story.js';
import { changedNodes } from '../../src/core/rollout/changed.js';

const HOUR = 3_600_000;
const entry = (at, action, more = {}) => ({ at, caller: { name: 'ada' }, action, values: {}, reason: '', ...more });

/** "waiting 0, held 5" */
function node(id, steps, outcome = 'pending', more = {}) {
  const timeline = steps.split(', ').map((step) => [step.split(' ')[0], Number(step.split(' ')[1])]);
  const results = [{ activity: 'firmware', outcome }];
  return { id, kind: 'compute', target: true, phase: timeline.at(-1)[0], timeline, results, causes: [], ...more };
}

function operation(state, changedAt, nodes, more = {}) {
  const record = {
    id: 'a',
    state,
    reason: state,
    changedAt,
    revision: changedAt,
    audit: [entry(0, 'schedule')],
    nodes,
  };
  return {
    id: 'a',
    subject: 'operation',
    summary: '',
    bypasses: [],
    timing: { from: 0, isPatient: false },
    record: { ...record, ...more },
  };
}

function rollout(state, changedAt, units) {
  const record = { state, reason: state, changedAt, revision: changedAt, audit: [entry(0, 'rollout')], units };
  return { id: 'r', subject: 'rollout', summary: '', bypasses: [], timing: { from: 0, isPatient: false }, record };
}

/** As the follower does it, through JSON as the store does. */
function follow(first, ...sights) {
  const events = acceptanceOf(first);
  let story = storyAfter(undefined, events);
  for (const seen of sights) {
    const news = JSON.parse(JSON.stringify(newsIn(story, seen, true)));
    events.push(...news);
    story = storyAfter(story, news);
  }
  expect(storyAfter(undefined, events)).toEqual(story);
  return { story, events };
}

const accepted = operation('Scheduled', 0, [node('t', 'waiting 0')]);
const flashing = operation('In Progress', 2, [node('t', 'waiting 0, draining 1, updating 2', 'running')], {
  touched: true,
});
const completed = operation('Completed', 4, [node('t', 'waiting 0, draining 1, updating 2, returned 4', 'succeeded')], {
  touched: true,
});
const afterReset = (state, at, steps, outcome = 'not-run') =>
  operation(state, at, [node('t', steps, outcome)], { wasReset: true, touched: false });

test('however seldom a run is seen, its story is what the run says', () => {
  const phases = fc.constantFrom('draining', 'guarded', 'updating', 'held', 'returned');
  const step = fc.record({
    ids: fc.subarray(['a', 'b', 'c']),
    phase: phases,
    outcome: fc.constantFrom('running', 'failed', 'succeeded'),
    note: fc.option(fc.string(), { nil: undefined }),
    isOrder: fc.boolean(),
    ms: fc.integer({ min: 0, max: 1 }),
    isSeen: fc.boolean(),
  });
  const holds = (steps) => {
    const first = operation('Scheduled', 0, [node('a', 'waiting 0'), node('b', 'waiting 0')]);
    const run = structuredClone(first);
    const { record } = run;
    const sights = steps.flatMap(({ ids, phase, outcome, note, isOrder, ms, isSeen }, at) => {
      Object.assign(record, { state: 'In Progress', reason: `step ${at}`, changedAt: record.changedAt + ms });
      if (ids.includes('c') && record.nodes.length === 2) record.nodes.push(node('c', `waiting ${record.changedAt}`));
      for (const one of record.nodes.filter(({ id }) => ids.includes(id))) {
        if (one.phase !== phase) one.timeline.push([phase, record.changedAt]);
        Object.assign(one, { phase, note, results: [{ activity: 'firmware', outcome }] });
      }
      if (isOrder) record.audit.push(entry(record.changedAt, 'retry'));
      return isSeen ? [structuredClone(run)] : [];
    });
    const { story } = follow(first, ...sights, run);
    expect(story.record).toEqual(record);
    expect(newsIn(story, run, true)).toEqual([]);
  };
  fc.assert(fc.property(fc.array(step, { maxLength: 12 }), holds), { seed: 18, numRuns: 300 });
});

test('nodes that move together share an event, and a step that changes nothing is none', () => {
  const rack = (steps) => Array.from({ length: 18 }, (_, at) => node(`t${at}`, steps));
  const draining = operation('In Progress', 1, rack('waiting 0, draining 1'));
  const { events } = follow(operation('Scheduled', 0, rack('waiting 0')), draining, {
    ...draining,
    record: { ...draining.record, revision: 99 },
  });
  expect(events.map(({ kind }) => kind)).toEqual(['accepted', 'audited', 'phase', 'status']);
});

describe('a reset takes nothing from a story', () => {
  test('what has ended keeps its end, and gains an entry', () => {
    const { story } = follow(accepted, completed, afterReset('Failed', 9, 'waiting 0'));
    expect(story.record).toEqual({ ...completed.record, audit: [entry(0, 'schedule'), expect.anything()] });
    expect(story.record.audit[1]).toMatchObject({ action: 'reset', caller: { verified: false } });
  });

  test('a job that was running is unknown, and its node may have changed', () => {
    const { story } = follow(accepted, flashing, afterReset('Held', 6, 'waiting 0, draining 5, held 6'));
    expect(story.record.nodes).toMatchObject([
      { ...node('t', 'waiting 0, draining 1, updating 2, draining 5, held 6'), results: [{ outcome: 'unknown' }] },
    ]);
    expect(changedNodes(story.record)).toHaveLength(1);
  });

  test('ended work shows as Held while a later run holds nodes, and then ends as it first did', () => {
    const held = afterReset('Held', 9, 'waiting 0, draining 8, held 9');
    expect(isOver(follow(accepted, completed, held).story)).toBe(false);
    const { story } = follow(accepted, completed, held, afterReset('Failed', 10, 'waiting 0, held 9, returned 10'));
    expect(story.record).toMatchObject({ state: 'Completed', changedAt: 4, touched: true });
    expect(story.record.nodes).toMatchObject([{ phase: 'returned', results: [{ outcome: 'succeeded' }] }]);
  });

  test('a rollout keeps the units that it has forgotten, and not those that it tries again', () => {
    const [pending, done] = [{ state: 'Scheduled' }, { state: 'Completed', wave: 0 }];
    const again = { state: 'Scheduled', attempt: 1 };
    const sights = [rollout('In Progress', 1, [done, done]), rollout('Held', 2, [pending, again])];
    expect(follow(rollout('Scheduled', 0, [pending, pending]), ...sights).story.record.units).toEqual([done, again]);
  });
});

test.for([
  ['terminated before it started', asTerminated(accepted, 7), 'Failed', 7],
  ['terminated at work', asTerminated(flashing, 7), 'In Progress', undefined],
  ['terminated after its end', asTerminated(completed, 7), 'Completed', 4],
  ['a terminated rollout', asTerminated(rollout('In Progress', 1, []), 7), 'Failed', 7],
  ['deleted while open', asLost(flashing, 7), 'Failed', 7],
  ['deleted after its end', asLost(completed, 7), 'Completed', 4],
])('%s', ([, story, state, endedAt]) => {
  expect(listingOf(story)).toMatchObject({ state, endedAt });
});

test('the record keeps every refused order, and a status lists the latest', () => {
  const refused = Array.from({ length: 120 }, (_, at) => entry(at + 1, 'retry', { dropped: 'no' }));
  const listing = (to) => operation('Held', to, [], { audit: [entry(0, 'schedule'), ...refused.slice(to - 50, to)] });
  const { audit } = follow(accepted, listing(50), listing(90), listing(120), listing(90)).story.record;
  expect([audit.slice(1), latestOf(audit)]).toEqual([refused, listing(120).record.audit]);
});

test("a period's cost counts only trays, only their time inside it, and each operation once", () => {
  const nodes = [
    node('a', `waiting 0, draining ${HOUR}, held ${5 * HOUR}`),
    node('b', `draining ${HOUR}, returned ${4 * HOUR}`),
    node('s', 'held 0', 'pending', { kind: 'switch' }),
  ];
  const stays = JSON.parse(JSON.stringify(staysOf(operation('Held', 5 * HOUR, nodes))));
  const sum = new CostSum({
    since: 3 * HOUR,
    until: 10 * HOUR,
    gpusPerTray: 4,
    groupOf: (id) => (id === 'a' ? 'r1' : ''),
  });
  for (const id of ['a', 'a']) sum.add({ id, state: 'Held', stays });
  expect(sum.result()).toMatchObject({
    total: { operations: 1, trays: 2, gpuHours: 32, heldGpuHours: 20 },
    groups: [
      { name: 'r1', gpuHours: 28 },
      { name: '(none)', gpuHours: 4 },
    ],
  });
});

test("a recovery that could not read its operation takes nothing from the operation's story", () => {
  const known = operation('Held', 5, [node('t1', 'waiting 0, updating 2, held 5', 'succeeded')]);
  const seen = operation('Failed', 9, [node('t1', 'waiting 0, draining 8, returned 9', 'not-run')], { wasLost: true });
  expect(storyAfter(known, newsIn(known, seen, true)).record.nodes).toMatchObject([
    { phase: 'returned', results: [{ outcome: 'succeeded' }] },
  ]);
});
