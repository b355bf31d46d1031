import type { Client, MethodDefinition } from '@grpc/grpc-js';
import type { DeepPartial } from '../gen/mnme/v1/maintenance.js';
import { messageFrom, type MessageType } from './fields.js';

/** A service's RPCs as functions. Fields that are left out take their defaults, and unknown ones are refused. */
export type Stub<Service> = {
  [Name in keyof Service]: Service[Name] extends Pick<
    MethodDefinition<infer Request, infer Response>,
    'requestDeserialize' | 'responseSerialize'
  >
    ? (
        request?: DeepPartial<Request>,
      ) => Service[Name] extends { responseStream: true } ? AsyncIterable<Response> : Promise<Response>
    : never;
};

/** Longer than the server waits for Temporal, so that its own answer arrives first. */
const DEADLINE_MS = 45_000;

/** `messages` is the service's generated module, where each RPC's request is named after it. */
export function stubOf<Service extends object>(channel: Client, service: Service, messages: object): Stub<Service> {
  const methods = Object.entries(service as Record<string, MethodDefinition<unknown, unknown>>);
  const calls = methods.map(([name, { path, requestSerialize, responseDeserialize, responseStream }]) => {
    const type = Reflect.get(messages, `${path.split('/').at(-1)}Request`) as MessageType;

    async function* stream(fields?: unknown): AsyncGenerator<unknown> {
      const call = channel.makeServerStreamRequest(
        path,
        requestSerialize,
        responseDeserialize,
        messageFrom(type, fields),
      );
      try {
        yield* call;
      } finally {
        // A caller that stops listening is not told that it has.
        call.on('error', () => undefined).cancel();
      }
    }
    const unary = (fields?: unknown): Promise<unknown> =>
      new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + DEADLINE_MS };
        channel.makeUnaryRequest(
          path,
          requestSerialize,
          responseDeserialize,
          messageFrom(type, fields),
          options,
          (error, response) => (error ? reject(error) : resolve(response)),
        );
      });
    return [name, responseStream ? stream : unary];
  });
  return Object.fromEntries(calls) as Stub<Service>;
}
