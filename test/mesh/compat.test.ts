// What an earlier release stored must keep working. See record-fixtures.ts.
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { copyFileSync, cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { WORKFLOW_BUNDLE } from '../../src/drivers/temporal.js';
import { Marks } from '../../src/mesh/marks.js';
import { scratchDir } from '../support/scratch.js';
import { simulatedRank } from './simulated-rank.js';

const FIXTURES = 'test/compat/fixtures';

test('a stored journal still says which objects to remove, and which to leave', async () => {
  const { host, network, journal } = simulatedRank(scratchDir());
  await network().up();
  copyFileSync(join(FIXTURES, 'mesh/network-r1.json'), journal);
  expect(await network().down()).toEqual([]);
  expect([...host.objects.keys()]).toEqual(['qdisc enp1s0f1np1']);
});

test('stored marks still hold the rank', () => {
  const marksDir = scratchDir();
  cpSync(join(FIXTURES, 'mesh'), marksDir, { recursive: true });
  const marks = new Marks({ marksDir, rank: 1 });
  expect([marks.operations('held'), marks.operations('releasing')]).toEqual([['second'], ['first']]);
});

test('the histories of a rank in every phase replay on this build', async () => {
  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const names = readdirSync(join(FIXTURES, 'histories')).filter((name) => name.startsWith('rank-'));
  const histories = names.map((workflowId) => ({
    workflowId,
    history: JSON.parse(readFileSync(join(FIXTURES, 'histories', workflowId), 'utf8')),
  }));
  const results = [];
  const replays = Worker.runReplayHistories({ workflowBundle: { codePath: WORKFLOW_BUNDLE } }, histories);
  for await (const { workflowId, error } of replays) results.push({ workflowId, error });
  expect(results).toEqual(names.map((workflowId) => ({ workflowId, error: undefined })));
  expect(names.length).toBeGreaterThanOrEqual(9);
});
