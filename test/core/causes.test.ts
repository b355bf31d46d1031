import { expect, test } from 'vitest';
import { faultyNodes, hasUnknownJob, inheritCauses, recordResult } from '../../src/core/operation/causes.js';
import { objectionTo } from '../../src/core/operation/orders.js';
import { newRecord } from '../../src/core/operation/record.js';

function operation(components = []) {
  const work = { firmware: { name: '', manifest: '', kinds: ['compute'], components, force: false }, skipped: [] };
  const impact = [{ id: 't1', kind: 'compute', groups: [], why: '', target: true }];
  const record = { ...newRecord({ id: 'op', work, impact, accepted: { at: 0 } }), touched: true, state: 'Held' };
  const [node] = record.nodes;
  return {
    record,
    node,
    flash: (outcome, jobId = undefined) => recordResult(node, work, { activity: 'firmware', outcome, jobId }),
  };
}

test('a retry that never started leaves an unknown outcome unknown, and one that RMS ran settles it', () => {
  const { node, flash } = operation();
  flash('unknown');
  flash('failed');
  expect(hasUnknownJob(node)).toBe(true);
  flash('failed', 'a job');
  expect([hasUnknownJob(node), node.causes.length]).toEqual([false, 1]);
});

test.for([
  [['BMC'], ['BMC', 'BIOS'], 0],
  [['BMC'], [], 0],
  [['BMC'], ['BIOS'], 1],
  [[], ['BMC'], 1],
])(
  'after a failure of %j, a repair of %j leaves %i causes, which release on failure does not waive',
  ([broken, flashed, left]) => {
    const [held, repair] = [operation(broken), operation(flashed)];
    held.flash('failed', 'a job');
    inheritCauses(repair.record, held.record.nodes, () => true);
    repair.flash('succeeded');
    expect(faultyNodes(repair.record, true)).toHaveLength(left);
  },
);

test('a held operation can be aborted only if it is held by a guard, with no hardware touched', () => {
  const { record } = operation();
  const abort = { action: 'abort', reason: '' };
  expect(objectionTo(abort, record, 0)).toMatch(/frees no failed node/);
  expect(objectionTo(abort, { ...record, touched: false }, 0)).toBeUndefined();
});
