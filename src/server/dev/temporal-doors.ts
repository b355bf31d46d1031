// The only ways to the embedded Temporal and its Web UI. Whoever passes can change anything, so only admins do.
import { status } from '@grpc/grpc-js';
import { once } from 'node:events';
import { createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import { createServer as createHttp2Server, type ServerHttp2Stream } from 'node:http2';
import type { Server, Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { authoriseUser, type Roles } from '../../api/access.js';
import { nameOf, type LocalUser } from '../../core/local-user.js';
import { messageOf } from '../../core/text.js';
import { createLocalListener, localUser } from '../../drivers/local-users.js';
import { log } from '../../drivers/log.js';
import { isOwnHost } from '../../web/own-host.js';
import type { Dial } from './own-network.js';

/** A refused client gets this long to ask, and so to hear why. */
const REFUSED_MS = 10_000;

/** Says why this user may not pass, if so. */
type Objection = (user: LocalUser | undefined, what: string) => string | undefined;
type Admit = (socket: Socket, uid: number | undefined) => void;

/** The ports have the same numbers outside as inside. Returns how to close them. */
export async function openTemporalDoors(
  { host, port, uiPort }: { host: string; port: number; uiPort: number },
  dial: Dial,
  roles: () => Roles,
): Promise<() => void> {
  const objection: Objection = (user, what) => {
    try {
      // Our own worker's traffic is not worth a look at the site file.
      if (!user?.isOwner) authoriseUser(user, roles()).require('admin', what);
      return undefined;
    } catch (error) {
      log.warn({ caller: user && nameOf(user) }, `refused: ${messageOf(error)}`);
      return messageOf(error);
    }
  };
  const doors = new Map<number, Server>([
    [port, createLocalListener(grpcDoor(() => dial(port), objection))],
    [uiPort, createLocalListener(uiDoor(host, () => dial(uiPort), objection))],
  ]);
  const sockets = new Set<Socket>();
  const close = (): void => {
    for (const door of doors.values()) door.close();
    for (const socket of sockets) socket.destroy();
  };
  for (const [at, door] of doors) {
    door.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
    await once(door.listen(at, host), 'listening').catch((error: unknown) => {
      close();
      throw new Error(`the embedded Temporal cannot listen on ${host}:${at}: ${messageOf(error)}`, { cause: error });
    });
  }
  return close;
}

/** A web page cannot use this one, as browsers speak no HTTP/2 in plaintext. */
function grpcDoor(dial: () => Promise<Socket>, objection: Objection): Admit {
  const what = 'the embedded Temporal';
  async function pass(socket: Socket, uid: number | undefined): Promise<void> {
    const user = await localUser(uid);
    const why = objection(user, what);
    if (why) return refuseCalls(socket, why);
    const inside = await dial();
    // Before the bytes are passed on, so that a user who has lost the role gets no further call through.
    socket.on('data', () => objection(user, what) && inside.destroy());
    const end = (): void => void [socket.destroy(), inside.destroy()];
    pipeline(socket, inside, end);
    pipeline(inside, socket, end);
    socket.resume();
  }
  return (socket, uid) => void pass(socket, uid).catch(() => socket.destroy());
}

/** Answers in gRPC, so that the client can say why. Then it hangs up, and the next connection is judged anew. */
function refuseCalls(socket: Socket, why: string): void {
  if (socket.destroyed) return;
  const answer = {
    'content-type': 'application/grpc',
    'grpc-status': status.PERMISSION_DENIED,
    'grpc-message': encodeURI(why),
  };
  const server = createHttp2Server().on('stream', (stream: ServerHttp2Stream) => {
    stream.on('error', () => undefined).resume();
    if (!stream.closed) stream.respond(answer, { endStream: true });
    stream.session?.close();
  });
  server.emit('connection', socket);
  socket.resume();
  setTimeout(() => socket.destroy(), REFUSED_MS).unref();
}

function uiDoor(host: string, dial: () => Promise<Socket>, objection: Objection): Admit {
  const uids = new WeakMap<Socket, number | undefined>();
  async function pass(asked: IncomingMessage, response: ServerResponse): Promise<void> {
    const user = await localUser(uids.get(asked.socket));
    const why = objection(user, "Temporal's Web UI") ?? objectionToPage(asked, host);
    if (why) return say(response, 403, why);
    const inside = await dial();
    response.once('close', () => inside.destroy());
    if (asked.socket.destroyed) return void inside.destroy();
    const { method, url: path, headers } = asked;
    const passed = request({ method, path, headers, createConnection: () => inside });
    asked.pipe(passed.on('error', () => undefined));
    const [answer] = (await once(passed, 'response')) as [IncomingMessage];
    pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.headers), () => undefined);
  }
  const server = createServer((asked, response) => {
    pass(asked, response).catch((error: unknown) => say(response, 502, messageOf(error)));
  });
  return (socket, uid) => {
    uids.set(socket, uid);
    server.emit('connection', socket);
    socket.resume();
  };
}

/** An admin's browser connects as the admin, whichever site's page has told it to. */
function objectionToPage({ headers: { host, origin } }: IncomingMessage, ownName: string): string | undefined {
  if (!isOwnHost(host, ownName))
    return `Temporal's Web UI was asked for as ${host}, but answers only to ${ownName} and localhost; open it by one of those`;
  if (origin !== undefined && origin !== `http://${host}`)
    return `this request came from a page of ${origin}, but Temporal's Web UI answers only its own; open http://${host}`;
  return undefined;
}

function say(response: ServerResponse, code: number, text: string): void {
  if (response.headersSent) return void response.destroy();
  response
    .writeHead(code, { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' })
    .end(`${text}\n`);
}
