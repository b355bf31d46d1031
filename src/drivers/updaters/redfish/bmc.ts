// The rules of every request to one BMC: to its own address only, one at a time, and no more tries after a refused login.
import { setTimeout as sleep } from 'node:timers/promises';
import type { z } from 'zod';
import type { SiteNode } from '../../../core/site/node.js';
import { clip } from '../../../core/text.js';
import { siteTime } from '../../clock.js';
import { oneLine } from '../../grpc.js';
import type { Login } from '../logins.js';
import type { Secrets } from '../rms/secrets.js';
import { collection, complaint } from './resources.js';
import { BmcError, originOf, send, type Reply, type Request, type Trust } from './transport.js';

const READ_TIMEOUT_MS = 30_000;
const MOST_REDIRECTS = 3;
/** After a 429. */
const PAUSES_MS = [100, 400];
const MOST_MEMBERS = 1000;
const MOST_PAGES = 50;
/** Longer than any lock-out window that is known. */
const REFUSAL_STANDS_MS = 5 * 60_000;

/** What this process remembers of one BMC. */
export class Acquaintance {
  /** The request before, which the next one waits for. */
  turn: Promise<unknown> = Promise.resolve();
  refusal?: { authorization: string; at: number; times: number; wasRestarting: boolean };
  lastSilentAt = 0;
  /** When an update service that has no tasks was last seen at work. */
  lastBusyAt = 0;
  /** By collection: members that it has listed, and that must not go missing unnoticed. */
  readonly members = new Map<string, Set<string>>();
}

export interface Access {
  node: SiteNode;
  login: Login;
  trust: Trust;
  secrets: Secrets;
  known: Acquaintance;
  /** Set while our own work may be restarting the BMC, when some refuse a good password: the first pause between tries. */
  loginPauseMs?: number;
}

export function isAbsent({ status }: Reply): boolean {
  return status === 404 || status === 410;
}

export class Bmc {
  readonly #authorization: string;

  constructor(readonly access: Access) {
    const encoded = Buffer.from(`${access.login.username}:${access.login.password}`).toString('base64');
    access.secrets.remember(encoded);
    this.#authorization = `Basic ${encoded}`;
  }

  /** Throws if there is no such resource. */
  async read<T>(link: string, schema: z.ZodType<T>): Promise<T> {
    return this.#parse(link, await this.get(link), schema);
  }

  /** Undefined if the BMC says that it does not have it. No other answer means that. */
  async readIfThere<T>(link: string, schema: z.ZodType<T>): Promise<T | undefined> {
    if (link === '') return undefined;
    const reply = await this.get(link);
    return isAbsent(reply) ? undefined : this.#parse(link, reply, schema);
  }

  /** The links of a collection, over all its pages, each once. It throws if the BMC shows that some are left out. */
  async members(link: string): Promise<string[]> {
    const members = new Set<string>();
    let [entries, count]: [number | undefined, number] = [undefined, 0];
    for (let next = link, pages = 0; next !== ''; pages++) {
      const page = await this.read(next, collection);
      for (const member of page.links) members.add(member);
      if (page.entries !== undefined) entries = (entries ?? 0) + page.entries;
      count = Math.max(count, page.count ?? 0);
      if (members.size > MOST_MEMBERS || pages === MOST_PAGES) {
        throw new BmcError('unfit', `${this.show(link)} has more than ${MOST_MEMBERS} members or ${MOST_PAGES} pages`);
      }
      next = page.next;
    }
    if (entries === undefined || entries < count)
      throw new BmcError('silent', `its BMC leaves members out of ${this.show(link)}`);
    return [...members];
  }

  /** Throws for a refused login, a refusal of this account and a BMC that is not ready. Other statuses are returned. */
  async get(link: string, redirects = 0): Promise<Reply> {
    const request = { method: 'GET', path: this.pathOf(link), headers: {}, timeoutMs: READ_TIMEOUT_MS } as const;
    let reply = await this.#inTurn(() => this.#send(request));
    for (const pauseMs of PAUSES_MS) {
      if (reply.status !== 429) break;
      await sleep(pauseMs);
      reply = await this.#inTurn(() => this.#send(request));
    }
    const { status, location } = reply;
    if (status >= 300 && status < 400 && location && redirects < MOST_REDIRECTS)
      return this.get(location, redirects + 1);
    if (status === 403) throw new BmcError('unfit', this.describe(reply));
    if (status >= 500) throw new BmcError('silent', this.describe(reply));
    return reply;
  }

