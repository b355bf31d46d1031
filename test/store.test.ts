import { mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openStore } from '../src/store/store.js';
import { scratchDir } from './support/scratch.js';
import { add, operation, testStore } from './support/store-tests.js';

testStore(() => ({ folder: scratchDir() }));

function open() {
  const folder = scratchDir();
  const store = openStore({ folder, namespaceId: 'ns' });
  onTestFinished(store.close);
  return { store, home: join(folder, 'ns') };
}

test('only its user can read the file', async () => {
  const { store, home } = open();
  await add(store, operation('a', 1));
  expect(['', ...readdirSync(home)].map((name) => statSync(join(home, name)).mode & 0o077)).toEqual([0, 0, 0, 0]);
});

test.for(['', 'record.db'])('when %j of its folder is deleted, a new file is begun', async (name) => {
  const { store, home } = open();
  await add(store, operation('a', 1));
  rmSync(join(home, name), { recursive: true });
  await add(store, operation('b', 1));
  expect(await store.listIds()).toEqual(['b']);
});

test('a file that is no database is refused by its name, and left as it is', async () => {
  const { store, home } = open();
  mkdirSync(home);
  writeFileSync(join(home, 'record.db'), 'x'.repeat(9000));
  await expect(store.count({})).rejects.toThrow(/record\.db.*not a database/);
  expect(statSync(join(home, 'record.db')).size).toBe(9000);
});
