import { expect, test } from 'vitest';
import { TAKEN } from '../../src/core/ledger/claim.js';
import { noticesOfOperation } from '../../src/core/notices/events.js';
import { nodesToCheck, recordCheck } from '../../src/core/operation/checks.js';
import { takeOrder } from '../../src/core/operation/orders.js';
import { isTaken } from '../../src/core/operation/record.js';
import { resumeTake, reviewTake, startTake } from '../../src/core/operation/take.js';
import { idsIn, idsOf, operationOn } from './operation-model.js';

const CALLER = { name: 'an admin', verified: true };
const FORCE = { action: 'force-release', nodes: [], evenIfRunning: false };
const order = (op, given) => takeOrder(op, { reason: '', ...given }, CALLER);

function takeAt(moment) {
  const op = operationOn('s1', { work: { firmware: undefined, take: { forMs: 1000 } } });
  op.input.accepted.caller = CALLER;
  if (moment === 'draining') return op;
  startTake(op);
  op.now = moment === 'overdue' ? 5000 : 10;
  reviewTake(op);
  if (moment === 'given back') order(op, { action: 'give-back' });
  return op;
}

test.for([
  ['draining', { action: 'abort' }, undefined],
  ['draining', { action: 'give-back' }, /not a take whose nodes are ready/],
  ['draining', { action: 'extend', seconds: 1 }, /not a take whose nodes are ready/],
  ['ready', { action: 'abort' }, /hands may be inside/],
  ['ready', FORCE, /hands may be inside.*--even-if-running/],
  ['ready', { ...FORCE, evenIfRunning: true }, undefined],
  ['ready', { ...FORCE, evenIfRunning: true, nodes: ['t1'] }, /go back together/],
  ['overdue', { action: 'retry' }, /hands may be inside/],
  ['overdue', { action: 'give-back' }, undefined],
  ['given back', { action: 'give-back' }, /already/],
  ['given back', { action: 'extend', seconds: 1 }, /already/],
])('a take that is %s answers %j with %s', ([moment, given, objection]) => {
  expect(order(takeAt(moment), given)).toEqual(objection && expect.stringMatching(objection));
});

test.for([
  ['ready', 3000],
  ['overdue', 7000],
])('two more seconds for a take that is %s end at %i', ([moment, until]) => {
  const op = takeAt(moment);
  order(op, { action: 'extend', seconds: 2 });
  expect([op.record.state, op.record.wait.until]).toEqual(['In Progress', until]);
});

test.for([
  ['draining', false, []],
  ['ready', true, ['ready']],
  ['overdue', true, ['ready', 'held']],
  ['given back', false, ['ready']],
])('a take that is %s goes on after a recovery: %s, and its notices are %j', ([moment, goesOn, types]) => {
  expect(noticesOfOperation(takeAt(moment).record).map(({ type }) => type)).toEqual(types);
  const op = takeAt(moment);
  // The ledger counts a take as begun before the last look at the guards.
  op.record.touched = true;
  expect(resumeTake(op, new Map())).toBe(goesOn);
});

test.for([
  ['draining', TAKEN, true],
  ['ready', 0, false],
])(
  'a take that is reset to %s, with the flags %i in the ledger, has hands inside: %s',
  ([moment, flags, isInHands]) => {
    const op = takeAt(moment);
    op.record.wasReset = true;
    expect([resumeTake(op, new Map([['a node', flags]])), isTaken(op.record)]).toEqual([isInHands, isInHands]);
  },
);

test.for([
  [[], '', 't1 t2 s1 t3 p1 p2'],
  [['t1'], 't1', 't2 s1 t3 p1 p2'],
  [['s1'], 't1 t2 s1', 't3 p1 p2'],
])('when %j fail a check, "%s" are held in spite of release on failure', ([failed, held, left]) => {
  const op = operationOn('p1', { request: { releaseOnFailure: true } });
  expect(nodesToCheck(op)).toEqual([]);
  Object.assign(op, { round: { number: 1, failed: false } }).record.touched = true;
  recordCheck(
    op,
    'it',
    nodesToCheck(op),
    failed.map((id) => ({ id, note: 'no' })),
  );
  expect([idsIn(op, 'held'), idsOf(nodesToCheck(op)), op.round.failed]).toEqual([held, left, failed.length > 0]);
});
