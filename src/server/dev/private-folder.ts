import { chmodSync, lstatSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const STICKY = 0o1000;
const OTHERS_WRITE = 0o022;

/**
 * Makes the data folder, or closes one that is there: whoever can write the database can order any work. The folder may
 * hold other things too, so others lose only the right to write in it, and all rights to the database.
 */
export function keepPrivate(folder: string): void {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(folder);
  if (mode & STICKY) {
    throw new Error(
      `${folder} is shared by all users, but the database needs a folder of its own; choose another --data, such as ${join(folder, 'mnme')}`,
    );
  }
  requireOurs(folder, uid);
  if (mode & OTHERS_WRITE) chmodSync(folder, mode & 0o7777 & ~OTHERS_WRITE);
  for (const name of readdirSync(folder).filter((one) => /^(temporal\.db|dev\.pid$|simulated$)/.test(one))) {
    const path = join(folder, name);
    requireOurs(path, lstatSync(path).uid);
    chmodSync(path, statSync(path).mode & 0o700);
  }
}

function requireOurs(path: string, uid: number): void {
  const own = process.geteuid?.() ?? uid;
  if (uid === own) return;
  throw new Error(
    `${path} belongs to uid ${uid}, who could change the database, and not to the server's uid ${own}; ` +
      `run mnme as that user, give it to this one with "chown -R ${own}", or choose another --data`,
  );
}