  /** Never repeated, and never redirected. It takes no turn, as an upload lasts for minutes. */
  async change(method: 'POST' | 'PATCH', link: string, request: Omit<Request, 'method' | 'path'>): Promise<Reply> {
    return this.#send({ ...request, method, path: this.pathOf(link) });
  }

  /** A link as a path on this BMC. The password would follow one that leads elsewhere. */
  pathOf(link: string): string {
    const origin = originOf(this.access.node);
    const url = URL.canParse(link, origin) ? new URL(link, origin) : undefined;
    if (url?.origin === origin) return url.pathname + url.search;
    throw new BmcError('unfit', `its BMC points to another host, which is not followed: ${this.show(link)}`);
  }

  /** What a refusal says, in words that are safe to pass on. */
  describe({ status, body }: Reply): string {
    const { keys, text } = complaint.parse(body);
    if (keys.includes('PasswordChangeRequired')) return 'its BMC takes the password, but wants it changed first';
    const said = `its BMC answers ${status}${text && `: ${this.show(text)}`}`;
    return status === 403 ? `${said} (the account lacks a privilege, or the BMC a licence)` : said;
  }

  show(text: string): string {
    return clip(oneLine(this.access.secrets.scrub(text)), 200);
  }

  #parse<T>(link: string, { status, body }: Reply, schema: z.ZodType<T>): T {
    if (status < 300 && typeof body === 'object' && body !== null) return schema.parse(body);
    throw new BmcError(
      'silent',
      `its BMC answers ${status}${status < 300 ? ', and no resource,' : ''} for ${this.show(link)}`,
    );
  }

  #inTurn<T>(request: () => Promise<T>): Promise<T> {
    const { known } = this.access;
    const result = known.turn.then(request);
    known.turn = result.catch(() => undefined);
    return result;
  }

  async #send(request: Request): Promise<Reply> {
    const { node, trust, known } = this.access;
    const authorization = this.#authorization;
    const isRestarting = this.access.loginPauseMs !== undefined;
    // A refusal during a restart says nothing of the password afterwards.
    const stands = known.refusal?.authorization === authorization && (isRestarting || !known.refusal.wasRestarting);
    const refusal = stands ? known.refusal : undefined;
    // A mutation whose reply is lost may never have arrived, so only a read shows that the BMC is away.
    const noteSilence = (): void => void (request.method === 'GET' && (known.lastSilentAt = siteTime()));
    if (refusal && siteTime() < refusal.at + this.#pauseAfter(refusal.times)) throw this.#refused();

    const headers = { ...request.headers, authorization, accept: 'application/json', 'odata-version': '4.0' };
    const reply = await send(node, trust, { ...request, headers }).catch((error: unknown) => {
      noteSilence();
      throw error;
    });
    // Other errors come from a BMC that is up, and are no sign of a restart.
    if (reply.status === 401 || reply.status === 503) noteSilence();
    if (reply.status === 401) {
      known.refusal = { authorization, at: siteTime(), times: (refusal?.times ?? 0) + 1, wasRestarting: isRestarting };
      throw this.#refused();
    }
    // The service root answers whatever the password.
    if (reply.status < 300 && !/^\/redfish\/v1\/?$/.test(request.path)) known.refusal = undefined;
    return reply;
  }

  #pauseAfter(refusals: number): number {
    return Math.min((this.access.loginPauseMs ?? Infinity) * 4 ** (refusals - 1), REFUSAL_STANDS_MS);
  }

  #refused(): BmcError {
    const refuses = `its BMC refuses the login of ${this.access.login.username}`;
    if (this.access.loginPauseMs !== undefined)
      return new BmcError('unreached', `${refuses}, as it may while it restarts`);
    const minutes = REFUSAL_STANDS_MS / 60_000;
    return new BmcError(
      'login',
      `${refuses}; that password is not tried again for ${minutes} minutes, to avoid a lock-out`,
    );
  }
}
