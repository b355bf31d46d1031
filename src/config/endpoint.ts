import { z } from 'zod';
import type { TlsFiles } from '../drivers/tls.js';
import { address, flag, keys, text, type Path } from './values.js';

const PEM = 'The path of a PEM file.';

export interface Endpoint {
  address: string;
  /** Absent only if the file says `insecure: true`. */
  tls?: TlsFiles;
}

export const TRANSPORT = 'either tls: { ca, cert, key } or insecure: true';

export function endpoint(path: Path): {
  address: z.ZodString;
  tls: z.ZodType<Endpoint['tls']>;
  insecure: z.ZodType<boolean>;
} {
  const tls = keys({
    ca: path.describe(PEM),
    cert: path.describe(PEM),
    key: path.describe(PEM),
    serverName: text.optional().describe("The name in the server's certificate, if not the address's."),
  });
  return {
    address: address.describe("The server's `HOST:PORT`."),
    tls: tls.optional().describe('Mutual TLS, required unless `insecure`.'),
    insecure: flag.default(false).describe('Connects in plaintext.'),
  };
}

export function choosesTransport({ tls, insecure }: { tls?: unknown; insecure: boolean }): boolean {
  return insecure === (tls === undefined);
}
