import { chmodSync, mkdirSync, realpathSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findTemporalCli } from '../../src/server/dev/temporal-cli.js';

/** Our own name in the audit. */
export const ME = `user:${userInfo().username}`;

export const NOBODY = 65_534;
export const DAEMON = 1;
/** It has no account. */
export const NAMELESS = 54_321;

/** Only root can become another user. */
export const canBeOthers = process.platform === 'linux' && process.geteuid() === 0;

/**
 * Returns `as(uid)`, whose result makes `mnme` and `launch` run as that user. The checkout and Node may lie where only
 * root can look, so each such process sees them in `dir`, through mounts of its own.
 */
export async function otherUsers(dir) {
  chmodSync(dir, 0o755);
  const [checkout, node, temporal] = ['checkout', 'node', 'cli'].map((name) => join(dir, name));
  mkdirSync(checkout);
  const states = join(dir, 'states');
  mkdirSync(states);
  chmodSync(states, 0o1777);
  for (const file of [node, temporal]) writeFileSync(file, '');
  const mounts = [
    [fileURLToPath(new URL('../..', import.meta.url)), checkout],
    [process.execPath, node],
    [realpathSync(await findTemporalCli()), temporal],
  ];
  const mount = 'for _ in 1 2 3; do mount --bind "$1" "$2" || exit; shift 2; done; exec "$@"';
  return (uid) => ({
    node: [
      ...['unshare', '--mount', 'sh', '-c', mount, 'sh', ...mounts.flat()],
      ...['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups', node],
    ],
    program: join(checkout, 'dist/cli/main.js'),
    cwd: dir,
    env: { HOME: dir, XDG_STATE_HOME: join(states, String(uid)), MNME_TEMPORAL_CLI: temporal },
  });
}
