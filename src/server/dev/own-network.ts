// Temporal's development server checks no caller, and opens several ports besides those that it is given. In a network
// namespace of its own, none of them can be reached but through us.
import { execFile, type ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { delimiter } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import which from 'which';
import { clip, messageOf } from '../../core/text.js';
import { canTellUsers } from '../../drivers/socket-owner.js';

/** The path holds from `src` and from `dist`. */
const DIALER = fileURLToPath(new URL('../../../dist/server/dev/dialer.js', import.meta.url));
/** The first needs root. The second needs a system that lets its users have namespaces. */
const WAYS = [['--net'], ['--user', '--map-root-user', '--net']];
/** Only the dialer keeps the channel to us, so that we learn of its end. */
const INSIDE = '"$1" link set lo up || exit; "$2" "$3" & shift 3; exec "$@" 3>&-';

export interface OwnNetwork {
  /** Becomes the program that follows it, in a new namespace, with the dialer beside it. */
  command: string[];
}

/** Connects to a port inside the namespace. */
export type Dial = (port: number) => Promise<Socket>;

export interface DialRequest {
  id: number;
  port: number;
}

/** Tries what this system allows this user. */
export async function findOwnNetwork(): Promise<OwnNetwork | { obstacle: string }> {
  if (!(await canTellUsers())) return { obstacle: '/proc/net/tcp does not say which user has a connection open' };
  const path = [process.env.PATH, '/usr/bin', '/bin', '/usr/sbin', '/sbin'].filter(Boolean).join(delimiter);
  const [unshare, ip] = await Promise.all(['unshare', 'ip'].map((name) => which(name, { path, nothrow: true })));
  if (!unshare) return { obstacle: 'the program unshare, of util-linux, is not installed' };
  if (!ip) return { obstacle: 'the program ip, of iproute2, is not installed' };

  let obstacle = '';
  for (const way of WAYS) {
    try {
      await promisify(execFile)(unshare, [...way, ip, 'link', 'set', 'lo', 'up'], { timeout: 30_000 });
      return { command: [unshare, ...way, '/bin/sh', '-c', INSIDE, 'sh', ip, process.execPath, DIALER] };
    } catch (error) {
      const said = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
      obstacle = `this user may not make a network namespace (${clip(said.replace(/\s+/g, ' '), 200)})`;
    }
  }
  return { obstacle };
}

/** The dialer hands over each socket that it opens, so no port or file leads inside, and no data passes through it. */
export function dialThrough(child: ChildProcess): Dial {
  const waiting = new Map<number, (socket?: Socket) => void>();
  let lastId = 0;
  child.on('message', ({ id }: DialRequest, socket) => waiting.get(id)?.(socket as Socket | undefined));
  child.once('disconnect', () => waiting.forEach((settle) => settle()));
  return (port) =>
    new Promise((resolve, reject) => {
      const id = ++lastId;
      const settle = (socket?: Socket): void => {
        waiting.delete(id);
        if (socket) resolve(socket.setNoDelay());
        else reject(new Error('the embedded Temporal does not answer'));
      };
      waiting.set(id, settle);
      child.send({ id, port } satisfies DialRequest, (error) => error && settle());
    });
}
