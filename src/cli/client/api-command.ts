import { Command, Option } from 'commander';
import type { MnmeClient } from '../../client/index.js';
import { DEFAULT_API } from '../../config/defaults.js';
import { readPem } from '../../drivers/tls.js';
import { EXIT, ExitError } from '../exit.js';
import { jsonText } from '../json.js';
import { address } from '../options.js';

export interface ApiFlags {
  api: string;
  ca?: string;
  cert?: string;
  key?: string;
  json?: boolean;
}

/** A command that is a client of the API, with the options that all of them share. */
export function apiCommand(name: string, description: string): Command {
  const connection = (flags: string, text: string, variable: string): Option =>
    new Option(flags, text).env(variable).helpGroup('Connection:');
  return new Command(name)
    .description(description)
    .option('--json', 'print JSON')
    .addOption(
      connection('--api <host:port>', "the API's address", 'MNME_API')
        .argParser(address)
        .default(`${DEFAULT_API.host}:${DEFAULT_API.port}`),
    )
    .addOption(connection('--ca <file>', "the CA of the API's certificate", 'MNME_CA'))
    .addOption(connection('--cert <file>', 'your certificate', 'MNME_CERT'))
    .addOption(connection('--key <file>', 'your private key', 'MNME_KEY'));
}

/** Connects, does the work, and turns a refusal into one line and an exit code. */
export async function withApi<T>(
  { api: address, ca, cert, key }: ApiFlags,
  work: (api: MnmeClient) => Promise<T>,
): Promise<T> {
  const token = process.env.MNME_TOKEN?.trim() || undefined;
  if (token && !/^[\w.~+/=-]+$/.test(token)) throw new ExitError(EXIT.refused, 'MNME_TOKEN must hold only the token');
  const isWhole = cert || key ? ca && cert && key : token || !ca;
  if (!isWhole) throw new ExitError(EXIT.refused, 'give --ca, --cert and --key together, or --ca with MNME_TOKEN');
  const tls = ca ? { ca: readPem(ca), ...(cert && key && { cert: readPem(cert), key: readPem(key) }) } : undefined;
  const [{ connect }, { status }] = await Promise.all([import('../../client/index.js'), import('@grpc/grpc-js')]);
  const api = connect({ address, tls, token });
  try {
    return await work(api);
  } catch (error) {
    throw isStatus(error) ? explain(error, status[error.code], address) : error;
  } finally {
    api.close();
  }
}

/** gRPC's codes for what may work if it is tried again: deadline exceeded, resource exhausted, unavailable. */
const PASSING = [4, 8, 14];
const [CANCELLED, UNKNOWN, UNIMPLEMENTED, INTERNAL] = [1, 2, 12, 13];

function isStatus(error: unknown): error is Error & { code: number; details: string } {
  return error instanceof Error && 'details' in error && 'code' in error && typeof error.code === 'number';
}

export function isPassing(error: unknown): boolean {
  return isStatus(error) && (PASSING.includes(error.code) || error.code === CANCELLED);
}

function explain(error: { code: number; details: string }, codeName: string | undefined, address: string): ExitError {
  const [, cause] =
    /^(?:No connection established|Name resolution failed|Connection dropped)(?:.*Last error: (?:Error: )?(.*?)\.? Resolution note.*)?/s.exec(
      error.details,
    ) ?? [undefined, null];
  if (cause !== null) {
    const hint = cause?.includes('ECONNREFUSED')
      ? 'is "mnme serve" or "mnme dev" running there?'
      : 'check --api, --ca, --cert and --key';
    return new ExitError(
      EXIT.unavailable,
      `cannot reach the API at ${address}${cause ? ` (${cause.trim()})` : ''}; ${hint}`,
    );
  }
  if (error.code === UNIMPLEMENTED)
    return new ExitError(EXIT.refused, `the server at ${address} is too old for this: ${error.details}`, codeName);
  if (isPassing(error)) return new ExitError(EXIT.unavailable, error.details, codeName);
  return new ExitError([UNKNOWN, INTERNAL].includes(error.code) ? EXIT.failed : EXIT.refused, error.details, codeName);
}

/** Prints a message of the API: as protobuf's JSON if asked, and through its view otherwise. */
export function print<T>(
  { json }: ApiFlags,
  type: { toJSON(message: T): unknown },
  message: T,
  view: (message: T) => string,
): void {
  console.log(json ? jsonText(type.toJSON(message), 2) : view(message));
}

/** Every page of a list, until the caller stops. */
export async function* pages<Page extends { nextPageToken: string }>(
  read: (pageToken: string) => Promise<Page>,
): AsyncGenerator<Page> {
  let pageToken = '';
  do {
    const page = await read(pageToken);
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken !== '');
}
