// The fleet page's HTTP server. It answers GET and HEAD only, and no route changes anything.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { isIP, type AddressInfo } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { authorise, tokenDoor } from '../api/access.js';
import type { Backend } from '../api/backend.js';
import { createFleetMapper } from '../api/fleet.js';
import { createMutualTlsListener } from '../api/mutual-tls.js';
import { checkListen, type Listen } from '../api/server.js';
import { Refusal } from '../core/refusal.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { createLookups } from './lookup.js';
import { createOverviewFeed } from './overview.js';
import { isOwnHost } from './own-host.js';

const NAME_LENGTH_MAX = 256;
const FILES = {
  '/': ['index.html', 'text/html'],
  '/main.js': ['main.js', 'text/javascript'],
  '/main.css': ['main.css', 'text/css'],
  '/icon.svg': ['icon.svg', 'image/svg+xml'],
} as const;

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
  allow: 'GET, HEAD',
};

const STATUS: Partial<Record<Refusal['code'], number>> = {
  INVALID_ARGUMENT: 400,
  UNAUTHENTICATED: 403,
  PERMISSION_DENIED: 403,
  NOT_FOUND: 404,
};

interface Reply {
  status?: number;
  type: string;
  body: string;
}

export interface WebOptions extends Listen {
  /** Where a browser finds Temporal's Web UI. */
  temporalUi?: string;
}

export async function startWeb(
  backend: Backend,
  { host, port, tls, oidc, temporalUi }: WebOptions,
): Promise<{ url: string; close(): void }> {
  checkListen({ host, port, tls });
  const ownName = isIP(host) === 6 ? `[${host}]` : host;
  const namespace = encodeURIComponent(backend.temporal.options.namespace);
  const workflowsUrl = temporalUi && `${temporalUi.replace(/\/+$/, '')}/namespaces/${namespace}/workflows/`;
  const map = createFleetMapper(backend, backend.timings.guardPollMs);
  const feed = createOverviewFeed(backend, map, workflowsUrl);
  const lookups = createLookups(backend, map);
  const files = new Map(
    Object.entries(FILES).map(([path, [name, type]]) => {
      return [path, { type, body: readFileSync(new URL(`../../dist/page/${name}`, import.meta.url), 'utf8') }];
    }),
  );

  const byToken = tokenDoor(oidc, backend.roles);
  async function admit({ socket, headers }: IncomingMessage): Promise<void> {
    const bearer = await byToken(headers.authorization);
    if (bearer) return bearer.require('viewer', 'the fleet page');
    if (tls) {
      const name = (socket as TLSSocket).getPeerCertificate().subject?.CN;
      return authorise(name, backend.roles()).require('viewer', 'the fleet page');
    }
    if (!isOwnHost(headers.host, ownName))
      throw new Refusal('PERMISSION_DENIED', `the fleet page answers only to ${ownName} and localhost`);
  }

  async function answer(request: IncomingMessage): Promise<Reply> {
    await admit(request);
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return { status: 405, type: 'text/plain', body: 'the fleet page only reads' };
    const [, path = '', query] = /^([^?]*)(.*)$/s.exec(request.url ?? '') ?? [];
    const name = new URLSearchParams(query).get('name') ?? '';
    if (name.length > NAME_LENGTH_MAX)
      throw new Refusal('INVALID_ARGUMENT', `a name has at most ${NAME_LENGTH_MAX} characters`);
    if (path === '/overview') return json({ ...(await feed.latest()), now: siteTime() });
    if (path === '/versions') return json(await lookups.versions(''));
    if (path === '/calendar') return json(await lookups.calendar(''));
    if (path === '/rack') return json(await lookups.rack(name));
    if (path === '/node') return json(await lookups.node(name));
    return files.get(path) ?? { status: 404, type: 'text/plain', body: 'there is no such page' };
  }

  const server = createServer((request, response) => {
    void answer(request)
      .catch(replyTo)
      .then((reply) => send(response, reply));
  });
  const listener = tls
    ? createMutualTlsListener(tls, (socket) => server.emit('connection', socket), {
        protocol: 'http/1.1',
        takesTokens: oidc !== undefined,
      })
    : server;
  const sockets = new Set<{ destroy(): void }>();
  listener.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  await once(listener.listen(port, host), 'listening').catch((error: unknown) => {
    throw new Error(`the fleet page cannot listen on ${host}:${port}: ${messageOf(error)}`, { cause: error });
  });
  return {
    url: `${tls ? 'https' : 'http'}://${ownName}:${(listener.address() as AddressInfo).port}`,
    close() {
      feed.stop();
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function json(value: object): Reply {
  return { type: 'application/json', body: JSON.stringify(value) };
}

function replyTo(error: unknown): Reply {
  const status = error instanceof Refusal ? STATUS[error.code] : undefined;
  return { status: status ?? 503, type: 'text/plain', body: clip(messageOf(error), 500) };
}

function send(response: ServerResponse, { status = 200, type, body }: Reply): void {
  response.writeHead(status, { ...HEADERS, 'content-type': `${type}; charset=utf-8` }).end(body);
}
