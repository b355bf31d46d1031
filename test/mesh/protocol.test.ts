import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { TICKET_LIFE_MS, Tickets } from '../../src/mesh/agent/tickets.js';
import { MeshClient } from '../../src/mesh/protocol/client.js';
import { readGate } from '../../src/mesh/protocol/gate.js';
import { canonicalJson, digest, PROTOCOL, randomId, REVISION, sign } from '../../src/mesh/protocol/signing.js';
import { alive, each, fourTimes, linuxTest, servingMesh } from './support.js';

const KEY = Buffer.from(Array.from({ length: 32 }, (_, index) => index));

test('signatures and view digests match the known vectors', () => {
  const request = canonicalJson({ protocol: PROTOCOL, nonce: '0'.repeat(32) });
  expect(sign(KEY, request)).toBe('e4d6c8aa550ac467971bbf0ae891bc99313ba4a22a07644ca9f13a4144956e35');
  const view = Object.fromEntries([0, 1, 2, 3].map((rank) => [rank, `${rank}`.repeat(32)]));
  expect(digest(view)).toBe('6b09804574eaf89b905b2c33824d8cae310345107dd5518012cc6095fa19ed7b');
  expect(canonicalJson({ b: ['é', null], a: 1, c: undefined })).toBe('{"a":1,"b":["\\u00e9",null]}');
});

test('a ticket is good once, for a short while, at the agent that issued it', () => {
  const tickets = new Tickets();
  const ticket = tickets.issue(1000);
  expect(new Tickets().redeem(ticket, 'a', 1000)).toBe(false);
  expect(tickets.redeem(ticket, 'a', 1000)).toBe(true);
  expect(tickets.redeem(ticket, 'a', 1000 + TICKET_LIFE_MS)).toBe(false);
  expect(tickets.redeem(ticket, 'b', 1000 + TICKET_LIFE_MS)).toBe(true);
  expect(tickets.redeem(ticket, 'a', 1001 + TICKET_LIFE_MS)).toBe(false);
});

/** Sends raw bytes to a rank, and returns the status and body of its answer. */
async function send({ addresses, port }, rank, request) {
  const socket = connect(port, addresses[rank]).on('error', () => undefined);
  let reply = '';
  socket.on('data', (chunk) => (reply += chunk)).write(request);
  await new Promise((resolve) => socket.on('close', resolve));
  return { status: Number(reply.split(' ')[1]), body: reply.split('\r\n\r\n')[1] };
}

const get = (path, auth = '') => `GET ${path} HTTP/1.1\r\nHost: rank\r\nX-Mesh-Auth: ${auth}\r\n\r\n`;
const post = (body, auth) =>
  `POST /control HTTP/1.1\r\nHost: rank\r\nX-Mesh-Auth: ${auth}\r\nContent-Length: ${body.length}\r\n\r\n${body}`;

async function commandFor(mesh, rank, command) {
  const nonce = randomId();
  const { body } = await send(
    mesh,
    rank,
    get(`/health?nonce=${nonce}`, sign(mesh.key, canonicalJson({ nonce, protocol: PROTOCOL }))),
  );
  const { ticket } = JSON.parse(body).body;
  return canonicalJson({ protocol: PROTOCOL, identity: mesh.identity, rank, nonce, ticket, command });
}

linuxTest('bad requests are refused, a command works only once, and the rank serves through it all', async () => {
  const ring = await servingMesh();
  const { mesh } = ring.client;
  const health = `/health?nonce=${randomId()}`;
  const stop = await commandFor(mesh, 0, { action: 'stop' });
  const signed = (body) => post(body, sign(mesh.key, body));
  const refusals = [
    [403, get(health)],
    [403, get(health, 'f'.repeat(64))],
    [403, get(health, 'é'.repeat(64))],
    [404, get('/health?nonce=short')],
    [404, get('/')],
    [431, get(`/health?nonce=${'a'.repeat(5000)}`)],
    [400, 'not HTTP at all\r\n\r\n'],
    [403, post(stop, sign(KEY, stop))],
    [413, signed(' '.repeat(9000))],
    [400, signed('{')],
    [400, signed(await commandFor(mesh, 0, { action: 'explode' }))],
    [400, signed(await commandFor(mesh, 1, { action: 'stop' }))],
    [409, signed(stop.replace(/"ticket":"./, '"ticket":"x'))],
  ];
  for (const [status, request] of refusals) expect((await send(mesh, 0, request)).status, request).toBe(status);

  const mark = signed(await commandFor(mesh, 0, { action: 'mark', operation: 'a' }));
  expect((await send(mesh, 0, mark)).status).toBe(200);
  await ring.client.command(0, { action: 'release', operation: 'a' });
  expect((await send(mesh, 0, mark)).status).toBe(409);
  expect(await each(ring, 'held')).toEqual(fourTimes([]));

  const idle = Array.from({ length: 100 }, () => connect(mesh.port, mesh.addresses[0]).on('error', () => undefined));
  const dropped = Promise.all(idle.map((socket) => new Promise((resolve) => socket.resume().on('close', resolve))));
  await expect.poll(async () => (await readGate(ring.client)).open).toBe(true);
  await dropped;
  expect(alive(ring)).toEqual(fourTimes(true));
});

const envelope = (body, key = KEY) => JSON.stringify({ body, signature: sign(key, canonicalJson(body)) });

test.each([
  ['answered', 'a proper answer', (reply, body) => reply.end(envelope({ ...body, added_later: 1 }))],
  ['untrusted', 'a refusal', (reply) => reply.writeHead(403).end()],
  ['untrusted', 'another key', (reply, body) => reply.end(envelope(body, Buffer.alloc(32)))],
  ['untrusted', 'an old answer', (reply, body) => reply.end(envelope({ ...body, nonce: randomId() }))],
  ['untrusted', "another rank's answer", (reply, body) => reply.end(envelope({ ...body, rank: 1 }))],
  ['untrusted', 'other files', (reply, body) => reply.end(envelope({ ...body, identity: 'other' }))],
  ['untrusted', 'another revision', (reply, body) => reply.end(envelope({ ...body, revision: REVISION - 1 }))],
  ['untrusted', 'a bad generation', (reply, body) => reply.end(envelope({ ...body, generation: '1' }))],
  ['untrusted', 'an endless answer', (reply) => reply.write(' '.repeat(9000))],
  ['untrusted', 'a web page', (reply) => reply.end('<html>')],
  ['untrusted', 'another protocol', (reply) => reply.socket.end('SSH-2.0\r\n')],
  ['silent', 'a reset', (reply) => reply.destroy()],
  ['silent', 'half an answer', (reply) => reply.write('{"body"', () => reply.destroy())],
  ['silent', 'no answer', () => undefined],
])('a peer is %s after %s', async (kind, what, respond) => {
  const health = { generation: randomId(), phase: 'armed', local_ready: true, view_digest: null, model: 'running' };
  const rest = {
    protocol: PROTOCOL,
    revision: REVISION,
    planned_outage_limit_ms: 0,
    stops: 0,
    fabric_addresses: [],
    rank: 0,
    epoch: 'e',
    identity: 'i',
    ticket: 't',
    latches: [],
    held: [],
    releasing: [],
  };
  const server = createServer((request, reply) =>
    respond(reply, { ...health, ...rest, nonce: request.url.split('=')[1] }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const timing = { peerTimeoutMs: what === 'no answer' ? 50 : 30_000 };
  const mesh = { addresses: ['127.0.0.1'], port: server.address().port, key: KEY, epoch: 'e', identity: 'i', timing };
  expect(await new MeshClient(mesh).poll()).toMatchObject([{ kind }]);
});
