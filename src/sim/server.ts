import { Server, ServerCredentials, status, type handleUnaryCall, type ServiceDefinition } from '@grpc/grpc-js';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import type { Faults } from './faults.js';

/** PEM text. Clients must show a certificate that `ca` signed. */
export interface ServerTls {
  ca: string;
  cert: string;
  key: string;
}

export class RpcError extends Error {
  constructor(
    readonly code: status,
    message: string,
  ) {
    super(message);
  }
}

/** A service's unary RPCs as plain functions, which refuse by throwing an `RpcError`. */
export type Handlers<Service> = {
  [Rpc in keyof Service]: Service[Rpc] extends {
    requestDeserialize: (bytes: Buffer) => infer Request;
    responseDeserialize: (bytes: Buffer) => infer Response;
  }
    ? (request: Request) => Response
    : never;
};

/** A gRPC server on loopback. It keeps its port while it is down, so that nobody else can take it. */
export class SimServer {
  /** How often each RPC has arrived. */
  readonly calls = new Map<string, number>();
  readonly #grpc = new Server();
  readonly #sockets = new Set<Socket>();
  readonly #listener = createServer({ noDelay: true });
  #down = false;

  constructor(private readonly faults: Faults) {}

  add<Service extends ServiceDefinition>(service: Service, handlers: Partial<Handlers<Service>>): void {
    const entries = Object.entries(handlers) as [string, (request: unknown) => unknown][];
    this.#grpc.addService(
      service,
      Object.fromEntries(entries.map(([name, handle]) => [name, this.#unary(name, handle)])),
    );
  }

  /** Resolves with the address. Port 0 takes any free one. */
  async listen(port: number, tls?: ServerTls): Promise<string> {
    const injector = this.#grpc.createConnectionInjector(credentialsOf(tls));
    this.#listener.on('connection', (socket) => {
      if (this.#down) return void socket.destroy();
      this.#sockets.add(socket);
      socket.on('close', () => this.#sockets.delete(socket));
      injector.injectConnection(socket);
    });
    await once(this.#listener.listen(port, '127.0.0.1'), 'listening');
    return `127.0.0.1:${(this.#listener.address() as AddressInfo).port}`;
  }

  goDown(): void {
    this.#down = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  comeUp(): void {
    this.#down = false;
  }

  async close(): Promise<void> {
    this.goDown();
    this.#grpc.forceShutdown();
    await new Promise((resolve) => this.#listener.close(resolve));
  }

  #unary(name: string, handle: (request: unknown) => unknown): handleUnaryCall<unknown, unknown> {
    const rpc = name.charAt(0).toUpperCase() + name.slice(1);
    return ({ request }, reply) => {
      this.calls.set(rpc, (this.calls.get(rpc) ?? 0) + 1);
      // The two look alike, as they do on a real network.
      const dropped = { code: status.UNAVAILABLE, details: 'connection reset' };
      if (this.faults.fires(`drop call ${rpc}`)) return reply(dropped);
      try {
        const response = handle(request);
        reply(this.faults.fires(`drop reply ${rpc}`) ? dropped : null, response);
      } catch (error) {
        if (!(error instanceof RpcError)) throw error;
        reply({ code: error.code, details: error.message });
      }
    };
  }
}

function credentialsOf(tls?: ServerTls): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const pair = { cert_chain: Buffer.from(tls.cert), private_key: Buffer.from(tls.key) };
  return ServerCredentials.createSsl(Buffer.from(tls.ca), [pair], true);
}
