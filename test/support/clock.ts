import { randomUUID } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** `env` gives a process a host whose clock is so far ahead, and `set` moves that clock while it runs. */
export function wrongClock(dir, aheadMs) {
  const file = join(dir, `clock-${randomUUID()}`);
  const set = (ms) => (writeFileSync(`${file}.new`, String(ms)), renameSync(`${file}.new`, file));
  set(aheadMs);
  return { set, env: { CLOCK_FILE: file, NODE_OPTIONS: `--import=${new URL('wrong-clock.js', import.meta.url)}` } };
}
