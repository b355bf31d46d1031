// The example inventory, with command guards that a test can look into and break.
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

export function fileGuard(dir, name) {
  const folder = join(dir, name);
  mkdirSync(folder, { recursive: true });
  return {
    config: { kind: 'command', run: [process.execPath, resolve('test/system/file-guard.js'), folder] },
    /** Returns how to end it. */
    set(fact, detail = '') {
      writeFileSync(join(folder, fact), detail);
      return () => rmSync(join(folder, fact));
    },
    has: (fact) => readdirSync(folder).includes(fact),
    marksOn: (id) => readdirSync(folder).filter((file) => file.startsWith(`mark ${id} `)).length,
  };
}

/** Overrides for `startStack`. */
export const fileSite =
  (guards, rest = {}) =>
  ({ dir }) => {
    cpSync('examples/nodes.csv', join(dir, 'nodes.csv'));
    return {
      inventory: { nico: undefined, file: 'nodes.csv' },
      guards: guards.map((name) => fileGuard(dir, name).config),
      ...rest,
      safeguard: { pollInterval: '400ms', ...rest.safeguard },
    };
  };

/** Saves a file in one step, as editors do. Returns how to undo it. */
export function edit(path, change) {
  const before = readFileSync(path, 'utf8');
  const save = (text) => {
    writeFileSync(`${path}.new`, text);
    // mnme waits ten seconds before it believes that a node has gone.
    utimesSync(`${path}.new`, 0, Date.now() / 1000 - 60);
    renameSync(`${path}.new`, path);
  };
  save(change(before));
  return () => save(before);
}
