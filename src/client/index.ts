import { Client, credentials } from '@grpc/grpc-js';
import { mutualTls } from '../drivers/grpc.js';
import * as maintenance from '../gen/mnme/v1/maintenance.js';
import * as mesh from '../gen/mnme/v1/mesh.js';
import * as rollout from '../gen/mnme/v1/rollout.js';
import { stubOf, type Stub } from './stub.js';

export type * from './types.js';
export type { Stub } from './stub.js';

export interface ClientOptions {
  /** HOST:PORT */
  address: string;
  /** PEM. Without it the connection is plaintext, which the server offers on loopback only. */
  tls?: { ca: string | Buffer; cert: string | Buffer; key: string | Buffer };
}

export type MnmeClient = Stub<maintenance.MultiNodeMaintenanceService> &
  Stub<mesh.MeshService> &
  Stub<rollout.RolloutsService> & { close(): void };

/** A client of mnme's API. It connects at the first call. A refused call rejects with grpc-js's `ServiceError`. */
export function connect({ address, tls }: ClientOptions): MnmeClient {
  const [security, naming] = tls
    ? mutualTls(address, [Buffer.from(tls.ca), Buffer.from(tls.key), Buffer.from(tls.cert)])
    : [credentials.createInsecure(), {}];
  const channel = new Client(address, security, {
    // A hundred statuses of large operations pass the default of 4 MiB.
    'grpc.max_receive_message_length': 256 * 1024 * 1024,
    'grpc.initial_reconnect_backoff_ms': 200,
    'grpc.max_reconnect_backoff_ms': 2000,
    'grpc.use_local_subchannel_pool': 1,
    ...naming,
  });
  return {
    ...stubOf(channel, maintenance.MultiNodeMaintenanceService, maintenance),
    ...stubOf(channel, mesh.MeshService, mesh),
    ...stubOf(channel, rollout.RolloutsService, rollout),
    close: () => channel.close(),
  };
}
