import { Client, credentials, InterceptingCall, type Interceptor } from '@grpc/grpc-js';
import { mutualTls } from '../drivers/grpc.js';
import * as remediation from '../gen/mnme/v1/remediation.js';
import * as drift from '../gen/mnme/v1/drift.js';
import * as maintenance from '../gen/mnme/v1/maintenance.js';
import * as mesh from '../gen/mnme/v1/mesh.js';
import * as rollout from '../gen/mnme/v1/rollout.js';
import { toWire, type WorkRequest } from './requests.js';
import { stubOf, type Stub } from './stub.js';

export type * from './types.js';
export type { WorkRequest } from './requests.js';
export type { Stub } from './stub.js';

export interface ClientOptions {
  /** HOST:PORT */
  address: string;
  /** PEM. Without it the connection is plaintext, which the server offers on loopback only. */
  tls?: { ca: string | Buffer; cert?: string | Buffer; key?: string | Buffer };
  /** From the site's OpenID provider, in place of a certificate. Off loopback it goes only over TLS. */
  token?: string;
}

type Stubs = Stub<maintenance.MultiNodeMaintenanceService> &
  Stub<mesh.MeshService> &
  Stub<rollout.RolloutsService> &
  Stub<remediation.RemediationService> &
  Stub<drift.DriftService>;

type Fields<Message> = maintenance.DeepPartial<Message>;
type Around<Message> = Omit<Fields<Message>, 'request'> & { request?: WorkRequest };
type AroundRollout<Message> = Omit<Fields<Message>, 'rollout'> & { rollout?: Around<rollout.StartRolloutRequest> };
export type RolloutRequest = AroundRollout<rollout.StartRolloutWithOptionsRequest>;

/** The calls that carry a request for work. */
interface Carried {
  scheduleMultiNodeMaintenance: WorkRequest;
  scheduleMaintenanceWithOptions: Around<maintenance.ScheduleMaintenanceWithOptionsRequest>;
  planMultiNodeMaintenance: Around<maintenance.PlanMultiNodeMaintenanceRequest>;
  startRollout: Around<rollout.StartRolloutRequest>;
  startRolloutWithOptions: RolloutRequest;
  planRollout: AroundRollout<rollout.PlanRolloutRequest>;
}
type WorkCalls = { [Name in keyof Carried]: (fields?: Carried[Name]) => ReturnType<Stubs[Name]> };

export type MnmeClient = Omit<Stubs, keyof WorkCalls> & WorkCalls & { close(): void };

/**
 * A client of mnme's API. It connects at the first call. A call that the server refuses rejects with grpc-js's
 * `ServiceError`, and one that the client will not send with a `TypeError`.
 */
export function connect({ address, tls, token }: ClientOptions): MnmeClient {
  const isLoopback = /^(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?$/i.test(address);
  const [ca, key, cert] = [tls?.ca, tls?.key, tls?.cert].map((pem) => (pem ? Buffer.from(pem) : undefined));
  const [security, naming] =
    tls || (token && !isLoopback) ? mutualTls(address, [ca, key, cert]) : [credentials.createInsecure(), {}];
  const channel = new Client(address, security, {
    // A hundred statuses of large operations pass the default of 4 MiB.
    'grpc.max_receive_message_length': 256 * 1024 * 1024,
    'grpc.initial_reconnect_backoff_ms': 200,
    'grpc.max_reconnect_backoff_ms': 2000,
    'grpc.use_local_subchannel_pool': 1,
    // A proxy would take a loopback address for its own.
    'grpc.enable_http_proxy': Number(!isLoopback),
    interceptors: token ? [showing(token)] : [],
    ...naming,
  });
  const stubs: Stubs = {
    ...stubOf(channel, maintenance.MultiNodeMaintenanceService, maintenance),
    ...stubOf(channel, drift.DriftService, drift),
    ...stubOf(channel, remediation.RemediationService, remediation),
    ...stubOf(channel, mesh.MeshService, mesh),
    ...stubOf(channel, rollout.RolloutsService, rollout),
  };
  return { ...stubs, ...workCalls(stubs), close: () => channel.close() };
}

function showing(token: string): Interceptor {
  return (options, nextCall) =>
    new InterceptingCall(nextCall(options), {
      start(metadata, listener, next) {
        metadata.set('authorization', `Bearer ${token}`);
        next(metadata, listener);
      },
    });
}

function workCalls(stubs: Stubs): WorkCalls {
  type Sent<Outer> = Omit<Outer, 'request'> & { request: ReturnType<typeof toWire> };
  const around = <Outer extends { request?: WorkRequest }>(outer?: Outer): Sent<Outer> => ({
    ...(outer as Outer),
    request: toWire(outer?.request),
  });
  return {
    scheduleMultiNodeMaintenance: async (fields) => stubs.scheduleMultiNodeMaintenance(toWire(fields)),
    scheduleMaintenanceWithOptions: async (fields) => stubs.scheduleMaintenanceWithOptions(around(fields)),
    planMultiNodeMaintenance: async (fields) => stubs.planMultiNodeMaintenance(around(fields)),
    startRollout: async (fields) => stubs.startRollout(around(fields)),
    startRolloutWithOptions: async (fields) =>
      stubs.startRolloutWithOptions({ ...fields, rollout: around(fields?.rollout) }),
    planRollout: async (fields) => stubs.planRollout({ ...fields, rollout: around(fields?.rollout) }),
  };
}
