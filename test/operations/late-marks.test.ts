import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { restoreMarks } from '../../src/app/marks.js';

test('a node that was given back while the ledger kept the watch waiting is not marked again', async () => {
  const node = { id: 't1', kind: 'compute' };
  let keptClosed = [node];
  const marked = [];
  const guard = {
    name: 'it',
    status: async () => [{ id: node.id, state: 'serving', marked: false, alerts: [] }],
    guard: async (_, nodes) => void marked.push(...nodes),
    release: async () => undefined,
  };
  const slowLedger = async () => {
    keptClosed = [];
    await sleep(300);
    return [];
  };
  const getHandle = (workflowId) => ({
    describe: async () => ({ workflowId, status: { name: 'RUNNING' }, raw: {} }),
    query: workflowId === 'admission' ? slowLedger : async () => ({ ref: { id: 'op' }, keptClosed, beingMarked: [] }),
  });
  await restoreMarks({ guards: [guard], temporal: { withDeadline: (_, ask) => ask(), workflow: { getHandle } } }, 'op');
  expect(marked).toEqual([]);
});
