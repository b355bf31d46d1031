import { z } from 'zod';
import type { TlsFiles } from '../drivers/tls.js';
import { address, flag, keys, text, type Path } from './values.js';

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
  const tls = keys({ ca: path, cert: path, key: path, serverName: text.optional() });
  return { address, tls: tls.optional(), insecure: flag.default(false) };
}

export function choosesTransport({ tls, insecure }: { tls?: unknown; insecure: boolean }): boolean {
  return insecure === (tls === undefined);
}
