import { expect, test } from 'vitest';
import { disturbsRepair } from '../../src/core/operation/hold.js';
import { nodeOf, operationOn } from './operation-model.js';

test.for([
  ['s1', 't1', true],
  ['s1', 't3', false],
  ['t2', 't1', false],
])('a retry on %s, when a repair has just taken %s, would disturb it: %s', ([retried, moved, disturbs]) => {
  const op = operationOn(retried, { phase: 'held' });
  nodeOf(op, moved).phase = 'moved';
  expect(disturbsRepair(op, [nodeOf(op, retried)])).toBe(disturbs);
});
