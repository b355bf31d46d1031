// The values that requests and orders are made of, each with its limit.
import { z } from 'zod';
import { LIMITS } from '../limits.js';
import type { Where } from '../site/labels.js';

export const tooLong = (most: number): string => `must be at most ${most} characters`;

export const nameSchema: z.ZodType<string> = z
  .string()
  .min(1, 'must not be empty')
  .max(LIMITS.nameLength, tooLong(LIMITS.nameLength));
export const reasonSchema: z.ZodType<string> = z.string().trim().max(LIMITS.reasonLength, tooLong(LIMITS.reasonLength));
export const tokenSchema: z.ZodType<string> = z.string().max(LIMITS.tokenLength, tooLong(LIMITS.tokenLength));
export const idSchema: z.ZodType<string> = z.guid('must be a UUID').toLowerCase();

/** A list whose order and repeats mean nothing. */
export function setOf(item: z.ZodType<string>, most: number): z.ZodType<string[]> {
  const list = z.array(z.unknown()).max(most, `must have at most ${most} entries`);
  return list.pipe(z.array(item)).transform((items) => [...new Set(items)].sort());
}

export function scopeSchema(
  most: number,
): z.ZodType<Record<'machineIds' | 'switchIds' | 'powerShelfIds' | 'racks', string[]>> {
  const ids = setOf(nameSchema, most);
  return z.object({ machineIds: ids, switchIds: ids, powerShelfIds: ids, racks: ids });
}

/** An empty one is none. */
export const whereSchema: z.ZodType<Where | undefined> = z
  .record(nameSchema, z.string().max(LIMITS.nameLength, tooLong(LIMITS.nameLength)))
  .refine(
    (where) => Object.keys(where).length <= LIMITS.namesPerList,
    `must have at most ${LIMITS.namesPerList} entries`,
  )
  .transform((where) => (Object.keys(where).length > 0 ? where : undefined));
