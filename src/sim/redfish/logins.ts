// A simulated BMC's one account, with its lock-out and its few sessions.
import { randomUUID } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { Devices } from '../devices.js';
import { refusal, type Answer } from './answers.js';

const LOCK_OUT = { failures: 3, forMs: 30_000 };
const SESSIONS_MAX = 4;

export const UNAUTHORISED: Answer = refusal(401, 'Base.NoValidSession', 'The login is not valid.');

export class Logins {
  /** Tokens, by the path of their session. */
  readonly sessions = new Map<string, string>();
  #failedAt: number[] = [];

  constructor(
    private readonly id: string,
    private readonly devices: Devices,
  ) {}

  admits({ authorization = '', 'x-auth-token': token }: IncomingHttpHeaders): boolean {
    if (token) return [...this.sessions.values()].includes(String(token));
    const pair = Buffer.from(authorization.replace(/^Basic /, ''), 'base64').toString();
    return pair.includes(':') && this.#takes(pair.slice(pair.indexOf(':') + 1));
  }

  openSession(collection: string, password: unknown): Answer {
    if (!this.#takes(String(password))) return UNAUTHORISED;
    if (this.sessions.size >= SESSIONS_MAX)
      return refusal(503, 'Base.SessionLimitExceeded', 'There are too many sessions.');
    const [Id, token] = [randomUUID(), randomUUID()];
    const location = `${collection}/${Id}`;
    this.sessions.set(location, token);
    return {
      status: 201,
      body: { '@odata.id': location, Id, Name: 'Session' },
      headers: { location, 'x-auth-token': token },
    };
  }

  /** Any password will do until the site's `changePassword` has set one. */
  #takes(password: string): boolean {
    const { passwords, refusedLogins } = this.devices;
    this.#failedAt = this.#failedAt.filter((at) => Date.now() - at < LOCK_OUT.forMs);
    if (this.#failedAt.length >= LOCK_OUT.failures) return false;
    if ((passwords.get(this.id) ?? password) === password) return true;
    this.#failedAt.push(Date.now());
    refusedLogins.set(this.id, (refusedLogins.get(this.id) ?? 0) + 1);
    return false;
  }
}
