import { copyFileSync, cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Marks } from '../../src/mesh/agent/marks.js';
import { simulatedRank } from '../mesh/simulated-rank.js';
import { scratchDir } from '../support/scratch.js';

const FIXTURES = 'test/compat/fixtures';
const releases = readdirSync(FIXTURES).filter((name) => name.startsWith('mesh-'));

test.for(releases)('the journal of %s still says which objects to remove, and which to leave', async (release) => {
  const { host, network, journal } = simulatedRank(scratchDir());
  await network().up();
  copyFileSync(join(FIXTURES, release, 'network-r1.json'), journal);
  expect(await network().down()).toEqual([]);
  expect([...host.objects.keys()]).toEqual(['qdisc enp1s0f1np1']);
});

test.for(releases)('the marks of %s still hold the rank', (release) => {
  const marksDir = scratchDir();
  cpSync(join(FIXTURES, release), marksDir, { recursive: true });
  const marks = new Marks({ marksDir, rank: 1 });
  expect([marks.operations('held'), marks.operations('releasing')]).toEqual([['second'], ['first']]);
});
