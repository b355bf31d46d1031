import { execFile } from 'node:child_process';
import { createServer, type Server, type Socket } from 'node:net';
import { userInfo } from 'node:os';
import { promisify } from 'node:util';
import type { LocalUser } from '../core/local-user.js';
import { ownerOfPeer } from './socket-owner.js';

const ANSWER_MS = 5000;
const KEPT_MS = 60_000;
/** A directory that was down is asked again soon. */
const UNKNOWN_KEPT_MS = 5000;

const logins = new Map<number, Promise<string | undefined>>();

/** Finds out once whose each connection is. The socket comes paused, and with no uid if that cannot be told. */
export function createLocalListener(admit: (socket: Socket, uid: number | undefined) => void): Server {
  return createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
    socket.on('error', () => socket.destroy());
    void ownerOfPeer(socket).then((uid) => socket.destroyed || admit(socket, uid));
  });
}

export async function localUser(uid: number | undefined): Promise<LocalUser | undefined> {
  if (uid === undefined) return undefined;
  return { uid, login: await loginOf(uid), isOwner: uid === 0 || uid === process.geteuid?.() };
}

/** The login of the account with this login or uid. `getent` also knows the users of LDAP and the like. */
export function lookUpLogin(key: string | number): Promise<string | undefined> {
  return promisify(execFile)('getent', ['passwd', '--', `${key}`], { timeout: ANSWER_MS, killSignal: 'SIGKILL' }).then(
    ({ stdout }) => /^[^:#][^:]*(?=:)/.exec(stdout)?.[0],
    () => undefined,
  );
}

function loginOf(uid: number): Promise<string | undefined> {
  let login = logins.get(uid);
  if (!login) {
    logins.set(uid, (login = uid === process.geteuid?.() ? ownLogin() : lookUpLogin(uid)));
    void login.then((found) => setTimeout(() => logins.delete(uid), found ? KEPT_MS : UNKNOWN_KEPT_MS).unref());
  }
  return login;
}

/** It needs no program, so the commonest caller has a name on any system. */
async function ownLogin(): Promise<string | undefined> {
  try {
    return userInfo().username;
  } catch {
    return undefined;
  }
}
