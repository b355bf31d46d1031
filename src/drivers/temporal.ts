import { Client, Connection, type TLSConfig } from '@temporalio/client';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../core/text.js';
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

export async function connectTemporal(target: TemporalTarget): Promise<Client> {
  const options = connectionOptions(target);
  try {
    const connection = await Connection.connect({ ...options, connectTimeout: '5s' });
    return new Client({ connection, namespace: target.namespace });
  } catch (error) {
    throw new Error(`cannot reach Temporal at ${target.address}: ${messageOf(error)}`, { cause: error });
  }
}
