// The rules of an operation, one transition at a time.
import { describe, expect, test } from 'vitest';
import { queueAgain } from '../../src/core/operation/admit.js';
import { confirmImpact, endRound, recordRefusal } from '../../src/core/operation/apply.js';
import { nodesToDrain, stopIfRejected } from '../../src/core/operation/before-drain.js';
import { recordResult } from '../../src/core/operation/causes.js';
import { advanceDrain, newDrain } from '../../src/core/operation/drain.js';
import { objectionToRetry, startRetry } from '../../src/core/operation/hold.js';
import { nextOpeningReportAt, nodesToKeepClosed, recordOpenings } from '../../src/core/operation/openings.js';
import { requestStop, setPhase } from '../../src/core/operation/operation.js';
import { takeOrder } from '../../src/core/operation/orders.js';
import { explain } from '../../src/core/operation/reasons.js';
import {
  closeResults,
  finish,
  holdFaultyNodes,
  recordHealthSeen,
  recordMarksSeen,
} from '../../src/core/operation/release.js';
import { batchesOf, stagesOf } from '../../src/core/operation/stages.js';
import { idsIn, idsOf, nodeOf, operationOn } from './operation-model.js';

const ADMIN = { name: 'admin', verified: true };

function ended(op, id, outcome) {
  op.record.touched = true;
  recordResult(nodeOf(op, id), op.input.work, { activity: 'firmware', outcome, jobId: 'job', detail: 'why' });
  return op;
}

test('stages come in a fixed order, and shelves one at a time', () => {
  const op = operationOn('t1 s1 p1 p2', { work: { nvos: { manifest: '' }, power: true, nmx: true } });
  const steps = stagesOf(op.record.nodes).map((stage) => `${stage.changes}: ${batchesOf(stage).map(idsOf).join(', ')}`);
  expect(steps).toEqual(['firmware: t1 s1', 'firmware: p1, p2', 'nvos: s1', 'power-off,power-on: t1', 'nmx: s1']);
});

describe('before the drain', () => {
  const [current, old, newer] = [{ matches: 'fully' }, { matches: 'no' }, { matches: 'no', newer: 'it is newer' }];

  test.for([
    ['all are current', { t1: current, t3: current }, {}, ''],
    ['one is current', { t1: current, t3: old }, {}, 't2 s1 t3 p1 p2'],
    ['one would go back', { t1: newer, t3: old }, {}, 't2 s1 t3 p1 p2'],
    ['one matches only in part', { t1: { matches: 'partly' }, t3: current }, {}, 't1 t2 s1 p1 p2'],
    ['one cannot be read', { t3: current }, {}, 't1 t2 s1 p1 p2'],
    ['a repair finds all current', { t1: current, t3: current }, { repairs: ['held'] }, 't1 t2 s1 t3 p1 p2'],
  ])('when %s', ([, seen, request, drained]) => {
    const op = operationOn('t1 t3', { phase: 'waiting', request });
    expect(idsOf(nodesToDrain(op, new Map([['firmware', new Map(Object.entries(seen))]])))).toBe(drained);
  });

  test.for([
    [{ nodes: [{ id: 't1', rejection: 'no', loginRefused: true }] }, /refused the login/],
    [{ nodes: [{ id: 't1', rejection: 'no' }] }, /rejects the manifest/],
    [{ error: 'RMS is away' }, /^$/],
  ])('the reading %j', ([found, reason]) => {
    const op = operationOn('t1');
    stopIfRejected(op, found);
    expect(op.stop?.reason ?? '').toMatch(reason);
  });
});

