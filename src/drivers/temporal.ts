import { Metadata, status, type Interceptor, type NextCall } from '@grpc/grpc-js';
import {
  Client,
  Connection,
  defaultGrpcRetryOptions,
  makeGrpcRetryInterceptor,
  type TLSConfig,
  type WorkflowClientInterceptor,
} from '@temporalio/client';
import { defaultPayloadConverter } from '@temporalio/common';
import { getCACertificates } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { REPLAY_AGAIN, WILL_ASK_AGAIN } from '../core/names.js';
import { messageOf } from '../core/text.js';
import { ipToVerify, UNNAMED } from './grpc.js';
import { readPem, type TlsFiles } from './tls.js';

export interface TemporalTarget {
  address: string;
  namespace: string;
  /** Empty for TLS with the system's roots and no client certificate. */
  tls?: Partial<TlsFiles>;
  apiKey?: string;
}

/** Made by the build. The path holds from `src` and from `dist`. */
export const WORKFLOW_BUNDLE: string = fileURLToPath(new URL('../../dist/workflows.bundle.js', import.meta.url));

/** The options that a client's connection and a worker's have in common. */
export function connectionOptions({ address, tls, apiKey }: TemporalTarget): {
  address: string;
  tls?: TLSConfig;
  apiKey?: string;
} {
  return {
    address,
    apiKey,
    tls: tls && {
      serverNameOverride: tls.serverName,
      serverRootCACertificate: tls.ca === undefined ? undefined : readPem(tls.ca),
      clientCertPair: tls.cert && tls.key ? { crt: readPem(tls.cert), key: readPem(tls.key) } : undefined,
    },
  };
}

/** The second query has no header, as a terminated run may look for ever as if it had an open task. */
const askAgain: WorkflowClientInterceptor = {
  query(input, next) {
    const headers = { ...input.headers, [WILL_ASK_AGAIN]: defaultPayloadConverter.toPayload(true) };
    return next({ ...input, headers }).catch((error: unknown) =>
      messageOf(error).includes(REPLAY_AGAIN) ? next(input) : Promise.reject(error),
    );
  },
};

/** The SDK tries again from a timer. If the connection has been closed meanwhile, that would throw and end the process. */
const retryUnlessClosed: Interceptor = (options, nextCall) =>
  makeGrpcRetryInterceptor(defaultGrpcRetryOptions())(options, (again) => {
    try {
      return nextCall(again);
    } catch (error) {
      return cancelledCall(messageOf(error));
    }
  });

function cancelledCall(details: string): ReturnType<NextCall> {
  const ignore = (): void => undefined;
  return {
    ...{ cancelWithStatus: ignore, sendMessage: ignore, sendMessageWithContext: ignore },
    ...{ startRead: ignore, halfClose: ignore, getPeer: () => '', getAuthContext: () => null },
    start: (_, listener) =>
      process.nextTick(() => {
        listener?.onReceiveMessage?.(null);
        listener?.onReceiveStatus?.({ code: status.CANCELLED, details, metadata: new Metadata() });
      }),
  };
}

export async function connectTemporal(target: TemporalTarget): Promise<Client> {
  const options = connectionOptions(target);
  // An API key switches TLS on.
  const ip = (target.tls || target.apiKey) && ipToVerify(target.address, target.tls?.serverName);
  if (ip) {
    const { clientCertPair, serverRootCACertificate = Buffer.from(getCACertificates().join('\n')) } = options.tls ?? {};
    options.tls = { clientCertPair, serverRootCACertificate, verificationServerNames: [ip] };
  }
  try {
    // As a worker's connection does, it ignores a proxy in the environment, which is there for notices.
    const channelArgs = { 'grpc.enable_http_proxy': 0, ...(ip && UNNAMED) };
    const connection = await Connection.connect({
      ...options,
      channelArgs,
      interceptors: [retryUnlessClosed],
      connectTimeout: '5s',
    });
    return new Client({ connection, namespace: target.namespace, interceptors: { workflow: [askAgain] } });
  } catch (error) {
    throw new Error(`cannot reach Temporal at ${target.address}: ${messageOf(error)}`, { cause: error });
  }
}
