// Backing up and restoring the database of an embedded Temporal.

import { copyFileSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';

function copy(dataDir, from, to) {
  for (const suffix of ['', '-wal', '-shm']) rmSync(join(dataDir, to + suffix), { force: true });
  for (const suffix of ['', '-wal'].filter((one) => existsSync(join(dataDir, from + one))))
    copyFileSync(join(dataDir, from + suffix), join(dataDir, to + suffix));
}

/** The server must be frozen, as by a snapshot of its disk. */
export const backUpTemporal = (dataDir) => copy(dataDir, 'temporal.db', 'backup.db');

/** The server must have stopped. */
export const restoreTemporal = (dataDir) => copy(dataDir, 'backup.db', 'temporal.db');
