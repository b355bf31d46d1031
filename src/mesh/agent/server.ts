// The answering side of the peer protocol. Nothing that a stranger sends gets past this file.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { z } from 'zod';
import { commandSchema, type Command, type CommandAnswer } from '../../core/mesh/commands.js';
import { hexDigits } from '../../core/mesh/config-files.js';
import type { RankHealth } from '../../core/mesh/health.js';
import { clip, messageOf } from '../../core/text.js';
import { readLimitedBody } from '../protocol/client.js';
import type { RankConfig } from '../protocol/config.js';
import { AUTH_HEADER, canonicalJson, hasValidSignature, PROTOCOL, REVISION, sign } from '../protocol/signing.js';
import { monotonicNow } from './rank.js';
import { Tickets } from './tickets.js';

const HEADER_BYTES_MAX = 4096;
const REQUEST_TIMEOUT_MS = 2000;
const CONNECTIONS_PER_ADDRESS = 32;
const CONNECTIONS_FROM_STRANGERS = 256;

export interface ProtocolHandlers {
  health(): RankHealth;
  command(command: Command): Promise<CommandAnswer>;
}

/** A status code alone is a refusal. */
type Reply = number | Record<string, unknown>;

export async function serveProtocol(config: RankConfig, handlers: ProtocolHandlers): Promise<() => Promise<void>> {
  const { rank, address, mesh } = config;
  const { key, epoch, identity, port } = mesh;
  const tickets = new Tickets();
  const deadlines = new WeakMap<Socket, NodeJS.Timeout>();
  const controlSchema = z.object({
    protocol: z.literal(PROTOCOL),
    identity: z.literal(identity),
    rank: z.literal(rank),
    nonce: hexDigits(32),
    ticket: z.string(),
    command: commandSchema,
  });

  const health = (request: IncomingMessage, nonce: string): Reply => {
    if (!hasValidSignature(key, canonicalJson({ nonce, protocol: PROTOCOL }), request.headers[AUTH_HEADER])) return 403;
    return { ...handlers.health(), nonce, ticket: tickets.issue(monotonicNow()) };
  };

  const control = async (request: IncomingMessage): Promise<Reply> => {
    const body = await readLimitedBody(request);
    if (!body) return 413;
    if (!hasValidSignature(key, body, request.headers[AUTH_HEADER])) return 403;
    const parsed = controlSchema.safeParse(JSON.parse(body.toString()));
    if (!parsed.success) return 400;
    const { nonce, ticket, command } = parsed.data;
    if (!tickets.redeem(ticket, nonce, monotonicNow())) return 409;
    clearTimeout(deadlines.get(request.socket));
    const refuse = (error: unknown): CommandAnswer => ({ done: false, detail: clip(messageOf(error), 300) });
    return { ...(await handlers.command(command).catch(refuse)), nonce };
  };

  const route = async (request: IncomingMessage): Promise<Reply> => {
    const [, nonce] = /^\/health\?nonce=([0-9a-f]{32})$/.exec(request.url ?? '') ?? [];
    if (request.method === 'GET' && nonce) return health(request, nonce);
    return request.method === 'POST' && request.url === '/control' ? control(request) : 404;
  };

  // Node's own timeouts answer 408, which a peer would have to take for a fault. A dropped connection gets a grace.
  const options = { maxHeaderSize: HEADER_BYTES_MAX, requestTimeout: 0, headersTimeout: 0 };
  const server = createServer(options, (request, response) => {
    const answer = (reply: Reply): void => {
      response.setHeader('connection', 'close');
      if (typeof reply === 'number') return void response.writeHead(reply).end();
      const body = { ...reply, protocol: PROTOCOL, revision: REVISION, rank, epoch, identity };
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ body, signature: sign(key, canonicalJson(body)) }));
    };
    route(request).then(answer, () => answer(400));
  });
  limitConnections(server, mesh.addresses, deadlines);

  await once(server.listen(port, address), 'listening').catch((cause) => {
    throw new Error(`cannot listen on ${address}:${port}`, { cause });
  });
  // Such as running out of descriptors in accept. The listener survives it, and so must the rank.
  server.on('error', () => undefined);
  return async () => {
    server.close().closeAllConnections();
    await once(server, 'close');
  };
}

/** Idle or endless connections must not use up the room that the peers need. */
function limitConnections(server: Server, peers: string[], deadlines: WeakMap<Socket, NodeJS.Timeout>): void {
  const open = new Map<Socket, string>();
  server.on('connection', (socket: Socket) => {
    const source = socket.remoteAddress ?? '';
    open.set(socket, source);
    deadlines.set(
      socket,
      setTimeout(() => socket.destroy(), REQUEST_TIMEOUT_MS),
    );
    socket.on('close', () => {
      clearTimeout(deadlines.get(socket));
      open.delete(socket);
    });

    // The oldest makes way. An honest request is over in milliseconds, so it is never the oldest for long.
    const trim = (most: number, belongs: (address: string) => boolean): void => {
      const [oldest, ...rest] = [...open].filter(([, address]) => belongs(address));
      if (oldest && rest.length >= most) open.delete(oldest[0].destroy());
    };
    trim(CONNECTIONS_PER_ADDRESS, (address) => address === source);
    trim(CONNECTIONS_FROM_STRANGERS, (address) => !peers.includes(address));
  });
}
