// A rollout that an earlier release started must go on under this one. See record-fixtures.ts.
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { operationIdFor } from '../../src/activities/rollout.js';
import { WORKFLOW_BUNDLE } from '../../src/drivers/temporal.js';

test('the histories of a rollout in every phase replay on this build', async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const folder = 'test/compat/fixtures/histories';
  const files = readdirSync(folder).flatMap((name) => (name.startsWith('rollout-') ? [`${folder}/${name}`] : []));
  const histories = files.map((workflowId) => ({ workflowId, history: JSON.parse(readFileSync(workflowId, 'utf8')) }));
  const errors = [];
  for await (const { error } of Worker.runReplayHistories(
    { workflowBundle: { codePath: WORKFLOW_BUNDLE } },
    histories,
  )) {
    errors.push(error);
  }
  expect(errors).toEqual(files.map(() => undefined));
  expect(files.length).toBeGreaterThanOrEqual(10);
});

test("a unit's operation keeps its id, or an upgrade would start it twice", () => {
  expect(operationIdFor('a', { unit: 3 })).toBe('ecfdda2a-62e0-5b1f-bdeb-bfd01a65adf7');
});
