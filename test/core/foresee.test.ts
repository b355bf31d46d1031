import { expect, test } from 'vitest';
import { foreseeOrder } from '../../src/core/operation/foresee.js';
import { foreseeRolloutOrder } from '../../src/core/rollout/record.js';
import { operationOn } from './operation-model.js';

const entry = (action, dropped = undefined) => ({ at: 0, action, caller: { name: 'al', verified: true }, dropped });
const refusedRetries = (amount) => Array.from({ length: amount }, () => entry('retry', 'its impact has grown'));
const force = (...nodes) => ({ action: 'force-release', nodes, evenIfRunning: false });
const [retry, abort] = [{ action: 'retry' }, { action: 'abort' }];
const refusal = (words) => ({ objection: expect.stringContaining(words) });

test.each([
  ['a retry of work in progress', 'In Progress', [], retry, 0, refusal('only a Held')],
  ['a retry of held work', 'Held', refusedRetries(39), retry, 0, undefined],
  ['a retry after 40 refusals', 'Held', refusedRetries(40), retry, 299_999, refusal('its impact has grown')],
  ['the same five minutes later', 'Held', refusedRetries(40), retry, 300_000, undefined],
  ['the same after another order', 'Held', [...refusedRetries(40), entry('force-release')], retry, 0, undefined],
  ['a forced release after 40 refusals', 'Held', refusedRetries(40), force(), 0, undefined],
  ['a forced release of a host list', 'Held', [], force('gpu[1-2]'), 0, undefined],
  ['a forced release of a stranger', 'Held', [], force('gpu9'), 0, refusal('gpu9')],
  ['a first abort', 'In Progress', [entry('abort', 'no')], abort, 0, undefined],
  ['a second abort', 'In Progress', [entry('abort')], abort, 0, {}],
  ['an abort of a retry', 'In Progress', [entry('abort'), entry('retry')], abort, 0, undefined],
])('what can be told of %s', (_, state, audit, order, now, outcome) => {
  const { record } = operationOn('t1', { phase: 'held' });
  for (const [at, node] of record.nodes.entries()) node.hostname = `gpu${at + 1}`;
  expect(foreseeOrder(order, { ...record, state, audit }, now)).toEqual(outcome);
});

test.each([
  [{ action: 'resume' }, undefined, refusal('not paused')],
  [{ action: 'resume' }, { kind: 'paused', givesBack: true }, undefined],
  [{ action: 'pause', givesBack: true }, { kind: 'paused' }, undefined],
  [{ action: 'pause', givesBack: true }, { kind: 'paused', givesBack: true }, {}],
  [abort, { kind: 'paused', givesBack: true }, undefined],
  [abort, { kind: 'aborted' }, {}],
])("what can be told of a rollout's order %j after %j", (order, stop, outcome) => {
  expect(foreseeRolloutOrder(order, { state: 'In Progress', stop })).toEqual(outcome);
});
