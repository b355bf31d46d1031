import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { readRemedies } from '../../src/app/faults.js';
import { storyAfter } from '../../src/core/record/story.js';
import { openStore } from '../../src/store/store.js';
import { scratchDir } from '../support/scratch.js';

const FIXTURES = 'test/compat/fixtures';

test.for(readdirSync(FIXTURES).filter((name) => name.startsWith('record-')))('%s opens whole', async (name) => {
  const folder = scratchDir();
  execFileSync('tar', ['-xzf', `${FIXTURES}/${name}`, '-C', folder]);
  const store = openStore({ folder, namespaceId: readdirSync(folder)[0] });
  onTestFinished(store.close);
  const ids = await store.listIds();
  expect(ids).toHaveLength(5);
  for (const id of ids) expect(storyAfter(undefined, await store.loadEvents(id))).toEqual((await store.load(id)).story);
  expect((await readRemedies(store, {})).map(({ outcome }) => outcome)).toEqual(['not-mended', 'mended']);
});
