import { distance } from 'fastest-levenshtein';
import { readFileSync, statSync } from 'node:fs';
import type { z } from 'zod';
import { clip, messageOf, someOf } from '../../core/text.js';
import { decodeText } from '../../drivers/decode-text.js';

const FILE_BYTES_MAX = 1024 * 1024;
const TYPING_MISTAKES_MAX = 2;

export interface IgnoredKey {
  file: string;
  key: string;
  /** The key of ours that it may be a misspelling of. */
  resembles?: string;
}

/** Reads a JSON file. `namedBy` is the field that led to it, to blame if it is not there. */
export function readJsonFile<T>(file: string, schema: z.ZodType<T>, namedBy?: string): T {
  return validate(file, schema, parseJsonFile(file, namedBy));
}

/** Reads a file that other tools add keys to. Those at its top level are left out, and listed. */
export function readSharedJsonFile<S extends z.ZodObject>(
  file: string,
  schema: S,
  namedBy?: string,
): { content: z.output<S>; ignored: IgnoredKey[] } {
  return checkSharedJson(file, schema, parseJsonFile(file, namedBy));
}

export function checkSharedJson<S extends z.ZodObject>(
  file: string,
  schema: S,
  json: unknown,
): { content: z.output<S>; ignored: IgnoredKey[] } {
  return { content: validate(file, schema, json), ignored: unknownKeys(file, schema, json) };
}

/** In a file that only mnme reads, an unknown key is a mistake. */
export function checkOwnJson<S extends z.ZodObject>(file: string, schema: S, json: unknown): z.output<S> {
  const [unknown] = unknownKeys(file, schema, json);
  if (!unknown) return validate(file, schema, json);
  const { key, resembles } = unknown;
  throw new Error(`${file}: "${key}" is not a key of this file${resembles ? `; did you mean "${resembles}"?` : ''}`);
}

function unknownKeys(file: string, schema: z.ZodObject, json: unknown): IgnoredKey[] {
  const ours = Object.keys(schema.shape);
  return Object.keys(json as object)
    .filter((key) => !ours.includes(key))
    .map((key) => clip(key, 64))
    .map((key) => ({ file, key, resembles: findLookalike(key, ours) }));
}

function findLookalike(key: string, candidates: readonly string[]): string | undefined {
  const letters = (text: string): string => text.toLowerCase().replace(/[^a-z\d]/g, '');
  const typed = letters(key);
  if (typed.length < 3) return undefined;
  return (
    candidates.find((ours) => distance(typed, letters(ours)) <= TYPING_MISTAKES_MAX) ??
    candidates.find((ours) => letters(ours).includes(typed) || typed.startsWith(letters(ours)))
  );
}

/** One line for each likely misspelling, and one for the rest of each file. */
export function describeIgnoredKeys(ignored: readonly IgnoredKey[]): string[] {
  const files = [...new Set(ignored.map(({ file }) => file))];
  return files.flatMap((file) => {
    const own = ignored.filter((entry) => entry.file === file);
    const misspelt = own.filter(({ resembles }) => resembles).slice(0, 20);
    const others = own.filter(({ resembles }) => !resembles).map(({ key }) => key);
    return [
      ...misspelt.map(({ key, resembles }) => `${file}: "${key}" is ignored; did you mean "${resembles}"?`),
      ...(others.length > 0 ? [`${file}: supervision does not use, and ignores: ${someOf(others, 20)}`] : []),
    ];
  });
}

export function parseJsonFile(file: string, namedBy?: string): unknown {
  let text: string;
  try {
    const stat = statSync(file);
    if (!stat.isFile()) throw new Error('it is not a regular file');
    if (stat.size > FILE_BYTES_MAX) throw new Error('it is larger than 1 MiB');
    text = decodeText(readFileSync(file));
  } catch (error) {
    throw new Error(`${namedBy ? `${namedBy}: ` : ''}cannot read ${file}`, { cause: error });
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    // Some of the parser's messages quote the file, which may be a key given in the wrong place.
    const [position = ''] = / at position \d+/.exec(messageOf(error)) ?? [];
    // eslint-disable-next-line preserve-caught-error
    throw new Error(`${file} is not valid JSON${position}`);
  }
}

function validate<S extends z.ZodType>(file: string, schema: S, json: unknown): z.output<S> {
  const parsed = schema.safeParse(json, { error: ({ input }) => (input === undefined ? 'required' : undefined) });
  if (parsed.success) return parsed.data;
  // In a file of another kind every key is wrong, and only this one says why.
  const kind = parsed.error.issues.filter(({ path }) => path[0] === 'schema');
  throw new Error(`${file}: ${someOf((kind.length > 0 ? kind : parsed.error.issues).map(describeIssue), 3, '; ')}`);
}

function describeIssue({ path, message }: z.core.$ZodIssue): string {
  const field = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  return clip(field ? `${field.replace(/^\./, '')}: ${message}` : message, 300);
}