describe('a drain', () => {
  const busy = { id: 't1', note: 'a job', draining: true, unmarked: false };
  const open = { id: 't1', note: 'not marked yet', draining: false, unmarked: true };
  const silent = { id: 't1', note: 'no answer', draining: false, unmarked: false, unanswered: true };

  test.for([
    ['is over when all are idle', 'fail', [[0, []]], 'guarded'],
    ['waits for a user', 'fail', [[999, [busy]]], 'wait'],
    ['marks an open node again', 'fail', [[0, [open]]], 'wait, guard t1'],
    ['gives up at the grace', 'fail', [[1000, [busy]]], 'given-up'],
    ['does not evict early', 'evict', [[999, [busy]]], 'wait'],
    ['evicts at the grace', 'evict', [[1000, [busy]]], 'wait, evict t1'],
    [
      'gives up on an eviction',
      'evict',
      [
        [1000, [busy]],
        [1500, [busy]],
      ],
      'given-up',
    ],
    ['outlasts the grace if a guard is only silent', 'evict', [[1000, [silent]]], 'wait'],
    [
      'does not wait for that guard for ever',
      'fail',
      [
        [1000, [silent]],
        [3000, [silent]],
      ],
      'given-up',
    ],
  ])('%s', ([, onGraceExpiry, looks, expected]) => {
    const op = operationOn('t1', { phase: 'draining', timings: { onGraceExpiry } });
    const drain = newDrain(op, 1000);
    const {
      kind,
      toGuard = [],
      toEvict = [],
    } = looks.map(([now, unguarded]) => advanceDrain(Object.assign(op, { now }), drain, { unguarded })).at(-1);
    const steps = [kind, ...toGuard.map(({ id }) => `guard ${id}`), ...toEvict.map(({ id }) => `evict ${id}`)];
    expect([steps.join(', '), op.stop?.kind]).toEqual([expected, kind === 'given-up' ? 'failed' : undefined]);
  });
});

describe('before the first change', () => {
  const changed = (op, change) => ({ kind: 'changed', fabrics: [], impact: change(op.input.impact) });

  test.for([
    ['is the same', (impact) => impact, undefined],
    ['has lost a node', (impact) => impact.slice(0, -1), undefined],
    ['has gained a node', (impact) => [...impact, { id: 'new' }], 'requeue'],
    ['has another host under one id', ([first, ...rest]) => [{ ...first, hostname: 'other' }, ...rest], 'requeue'],
  ])('an impact that %s', ([, change, stop]) => {
    const op = operationOn('t1');
    confirmImpact(op, changed(op, change), true);
    expect(op.stop?.kind).toBe(stop);
  });

  test.for([
    [{ kind: 'paused' }, 0, 'requeue'],
    [{ kind: 'busy', on: 'other' }, 0, undefined],
    [{ kind: 'busy', on: 'other' }, 5000, 'failed'],
    [undefined, 0, 'failed'],
  ])("the ledger's answer %j after %i ms", ([answer, now, stop]) => {
    const op = Object.assign(operationOn('t1'), { now });
    recordRefusal(op, 'firmware', answer, 0);
    expect([op.stop?.kind, queueAgain(op)]).toEqual([stop, stop === 'requeue']);
  });
});

describe('the release', () => {
  test.for([
    ['t1', 'succeeded', false, ''],
    ['t1', 'failed', false, 't1'],
    ['t1', 'failed', true, ''],
    ['t1', 'unknown', true, 't1'],
    ['s1', 'failed', false, 't1 t2 s1'],
    ['p1', 'failed', false, 't1 t2 s1 t3 p1 p2'],
  ])('when %s has %s, and release on failure is %s, holds "%s"', ([id, outcome, releaseOnFailure, held]) => {
    const op = ended(operationOn(id, { request: { releaseOnFailure } }), id, outcome);
    holdFaultyNodes(op);
    expect([idsIn(op, 'held'), endRound(op, op.record.nodes)]).toEqual([held, outcome !== 'succeeded']);
  });

  test('lets go of what does not depend on a sick switch, and holds the rest at the deadline', () => {
    const op = ended(operationOn('s1'), 's1', 'succeeded');
    const seen = { unwell: [{ id: 's1', note: 'an alert' }] };
    expect(idsOf(recordHealthSeen(op, seen, 100))).toBe('t3 p1 p2');
    expect(recordHealthSeen(Object.assign(op, { now: 100 }), seen, 100)).toBe('sick');
    holdFaultyNodes(op);
    expect(idsIn(op, 'held')).toBe('t1 t2 s1');
  });

  test.for([
    [{ marked: [] }, 0, 'returned'],
    [{ marked: [{ id: 't1', note: 'still marked' }] }, 0, 'returning'],
    [{ marked: [{ id: 't1', note: 'still marked' }] }, 100, 'held'],
    [{ marked: [], missingGuard: 'slurm' }, 0, 'held'],
  ])('seeing %j at %i leaves the node %s', ([seen, now, phase]) => {
    const op = Object.assign(operationOn('t1', { phase: 'returning' }), { now });
    recordMarksSeen(op, [nodeOf(op, 't1')], { others: [], ...seen }, 100);
    expect(nodeOf(op, 't1').phase).toBe(phase);
  });

  test.for([
    ['succeeded', [], 'Completed'],
    ['failed', [], 'Failed'],
    ['not-run', [], 'Failed'],
    ['succeeded', ['cancelled', 'failed'], 'Cancelled'],
    ['succeeded', ['cancelled', 'forced'], 'Failed'],
    ['succeeded', ['requeue', 'cancelled'], 'Cancelled'],
  ])('a flash that has %s, after the stops %j, ends %s', ([outcome, stops, state]) => {
    const op = ended(operationOn('t1'), 't1', outcome);
    for (const kind of stops) requestStop(op, kind, kind);
    expect(finish(op).state).toBe(state);
  });
});

