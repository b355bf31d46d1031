import {
  Client,
  connectivityState,
  credentials,
  status,
  type ChannelCredentials,
  type ChannelOptions,
  type ServiceError,
} from '@grpc/grpc-js';
import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { clip } from '../core/text.js';
import { readPem, type TlsFiles } from './tls.js';

export interface GrpcTarget {
  address: string;
  /** Plaintext without it. */
  tls?: TlsFiles;
}

/** One entry of a generated service definition. */
export interface Method<Request, Response> {
  path: string;
  requestSerialize(request: Request): Buffer;
  responseDeserialize(bytes: Buffer): Response;
}

/** What grpc-js puts around a cause. Its timestamp would make each poll of one outage look like news. */
const PADDING = /^No connection established\. Last error: (Error: )?| \(\d{4}-[\d:.T-]+Z\)|\.? Resolution note: $/g;

/** A call that ended in a status other than OK. The message is one line for an operator. */
export class CallError extends Error {
  constructor(
    readonly code: status,
    message: string,
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: status[]): error is CallError {
  return error instanceof CallError && codes.includes(error.code);
}

export function isUnreachable(error: unknown): boolean {
  return hasCode(error, status.UNAVAILABLE, status.DEADLINE_EXCEEDED);
}

/** Unary calls to one service. Each has a deadline and is sent at most once. */
export class GrpcPeer {
  #client: Client;
  #closed = false;

  constructor(
    private readonly name: string,
    private readonly target: GrpcTarget,
    /** Applied to every text that the server sends in a status. */
    private readonly scrub: (text: string) => string = (text) => text,
  ) {
    this.#client = dial(target);
  }

  call<Request, Response>(method: Method<Request, Response>, request: Request, timeoutMs: number): Promise<Response> {
    return new Promise((resolve, reject) => {
      const { path, requestSerialize, responseDeserialize } = method;
      const options = { deadline: Date.now() + timeoutMs };
      this.#usable().makeUnaryRequest(path, requestSerialize, responseDeserialize, request, options, (error, reply) => {
        if (error) reject(new CallError(error.code, this.#describe(path, error, timeoutMs)));
        else resolve(reply as Response);
      });
    });
  }

  close(): void {
    this.#closed = true;
    this.#client.close();
  }

  /** A failed channel would sit out its back-off. A new one tries at once, and reads renewed certificates. */
  #usable(): Client {
    if (this.#closed) throw new Error(`the connection to ${this.name} is closed`);
    const failed = this.#client;
    if (failed.getChannel().getConnectivityState(false) === connectivityState.TRANSIENT_FAILURE) {
      this.#client = dial(this.target);
      failed.close();
    }
    return this.#client;
  }

  #describe(path: string, { code, details }: ServiceError, timeoutMs: number): string {
    const peer = `${this.name} at ${this.target.address}`;
    const rpc = path.slice(path.lastIndexOf('/') + 1);
    const reason = oneLine(this.scrub(details).replace(PADDING, ''));
    if (code === status.UNAVAILABLE) return `cannot reach ${peer}: ${reason}`;
    if (code === status.DEADLINE_EXCEEDED) return `${peer} did not answer ${rpc} within ${timeoutMs / 1000} s`;
    return `${peer} answered ${rpc} with ${status[code]}${reason && `: ${reason}`}`;
  }
}

/** A server's text, cut to what a status line and a workflow's history can carry. */
export function oneLine(text: string): string {
  return clip(text.replace(/\s+/g, ' ').trim(), 500);
}

function dial({ address, tls }: GrpcTarget): Client {
  const [security, naming] = tls ? secured(address, tls) : [credentials.createInsecure(), {}];
  return new Client(address, security, {
    // A repeated mutation reaches the hardware twice.
    'grpc.enable_retries': 0,
    // A shared pool would hand a new channel the failed connection of the old one.
    'grpc.use_local_subchannel_pool': 1,
    // These services are on the site's own network, and their requests carry device passwords.
    'grpc.enable_http_proxy': 0,
    'grpc.keepalive_time_ms': 60_000,
    // NICo lists every id in one answer, and describes a machine down to its last DIMM.
    'grpc.max_receive_message_length': 128 * 1024 * 1024,
    ...naming,
  });
}

function secured(address: string, { ca, cert, key, serverName }: TlsFiles): [ChannelCredentials, ChannelOptions] {
  return mutualTls(address, [readPem(ca), readPem(key), readPem(cert)], serverName);
}

/** grpc-js would announce an IP address as the TLS server name, which Node refuses. */
export const UNNAMED: ChannelOptions = { 'grpc.ssl_target_name_override': 'unnamed.invalid' };

/** The IP address that the server's certificate must have, if it is not known by a name. */
export function ipToVerify(address: string, serverName?: string): string | undefined {
  const name = serverName ?? address.replace(/^\[|\]?(:\d+)?$/g, '');
  return isIP(name) ? name : undefined;
}

export function mutualTls(
  address: string,
  pems: readonly [ca?: Buffer, key?: Buffer, cert?: Buffer],
  serverName?: string,
): [ChannelCredentials, ChannelOptions] {
  const ip = ipToVerify(address, serverName);
  if (ip) {
    const verify = credentials.createSsl(pems[0], pems[1], pems[2], {
      checkServerIdentity: (_, shown) => checkServerIdentity(ip, shown),
    });
    return [verify, UNNAMED];
  }
  const naming = serverName
    ? { 'grpc.ssl_target_name_override': serverName, 'grpc.default_authority': serverName }
    : {};
  return [credentials.createSsl(...pems), naming];
}
