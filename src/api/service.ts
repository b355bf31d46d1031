import {
  status,
  type MethodDefinition,
  type sendUnaryData,
  type Server,
  type ServerUnaryCall,
  type ServerWritableStream,
  type ServiceDefinition,
  type StatusObject,
  type UntypedServiceImplementation,
} from '@grpc/grpc-js';
import { isGrpcDeadlineError, isGrpcServiceError, ServiceError } from '@temporalio/client';
import { once } from 'node:events';
import { Refusal } from '../core/refusal.js';
import { clip, messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import type { Access, Role } from './access.js';
import type { Backend } from './backend.js';
import type { Door } from './doors.js';

/** An RPC cannot be declared without the role that it needs, so a new one is never open by accident. */
export type Rpc<Request, Response> =
  | { role: Role; answer(request: Request, access: Access): Promise<Response> }
  | { role: Role; stream(request: Request, signal: AbortSignal): AsyncIterable<Response> };

export type Rpcs<Service> = {
  [Name in keyof Service]: Service[Name] extends Pick<
    MethodDefinition<infer Request, infer Response>,
    'requestDeserialize' | 'responseSerialize'
  >
    ? Rpc<Request, Response>
    : never;
};

/** No call waits longer than this for Temporal. */
const TEMPORAL_MS = 20_000;

export function withTemporalDeadline<T>({ temporal }: Backend, work: () => Promise<T>): Promise<T> {
  return temporal.withDeadline(Date.now() + TEMPORAL_MS, work);
}

export interface ApiServer {
  server: Server;
  backend: Backend;
  accessOf: Door['accessOf'];
}

/** Serves these RPCs: each call is authorised first, and whatever it throws becomes a status. */
export function addService<Service extends object>(
  { server, backend, accessOf }: ApiServer,
  service: Service,
  rpcs: Rpcs<Service>,
): void {
  type Call = ServerUnaryCall<unknown, unknown>;

  async function serve(
    call: Call,
    role: Role,
    work: (access: Access) => Promise<void>,
  ): Promise<Partial<StatusObject> | undefined> {
    const rpc = call.getPath().split('/').at(-1) ?? '';
    let access: Access | undefined;
    try {
      access = await accessOf(call);
      access.require(role, rpc);
      await work(access);
      return undefined;
    } catch (error) {
      const failure = statusOf(error);
      const isDenied = failure.code === status.PERMISSION_DENIED || failure.code === status.UNAUTHENTICATED;
      const isNews = role !== 'viewer' || isDenied || !(error instanceof Refusal);
      if (isNews && !call.cancelled)
        log.warn(
          { rpc, caller: access?.caller.name, peer: call.getPeer(), code: status[failure.code] },
          `refused: ${failure.details}`,
        );
      return failure;
    }
  }

  const handlerOf = (rpc: Rpc<unknown, unknown>): UntypedServiceImplementation[string] => {
    if ('answer' in rpc) {
      return (call: Call, reply: sendUnaryData<unknown>) => {
        const answer = async (access: Access): Promise<void> =>
          reply(null, await withTemporalDeadline(backend, () => rpc.answer(call.request, access)));
        void serve(call, rpc.role, answer).then((failure) => failure && reply(failure));
      };
    }
    return (call: ServerWritableStream<unknown, unknown>) => {
      const hangUp = new AbortController();
      call.once('cancelled', () => hangUp.abort());
      const send = async (): Promise<void> => {
        for await (const message of rpc.stream(call.request, hangUp.signal)) {
          if (!call.write(message)) await once(call, 'drain', { signal: hangUp.signal });
        }
      };
      void serve(call, rpc.role, send).then((failure) =>
        failure && !call.cancelled ? call.emit('error', failure) : call.end(),
      );
    };
  };

  const entries = Object.entries<Rpc<unknown, unknown>>(rpcs as Record<string, Rpc<unknown, unknown>>);
  server.addService(
    service as ServiceDefinition,
    Object.fromEntries(entries.map(([name, rpc]) => [name, handlerOf(rpc)])),
  );
}

function statusOf(error: unknown): { code: status; details: string } {
  // gRPC carries the message in a header, which some clients cap at 8 KiB.
  const details = clip(messageOf(error), 5000);
  if (error instanceof Refusal) return { code: status[error.code], details };
  if (isGrpcDeadlineError(error)) {
    return {
      code: status.UNAVAILABLE,
      details:
        'Temporal, or the worker behind it, did not answer in time; a request may have been accepted, so repeat it only with its token',
    };
  }
  const cause = error instanceof ServiceError ? error.cause : error;
  if (!isGrpcServiceError(cause)) return { code: status.INTERNAL, details };
  const code = cause.code === status.RESOURCE_EXHAUSTED ? cause.code : status.UNAVAILABLE;
  return { code, details: `Temporal cannot serve this now: ${clip(cause.details, 300)}` };
}

/** For a read of the site: whatever fails there may work later, and is no fault of the request. */
export function orUnavailable<T>(read: Promise<T>): Promise<T> {
  return read.catch((error: unknown) => {
    throw error instanceof Refusal ? error : new Refusal('UNAVAILABLE', messageOf(error));
  });
}
