// A simulated image is a file whose first line is `{"versions": {"BMC": "2.0.0"}}`. The rest of it is padding.
import type { IncomingMessage } from 'node:http';
import { get } from 'node:http';
import { once } from 'node:events';
import type { Resource } from './tree.js';

const HEAD_BYTES = 64 * 1024;
const TAIL_BYTES = 128;

/** By the id of a part, where `*` stands for any text. */
export type Versions = Record<string, string>;

export interface Delivery {
  /** None if the file is no image. */
  versions?: Versions;
  parameters: Resource;
  /** The form's third part, which names the kind of image on some BMCs. */
  oemParameters?: Resource;
  fileName: string;
  bytes: number;
}

export function imageText(versions: Versions): string {
  return `${JSON.stringify({ versions })}\n`;
}

/** Reads a whole body, and keeps only its two ends. */
export async function readEnds(body: IncomingMessage): Promise<{ head: string; tail: string; bytes: number }> {
  let [head, tail, bytes] = [Buffer.alloc(0), Buffer.alloc(0), 0];
  for await (const chunk of body as AsyncIterable<Buffer>) {
    if (head.length < HEAD_BYTES) head = Buffer.concat([head, chunk]);
    tail = Buffer.concat([tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    bytes += chunk.length;
  }
  return { head: head.toString('latin1'), tail: tail.toString('latin1'), bytes };
}

/** Nothing if the body is not a whole form of parameters and then a file. */
export async function readForm(request: IncomingMessage): Promise<Delivery | undefined> {
  const [, boundary] = /^multipart\/form-data;.*boundary="?([^";]+)/.exec(request.headers['content-type'] ?? '') ?? [];
  const { head, tail, bytes } = await readEnds(request);
  const parts = head.split(`--${boundary}`).map((part) => /^\r\n([^]*?)\r\n\r\n([^]*)/.exec(part) ?? []);
  const field = (name: string): Resource | undefined =>
    jsonOf(parts.find(([, headers]) => headers?.includes(`name="${name}"`))?.[2]);
  const [, headers = '', content = ''] = parts.find(([, one]) => one?.includes('name="UpdateFile"')) ?? [];
  const [, fileName] = /filename="([^"/]+)"/.exec(headers) ?? [];
  const parameters = field('UpdateParameters');
  if (!parameters || !fileName || !tail.trimEnd().endsWith(`--${boundary}--`)) return undefined;
  return { versions: versionsIn(content), parameters, oemParameters: field('OemParameters'), fileName, bytes };
}

/** The simulator downloads only from this machine, and only over HTTP. */
export async function download(parameters: Resource): Promise<Delivery> {
  const url = new URL(parameters.ImageURI);
  if (url.protocol !== 'http:' || url.hostname !== '127.0.0.1') throw new Error('it can reach only http://127.0.0.1');
  const [response] = (await once(get(url, { agent: false }), 'response')) as [IncomingMessage];
  const { head, bytes } = await readEnds(response);
  return { versions: versionsIn(head), parameters, fileName: url.pathname, bytes };
}

function versionsIn(content: string): Versions | undefined {
  const versions: unknown = jsonOf(content.split('\n', 1)[0])?.versions;
  const entries = Object.entries(versions ?? {}).filter(([, version]) => typeof version === 'string');
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

export function jsonOf(text = ''): Resource | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}
