// When a change to hardware counts as done, and when it may be sent again.
import { expect, test } from 'vitest';
import { judgeChange, observeFirmware } from '../../src/core/operation/change-outcome.js';
import { newChangeTask, recordIntent, recordProgress, recordSubmitted } from '../../src/core/operation/change.js';
import { isProvablyNewer } from '../../src/core/site/versions.js';
import { nodeOf, operationOn } from './operation-model.js';

function submit(answer) {
  const op = operationOn('t1');
  const node = nodeOf(op, 't1');
  const task = newChangeTask('firmware', [node]);
  recordIntent(op, task, [node]);
  recordSubmitted(op, task, [node], answer);
  const standing = () =>
    task.unsent.has(node) ? 'send again' : (task.open.get(node)?.change.stage ?? node.results[0].outcome);
  return { op, task, standing };
}

test.for([
  [[{ id: 't1', kind: 'started', jobId: 'j' }], 'job', true],
  [[{ id: 't1', kind: 'done' }], 'verify', true],
  [[{ id: 't1', kind: 'unknown' }], 'lost', true],
  [[], 'lost', true],
  [[{ id: 't1', kind: 'busy', jobId: 'theirs' }], 'blocked', false],
  [[{ id: 't1', kind: 'not-started' }], 'send again', false],
  [[{ id: 't1', kind: 'refused' }], 'failed', false],
  [[{ id: 't1', kind: 'failed' }], 'failed', true],
  ['in-use', 'send again', false],
])("after the updater's answer %j the node is at: %s", ([answer, expected, isTouched]) => {
  const { op, standing } = submit(answer);
  expect([standing(), op.record.touched]).toEqual([expected, isTouched]);
});

test.for([
  ['started', 4999, 'job'],
  ['started', 5000, 'unknown'],
  ['unknown', 3000, 'unknown'],
  ['done', 400, 'unknown'],
])('a change that was %s, with no news at %i ms, is at: %s', ([kind, now, expected]) => {
  const { op, task, standing } = submit([{ id: 't1', kind, jobId: 'j' }]);
  recordProgress(Object.assign(op, { now }), task, []);
  expect(standing()).toBe(expected);
});

const reads = (matches, version = '2') => ({ ok: true, value: { matches, version } });
const [completed, lost] = [{ state: 'completed' }, { state: 'lost' }];

test.for([
  ['firmware', { stage: 'job' }, { state: 'running' }, undefined, 'job'],
  ['firmware', { stage: 'job' }, completed, reads('fully'), 'succeeded'],
  ['firmware', { stage: 'job' }, completed, reads('unverifiable'), 'succeeded'],
  ['firmware', { stage: 'job' }, completed, reads('no'), 'failed'],
  ['firmware', { stage: 'job', kind: 'power_shelf' }, completed, reads('no'), 'verify'],
  ['firmware', { stage: 'job' }, completed, { ok: false }, 'verify'],
  ['firmware', { stage: 'job' }, { state: 'failed', error: '' }, reads('fully'), 'failed'],
  ['firmware', { stage: 'job', differed: true }, lost, reads('fully'), 'succeeded'],
  ['firmware', { stage: 'job', differed: false }, lost, reads('fully'), 'lost'],
  ['firmware', { stage: 'lost', differed: true }, undefined, reads('partly'), 'lost'],
  ['firmware', { stage: 'blocked' }, completed, undefined, 'again'],
  ['firmware', { stage: 'blocked' }, lost, undefined, 'unknown'],
  ['nmx', { stage: 'lost' }, undefined, undefined, 'again'],
  ['nvos', { stage: 'job', kind: 'switch', before: '1' }, completed, reads('no'), 'succeeded'],
  ['nvos', { stage: 'job', kind: 'switch', before: '2' }, completed, reads('no'), 'failed'],
  ['nvos', { stage: 'job', kind: 'switch' }, completed, reads('no'), 'unknown'],
])('%s at %j, with the job %j and the reading %j: %s', ([change, open, job, reading, expected]) => {
  const progress = judgeChange(change, { id: 't1', kind: 'compute', ...open }, job, reading);
  expect(progress.outcome ?? progress.stage).toBe(expected);
});

test.for([
  ['2.0.1', '2.0.0', true],
  ['2.10', '2.9', true],
  ['2.0', '2.0.0', false],
  ['1.9.9', '2.0.0', false],
  ['2.0.0-rc1', '2.0.0', false],
  ['', '2.0.0', false],
])('%j is provably newer than %j: %s', ([installed, wanted, isNewer]) => {
  const parts = [{ component: 'BMC', installed, wanted, status: 'mismatched' }];
  expect([isProvablyNewer(installed, wanted), Boolean(observeFirmware(parts).newer)]).toEqual([isNewer, isNewer]);
  expect(observeFirmware(parts, true).newer).toBeUndefined();
});
