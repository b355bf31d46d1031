import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import parseDuration from 'parse-duration';
import { z } from 'zod';
import { messageOf } from '../core/text.js';

// The kinds of value that a site file holds. Each message completes "expected ...".
// Descriptions and `meta` change no value: scripts/reference.js writes docs/keys.md from them.

/** Reads a secret when it is needed, and anew each time, so that a rotated file takes effect. */
export type Secret = () => string;

/** A path, resolved from the site file's folder. */
export type Path = z.ZodType<string>;

const TEXT = 'text (put a number or true in quotes)';
export const text: z.ZodString = z.string(TEXT).min(1, 'text that is not empty').max(4096, 'at most 4096 characters');

const RUN = 'a list of the program and its arguments, such as [./program, --flag]';
export const commandLine: z.ZodType<string[]> = z.array(text, RUN).min(1, RUN).max(100, 'at most 100 items');

export const flag: z.ZodBoolean = z.boolean('true or false');

const ADDRESS = 'HOST:PORT, such as rms.example.com:8801';
export const address: z.ZodString = z.string(ADDRESS).refine((value) => {
  const port = Number(/^(?:[\w.-]+|\[[\da-f:.]+\]):(\d+)$/i.exec(value)?.[1]);
  return port >= 1 && port <= 65_535;
}, ADDRESS);

export function wholeNumber(least: number, most: number): z.ZodNumber {
  const expected = `a whole number from ${least} to ${most}`;
  return z.number(expected).int(expected).min(least, expected).max(most, expected);
}

export function pathFrom(folder: string): z.ZodType<string> {
  return text.transform((path) => resolve(folder, path.replace(/^~(?=\/)/, homedir())));
}

// Stricter than parse-duration, which skips what it does not understand and would take "1M" for a minute.
const DURATION = /^(?:\d+(?:\.\d+)? ?(?:ms|s|m|h|d|(?:sec|second|min|minute|hr|hour|day)s?) ?)+$/;

/** In milliseconds. */
export function duration(fallback: string, least: string, most: string): z.ZodType<number> {
  const form = 'a duration with its unit, such as 30s, 15m, 4h or 2d';
  const inMs = (value: string): number => Math.round(parseDuration(value) ?? NaN);
  return z
    .string(form)
    .max(40, { error: form, abort: true })
    .regex(DURATION, form)
    .transform(inMs)
    .refine((ms) => ms >= inMs(least) && ms <= inMs(most), `a duration from ${least} to ${most}`)
    .prefault(fallback)
    .meta({ range: [least, most] });
}

const SHARE = 'a number of trays, at least 1, or a percentage above 0% and up to 100%';
export const countOrPercent: z.ZodType<{ count: number } | { percent: number }> = z
  .unknown()
  .transform((value, context) => {
    const written = typeof value === 'string' || typeof value === 'number' ? String(value) : '';
    const percent = Number(/^(\d+(?:\.\d+)?)\s?%$/.exec(written)?.[1]);
    if (percent > 0 && percent <= 100) return { percent };
    if (/^[1-9]\d{0,8}$/.test(written)) return { count: Number(written) };
    context.addIssue(SHARE);
    return z.NEVER;
  });

export const variableName: z.ZodString = z
  .string('the name of an environment variable')
  .regex(/^[A-Za-z_]\w*$/, 'the name of an environment variable, without a $');

/** `what` names the secret in errors, which never hold its value. */
export function secret(what: string, variable: string | undefined, file: string | undefined): Secret {
  return () => {
    const value = file === undefined ? process.env[variable ?? ''] : readSecretFile(what, file);
    if (value) return value;
    throw new Error(`${what} is missing: ${file ? `${file} is empty` : `set the environment variable ${variable}`}`);
  };
}

function readSecretFile(what: string, file: string): string {
  try {
    return readFileSync(file, 'utf8').replace(/^\ufeff|\r?\n$/g, '');
  } catch (error) {
    throw new Error(`cannot read ${what}: ${messageOf(error)}`, { cause: error });
  }
}

export function encryptionKey(id: string, variable: string | undefined, file: string | undefined): () => Buffer {
  const what = `the encryption key "${id}"`;
  const read = secret(what, variable, file);
  return () => {
    const encoded = read().trim();
    if (/^[\w+/-]{43}=?$/.test(encoded)) return Buffer.from(encoded, 'base64');
    throw new Error(`${what} is not 32 bytes in base64; make one with "openssl rand -base64 32"`);
  };
}

export function keys<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, `keys among ${Object.keys(shape).join(', ')}`);
}

/** May be left out, or left empty, as it is when all its lines are commented out. */
export function section<T>(schema: z.ZodType<T>): z.ZodType<T> {
  return z.preprocess((value) => value ?? {}, schema).prefault({});
}

export function listOf<T>(item: z.ZodType<T>, most: number): z.ZodType<T[]> {
  const list = z.array(item, 'a list').max(most, `at most ${most} items`);
  return z.preprocess((value) => value ?? [], list).prefault([]);
}
