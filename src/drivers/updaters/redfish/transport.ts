// One HTTP/1.1 request to a BMC, on a connection of its own: some BMCs reset one that is used twice.
import { isIPv6 } from 'node:net';
import type { Readable } from 'node:stream';
import type { SecureContext, TLSSocket } from 'node:tls';
import { buildConnector, Client } from 'undici';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';

const REPLY_BYTES_MAX = 4 * 1024 * 1024;
const CONNECT_TIMEOUT_MS = 10_000;

/** Whose certificates count, where the inventory pins none. */
export interface Trust {
  context: SecureContext;
  acceptAny: boolean;
}

export interface Request {
  method: 'GET' | 'POST' | 'PATCH';
  path: string;
  headers: Record<string, string>;
  body?: string | Readable;
  timeoutMs: number;
}

export interface Reply {
  status: number;
  location?: string;
  /** Undefined if it is not JSON. */
  body: unknown;
}

/**
 * `unreached`: no request was sent. `silent`: one may have been, and no answer came. `login`: the BMC refuses the
 * password. `unfit`: trying again will not help until a person has changed something.
 */
export class BmcError extends Error {
  constructor(
    readonly kind: 'unreached' | 'silent' | 'login' | 'unfit',
    message: string,
  ) {
    super(message);
  }
}

export function originOf({ bmcIp = '', bmcPort = 443 }: SiteNode): string {
  return new URL(`https://${isIPv6(bmcIp) ? `[${bmcIp}]` : bmcIp}:${bmcPort}`).origin;
}

/** Nothing is sent before the certificate has passed, and nothing is ever sent twice. */
export async function send(node: SiteNode, trust: Trust, { timeoutMs, ...request }: Request): Promise<Reply> {
  const socket = await connect(node, trust);
  try {
    checkCertificate(socket, node.bmcSha256, trust);
  } catch (error) {
    socket.destroy();
    throw error;
  }
  let unused = true;
  const client = new Client(originOf(node), {
    connect(_, use) {
      if (unused && !socket.destroyed) queueMicrotask(() => use(null, socket));
      else queueMicrotask(() => use(new Error('the connection was closed'), null));
      unused = false;
    },
    maxResponseSize: REPLY_BYTES_MAX,
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  const deadline = setTimeout(() => void client.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
  try {
    const { statusCode, headers, body } = await client.request(request);
    const text = await body.text();
    return { status: statusCode, location: [headers.location].flat()[0], body: jsonOf(text) };
  } catch (error) {
    throw new BmcError('silent', `its BMC gave no usable answer: ${messageOf(error)}`);
  } finally {
    clearTimeout(deadline);
    await client.destroy();
  }
}

/** The certificate that the BMC shows, and whether an authority vouches for it. Nothing is sent. */
export async function readCertificate(node: SiteNode, trust: Trust): Promise<{ sha256: string; isTrusted: boolean }> {
  const socket = await connect(node, trust);
  const found = { sha256: sha256Of(socket), isTrusted: socket.authorized };
  socket.destroy();
  return found;
}

function connect(node: SiteNode, { context }: Trust): Promise<TLSSocket> {
  // `checkCertificate` judges it. A resumed session would show no certificate.
  const options = { secureContext: context, rejectUnauthorized: false, maxCachedSessions: 0 };
  const connector = buildConnector({ ...options, allowH2: false, timeout: CONNECT_TIMEOUT_MS });
  const target = { protocol: 'https:', hostname: node.bmcIp ?? '', port: String(node.bmcPort ?? 443) };
  return new Promise((resolve, reject) =>
    connector(target, (error, socket) => {
      if (socket) resolve(socket as TLSSocket);
      else reject(new BmcError('unreached', `cannot reach its BMC: ${messageOf(error)}`));
    }),
  );
}

function checkCertificate(socket: TLSSocket, pin: string | undefined, { acceptAny }: Trust): void {
  const shown = sha256Of(socket);
  if (pin === undefined ? acceptAny || socket.authorized : pin === shown) return;
  throw new BmcError(
    'unfit',
    pin === undefined
      ? `its BMC's certificate is not trusted (${String(socket.authorizationError)}); set redfish.tls.ca, or bmc_sha256 to ${shown}`
      : `its BMC's certificate has changed: bmc_sha256 pins another, and it shows ${shown}`,
  );
}

function sha256Of(socket: TLSSocket): string {
  return (socket.getPeerCertificate().fingerprint256 ?? '').replaceAll(':', '').toLowerCase();
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
