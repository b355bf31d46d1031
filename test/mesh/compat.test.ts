// What an earlier release stored must keep working. See record-fixtures.ts.
import { copyFileSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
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
