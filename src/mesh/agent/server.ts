// The answering side of the peer protocol. Nothing that a stranger sends gets past this file.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { z } from 'zod';
import { commandSchema, type Command, type CommandAnswer } from '../../core/mesh/commands.js';
import { hexDigits } from '../../core/mesh/config-files.js';
import type { RankHealth } from '../../core/mesh/health.js';
import { clip, messageOf } from '../../core/text.js';
import { readLimitedBody } from '../protocol/client.js';
import type { RankConfig } from '../protocol/config.js';
import { AUTH_HEADER, canonicalJson, hasValidSignature, PROTOCOL, REVISION, sign } from '../protocol/signing.js';
import type { Host } from './host.js';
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

export interface ProtocolServer {
  /** Also answers polls, but takes no commands, at the ports' addresses. Once bound, a socket outlasts its address. */
  listenOnFabric(): Promise<void>;
  close(): Promise<void>;
}

export async function serveProtocol(
  config: RankConfig,
  host: Host,
  handlers: ProtocolHandlers,
): Promise<ProtocolServer> {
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

  const route = async (request: IncomingMessage, takesCommands: boolean): Promise<Reply> => {
    const [, nonce] = /^\/health\?nonce=([0-9a-f]{32})$/.exec(request.url ?? '') ?? [];
    if (request.method === 'GET' && nonce) return health(request, nonce);
    return takesCommands && request.method === 'POST' && request.url === '/control' ? control(request) : 404;
  };

  const answer = (response: ServerResponse, reply: Reply): void => {
    response.setHeader('connection', 'close');
    if (typeof reply === 'number') return void response.writeHead(reply).end();
    const body = { ...reply, protocol: PROTOCOL, revision: REVISION, rank, epoch, identity };
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ body, signature: sign(key, canonicalJson(body)) }));
  };

  const servers = new Map<string, Server>();
  const listen = async (at: string): Promise<void> => {
    if (servers.has(at)) return;
    // Node's own timeouts answer 408, which a peer would have to take for a fault. A dropped connection gets a grace.
    const options = { maxHeaderSize: HEADER_BYTES_MAX, requestTimeout: 0, headersTimeout: 0 };
    const server = createServer(options, (request, response) => {
      route(request, at === address).then(
        (reply) => answer(response, reply),
        () => answer(response, 400),
      );
    });
    limitConnections(server, new Set(mesh.addresses), deadlines);
    host.listen(server, at, port);
    await once(server, 'listening').catch((cause) => {
      throw new Error(`cannot listen on ${at}:${port}`, { cause });
    });
    // Such as running out of descriptors in accept. The listener survives it, and so must the rank.
    server.on('error', () => undefined);
    servers.set(at, server);
  };

  await listen(address);
  return {
    async listenOnFabric() {
      for (const fabricPort of config.links.ports) await listen(fabricPort.address);
    },
    async close() {
      for (const server of servers.values()) server.close().closeAllConnections();
      await Promise.all([...servers.values()].map((server) => once(server, 'close')));
    },
  };
}

/** Idle or endless connections must not use up the room that the peers need. */
function limitConnections(server: Server, peers: Set<string>, deadlines: WeakMap<Socket, NodeJS.Timeout>): void {
  const bySource = new Map<string, Set<Socket>>();
  const ofStrangers = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    const source = socket.remoteAddress ?? '';
    const ofSource = bySource.get(source) ?? new Set();
    bySource.set(source, ofSource);
    deadlines.set(
      socket,
      setTimeout(() => socket.destroy(), REQUEST_TIMEOUT_MS),
    );
    socket.on('close', () => {
      clearTimeout(deadlines.get(socket));
      ofStrangers.delete(socket);
      if (ofSource.delete(socket) && ofSource.size === 0) bySource.delete(source);
    });

    // The oldest makes way. An honest request is over in milliseconds, so it is never the oldest for long.
    const admit = (open: Set<Socket>, most: number): void => {
      const [oldest] = open.add(socket);
      if (oldest && open.size > most) open.delete(oldest.destroy());
    };
    admit(ofSource, CONNECTIONS_PER_ADDRESS);
    if (!peers.has(source)) admit(ofStrangers, CONNECTIONS_FROM_STRANGERS);
  });
}
