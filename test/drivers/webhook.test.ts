import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/client/index.js';
import { restraintOf } from '../../src/core/notices/restraint.js';
import { proxyFor } from '../../src/drivers/proxy.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { sendNotice } from '../../src/drivers/webhook.js';

const NOTICE = { key: 'k', type: 'held', subject: 'site', summary: 's', reason: 'r', nodes: [], hosts: [], at: 0 };
const send = (url) => sendNotice({ name: 'HOOK', on: [], url: () => url }, NOTICE, new AbortController().signal);

/** A receiver, or a proxy that answers in its place and opens no tunnel. */
async function listen(status = 200, headers = {}) {
  const seen = [];
  const note = ({ method, url, headers }) => seen.push([method, url, headers['proxy-authorization']].join(' ').trim());
  const server = createServer((request, response) => {
    note(request);
    request.resume().on('end', () => response.writeHead(request.url === '/new' ? 200 : status, headers).end());
  }).on('connect', (request, socket) => {
    note(request);
    socket.on('error', () => undefined).end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const address = `127.0.0.1:${server.address().port}`;
  return { seen, address, url: `http://${address}` };
}
afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

test('notices go through the proxy, and no error quotes its password', async () => {
  const [proxy, receiver] = [await listen(), await listen()];
  for (const name of ['http_proxy', 'https_proxy']) vi.stubEnv(name, `http://mnme:hunter2@${proxy.address}`);
  vi.stubEnv('no_proxy', '');
  await send(`${receiver.url}/a`);
  await expect(send(`https://${receiver.address}/b`)).rejects.toThrow(
    /^the receiver in HOOK, through https_proxy, cannot be reached: \w+$/,
  );
  const login = `Basic ${btoa('mnme:hunter2')}`;
  expect(proxy.seen).toEqual([`POST ${receiver.url}/a ${login}`, `CONNECT ${receiver.address} ${login}`]);

  vi.stubEnv('no_proxy', 'example.com, 127.0.0.0/8');
  await send(`${receiver.url}/c`);
  expect(receiver.seen).toEqual(['POST /c']);
});

test('Temporal, and an API on loopback, are not reached through it', async () => {
  const [proxy, { address }] = [await listen(), await listen()];
  vi.stubEnv('https_proxy', proxy.url);
  vi.stubEnv('no_proxy', '');
  const api = connect({ address });
  onTestFinished(api.close);
  await expect(api.getSiteStatus()).rejects.toThrow();
  await expect(connectTemporal({ address, namespace: 'default' })).rejects.toThrow();
  expect(proxy.seen).toEqual([]);
});

test.for([
  ['https://hooks.example.com', '', true],
  ['http://hooks.example.com', '', false],
  ['https://hooks.example.com', '*', false],
  ['https://hooks.example.com', 'other.test, Example.com', false],
  ['https://hooks.example.com', '.example.com', false],
  ['https://hooks.example.com', '*.example.com', false],
  ['https://hooks.example.com', 'ample.com,', true],
  ['https://hooks.example.com', 'example.com:443', false],
  ['https://hooks.example.com:8443', 'example.com:443', true],
  ['https://192.0.2.7', '192.0.2.7', false],
  ['https://192.0.2.7', '192.0.2.0/24', false],
  ['https://192.0.2.7', '2.7,192.0.2.0/30,192.0.2.0/99,192.0.2.0/', true],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
  ['https://[::1]:8443', '::1', false],
  ['https://[::1]:8443', '[::1]:8443', false],
])('%s with NO_PROXY=%j uses HTTPS_PROXY: %s', ([url, NO_PROXY, isUsed]) => {
  const proxy = proxyFor(new URL(url), { HTTPS_PROXY: 'proxy.example:3128', NO_PROXY });
  expect(proxy?.uri).toBe(isUsed ? 'http://proxy.example:3128' : undefined);
});

test('a proxy that cannot be used is named, and not passed by', () => {
  const choose = () => proxyFor(new URL('https://hooks.example.com'), { https_proxy: 'socks5://a:hunter2@b' });
  expect(choose).toThrow(/^https_proxy does not hold an http or https URL$/);
});

test('after a 429 nothing is sent to that receiver until its Retry-After has passed', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const { url, seen } = await listen(429, { 'retry-after': '120' });
  await expect(send(`${url}/busy`)).rejects.toMatchObject({ nextRetryDelay: 120_000, nonRetryable: false });
  vi.setSystemTime(Date.now() + 119_000);
  await expect(send(`${url}/busy`)).rejects.toMatchObject({ nextRetryDelay: 1000 });
  expect(seen).toHaveLength(1);
  vi.setSystemTime(Date.now() + 1000);
  await expect(send(`${url}/busy`)).rejects.toThrow();
  expect(seen).toHaveLength(2);
});

test('after a 410 nothing is sent to that URL, and the notice goes to a new one', async () => {
  const { url, seen } = await listen(410);
  for (let tries = 0; tries < 3; tries++) await expect(send(`${url}/gone`)).rejects.toThrow(/answered 410/);
  await send(`${url}/new`);
  expect(seen).toEqual(['POST /gone', 'POST /new']);
});

test.for([
  [429, '30', 30_000],
  [503, 'Thu, 01 Jan 1970 00:02:00 GMT', 120_000],
  [429, '99999999', 3_600_000],
  [429, 'soon', 5000],
  [429, undefined, 5000],
  [500, undefined, undefined],
])('%i with Retry-After %j is a pause of %j ms', ([status, header, until]) =>
  expect(restraintOf(status, header, 0)?.until).toBe(until),
);
