// A receiver of notices. Its URL is a secret, so no error names any part of it.
import { ApplicationFailure } from '@temporalio/common';
import { createHmac } from 'node:crypto';
import { Agent, ProxyAgent, request, type Dispatcher } from 'undici';
import { jsonBody, slackBody } from '../core/notices/bodies.js';
import type { Notice, NoticeType } from '../core/notices/notice.js';
import { restraintOf, type Restraint } from '../core/notices/restraint.js';
import { siteTime } from './clock.js';
import { log } from './log.js';
import { proxyFor, type ProxyChoice } from './proxy.js';

export const ANSWER_MS = 10_000;

export interface Receiver {
  /** The variable or file that has its URL. Notices that wait for it are stored under this. */
  name: string;
  on: NoticeType[];
  url(): string;
  /** Given for the `json` format, and not for `slack`. */
  secret?(): string;
}

// A receiver that hangs must not use up the process's sockets.
const POOL = { connections: 20, pipelining: 0, allowH2: false };
const dispatchers = new Map<string | undefined, Dispatcher>();
/** By URL, so that a receiver with a new one starts afresh. */
const restraints = new Map<string, Restraint>();

export async function sendNotice(receiver: Receiver, notice: Notice, signal: AbortSignal): Promise<void> {
  const { url, key } = secretsOf(receiver);
  refuseIfRestrained(receiver, restraints.get(url));
  const proxy = proxyFor(new URL(url));
  const body = JSON.stringify(key ? jsonBody(notice) : slackBody(notice));
  const timestamp = String(Math.floor(siteTime() / 1000));
  const signature = key && createHmac('sha256', key).update(`${notice.key}.${timestamp}.${body}`).digest('base64');
  const headers = {
    'content-type': 'application/json',
    'webhook-id': notice.key,
    'webhook-timestamp': timestamp,
    ...(signature && { 'webhook-signature': `v1,${signature}` }),
  };
  const timeout = AbortSignal.timeout(ANSWER_MS);
  const answer = await request(url, {
    method: 'POST',
    headers,
    body,
    dispatcher: dispatcherFor(proxy),
    signal: AbortSignal.any([signal, timeout]),
  }).catch(({ code = 'an error' }: NodeJS.ErrnoException) =>
    timeout.aborted ? `did not answer in ${ANSWER_MS / 1000} s` : `cannot be reached: ${code}`,
  );
  const who = `the receiver in ${receiver.name}${proxy ? `, through ${proxy.variable},` : ''}`;
  if (typeof answer === 'string') throw new Error(`${who} ${answer}`);
  await answer.body.dump().catch(() => undefined);
  if (answer.statusCode < 300) return;

  const restraint = restraintOf(answer.statusCode, [answer.headers['retry-after']].flat()[0], siteTime());
  if (restraint && restraints.get(url) !== 'gone') restraints.set(url, restraint);
  if (restraint === 'gone') log.error(goneWords(receiver));
  refuseIfRestrained(receiver, restraint);
  throw new Error(`${who} answered ${answer.statusCode}`);
}

/** The notice stays with Temporal, which is told when to bring it again. */
function refuseIfRestrained(receiver: Receiver, restraint: Restraint | undefined): void {
  if (restraint === 'gone') throw new Error(goneWords(receiver));
  const waitMs = restraint ? Math.ceil(restraint.until - siteTime()) : 0;
  if (waitMs <= 0) return;
  const message = `the receiver in ${receiver.name} has asked for a pause, of which ${Math.ceil(waitMs / 1000)} s are left`;
  throw ApplicationFailure.create({ message, nextRetryDelay: waitMs });
}

function goneWords({ name }: Receiver): string {
  return `the receiver in ${name} answered 410, and is sent nothing more until its URL changes or mnme restarts`;
}

function dispatcherFor(proxy: ProxyChoice | undefined): Dispatcher {
  const uri = proxy?.uri;
  // Proxies commonly allow a tunnel only to port 443, so plain HTTP is sent without one.
  const dispatcher =
    dispatchers.get(uri) ?? (uri ? new ProxyAgent({ ...POOL, uri, proxyTunnel: false }) : new Agent(POOL));
  dispatchers.set(uri, dispatcher);
  return dispatcher;
}

/** Throws if one is missing or malformed. */
export function secretsOf({ name, url, secret }: Receiver): { url: string; key?: Buffer } {
  const address = url().trim();
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address))
    throw new Error(`${name} does not hold an http or https URL`);
  const { username, password } = new URL(address);
  if (username || password) throw new Error(`the URL in ${name} has a user or a password, which mnme does not send`);
  const encoded = secret?.()
    .trim()
    .replace(/^whsec_/, '');
  if (encoded !== undefined && !/^[A-Za-z\d+/]{16,}={0,2}$/.test(encoded))
    throw new Error(
      `the secret for ${name} is not 12 bytes or more in base64; make one with "openssl rand -base64 32"`,
    );
  return { url: address, key: encoded === undefined ? undefined : Buffer.from(encoded, 'base64') };
}
