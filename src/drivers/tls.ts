import { readFileSync } from 'node:fs';
import { messageOf } from '../core/text.js';

/** Paths of PEM files. */
export interface TlsFiles {
  ca: string;
  cert: string;
  key: string;
  /** The name on the server's certificate, if it is not the host dialled. */
  serverName?: string;
}

export function readPem(path: string): Buffer {
  let pem: Buffer;
  try {
    pem = readFileSync(path);
  } catch (error) {
    throw new Error(`cannot read ${path}: ${messageOf(error)}`, { cause: error });
  }
  if (!pem.includes('-----BEGIN ')) throw new Error(`${path} is not a PEM file`);
  return pem;
}
