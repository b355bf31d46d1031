// A receiver of notices. Its URL is a secret, so no error names any part of it.
import { createHmac } from 'node:crypto';
import { Agent, request } from 'undici';
import { jsonBody, slackBody } from '../core/notices/bodies.js';
import type { Notice, NoticeType } from '../core/notices/notice.js';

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
const dispatcher = new Agent({ connections: 20, pipelining: 0 });

export async function sendNotice(receiver: Receiver, notice: Notice, signal: AbortSignal): Promise<void> {
  const { url, key } = secretsOf(receiver);
  const body = JSON.stringify(key ? jsonBody(notice) : slackBody(notice));
  const timestamp = String(Math.floor(Date.now() / 1000));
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
    dispatcher,
    signal: AbortSignal.any([signal, timeout]),
  }).catch(({ code = 'an error' }: NodeJS.ErrnoException) =>
    timeout.aborted ? `did not answer in ${ANSWER_MS / 1000} s` : `cannot be reached: ${code}`,
  );
  if (typeof answer === 'string') throw new Error(`the receiver in ${receiver.name} ${answer}`);
  await answer.body.dump().catch(() => undefined);
  if (answer.statusCode >= 300) throw new Error(`the receiver in ${receiver.name} answered ${answer.statusCode}`);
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
