// Importing this keeps the records of every mnme that a test starts out of the user's own state folder.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

if (!process.env.XDG_STATE_HOME?.includes('mnme-state-')) {
  const folder = (process.env.XDG_STATE_HOME = mkdtempSync(join(tmpdir(), 'mnme-state-')));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
}