describe('orders', () => {
  const force = { action: 'force-release', nodes: [], evenIfRunning: false };

  test.for([
    ['Scheduled', { action: 'cancel' }, 'cancelled'],
    ['In Progress', { action: 'cancel' }, /use abort/],
    ['In Progress', { action: 'abort' }, 'cancelled'],
    ['In Progress', { action: 'retry' }, /only a Held/],
    ['Scheduled', force, /use cancel/],
    ['In Progress', force, 'forced'],
    ['Held', { ...force, nodes: ['t9'] }, /does not hold t9/],
    ['Completed', { action: 'abort' }, /has ended/],
  ])('in %s, %j', ([state, order, expected]) => {
    const op = operationOn('t1');
    op.record.state = state;
    const objection = takeOrder(op, { reason: '', ...order }, ADMIN);
    expect(objection ?? op.stop.kind).toMatch(expected);
    expect(op.record.audit.at(-1)).toMatchObject({ action: order.action, dropped: objection });
  });

  test.for([
    [{ kind: 'go' }, undefined],
    [{ kind: 'paused' }, 'the site is paused'],
    [{ kind: 'lent', to: 'x' }, 'repair x is about to take its nodes'],
    [undefined, 'the admission ledger did not answer'],
  ])('a retry that the ledger answers with %j', ([answer, objection]) => {
    const op = ended(operationOn('t1'), 't1', 'failed');
    closeResults(op);
    holdFaultyNodes(op);
    const nodes = [nodeOf(op, 't1')];
    expect(objectionToRetry(op, nodes, answer)).toBe(objection);
    startRetry(op, { answered: false }, nodes, objection);
    expect([nodes[0].phase, nodes[0].results[0].outcome]).toEqual(
      objection ? ['held', 'failed'] : ['guarded', 'pending'],
    );
  });
});

describe('an opened node', () => {
  test.for([
    ['waiting', false],
    ['draining', false],
    ['guarded', true],
    ['updating', true],
    ['held', true],
    ['returning', false],
  ])('is watched for while it is %s: %s', ([phase, isWatched]) => {
    const op = operationOn('t1', { phase: 'waiting' });
    setPhase(op, phase, [nodeOf(op, 't1')]);
    expect(idsOf(nodesToKeepClosed(op))).toBe(isWatched ? 't1' : '');
  });

  test('every minute for ten weeks is reported about once a day', () => {
    const op = operationOn('t1');
    for (; op.now < 70 * 86_400_000; op.now += 60_000)
      if (op.now >= nextOpeningReportAt(op)) recordOpenings(op, [{ id: 't1', guard: 'slurm' }]);
    expect(op.openingReports.count).toBe(99);
    expect(explain(op, { kind: 'starting' }).reason).toMatch(/t1 was opened in slurm/);
  });
});

test.for([
  [
    { kind: 'queue', wait: { for: 'start', at: 5 } },
    { kind: 'start-time', until: 5 },
  ],
  [
    { kind: 'queue', wait: { for: 'holder', on: 'other', node: '' } },
    { kind: 'operation', operation: 'other' },
  ],
  [
    { kind: 'users', nodes: [{ id: 't1' }], until: 9 },
    { kind: 'users', node: 't1', until: 9 },
  ],
  [{ kind: 'starting' }, undefined],
])('the reason %j is also data', ([reason, wait]) => {
  expect(explain(operationOn('t1'), reason).wait).toEqual(wait);
});
