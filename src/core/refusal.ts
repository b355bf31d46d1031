import type { z } from 'zod';
import { snakeCase } from './text.js';

export type RefusalCode =
  | 'INVALID_ARGUMENT'
  | 'NOT_FOUND'
  | 'ALREADY_EXISTS'
  | 'FAILED_PRECONDITION'
  | 'PERMISSION_DENIED'
  | 'UNAUTHENTICATED'
  | 'RESOURCE_EXHAUSTED'
  | 'UNAVAILABLE';

/** An expected "no", with its canonical gRPC code and a message that names the field or the nodes. */
export class Refusal extends Error {
  constructor(
    readonly code: RefusalCode,
    message: string,
  ) {
    super(message);
  }
}

/** Parses input, or refuses it, naming each bad field as the API spells it. */
export function parseOrRefuse<T>(schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new Refusal('INVALID_ARGUMENT', problemsIn(parsed.error, snakeCase));
}

export function problemsIn(error: z.ZodError, spell: (key: string) => string = String): string {
  const problems = error.issues.slice(0, 5).map(({ path, message }) => {
    const place = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${spell(String(key))}`)).join('');
    return place ? `${place.replace(/^\./, '')}: ${message}` : message;
  });
  return problems.join('; ');
}
