import { cpSync } from 'node:fs';
import { join } from 'node:path';

/** Overrides for `writeSiteFile` that make it the site of examples/: an inventory file and a command guard. */
export function exampleSite({ dir }) {
  for (const name of ['nodes.csv', 'guard']) cpSync(join('examples', name), join(dir, name));
  return { inventory: { nico: undefined, file: 'nodes.csv' }, guards: [{ kind: 'command', run: ['./guard'] }] };
}

export const tray = (id) => ({ id, kind: 'compute' });
