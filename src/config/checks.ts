import type { z } from 'zod';
import type { CheckSettings } from '../drivers/check.js';
import { commandLine, duration, keys, listOf, text } from './values.js';

const check = keys({
  name: text.max(40, 'at most 40 characters'),
  run: commandLine,
  timeout: duration('1h', '100ms', '2d'),
}).transform(({ name, run, timeout }) => ({ name, run, timeoutMs: timeout }));

export const checks: z.ZodType<CheckSettings[]> = listOf(check, 16).refine(
  (all) => new Set(all.map(({ name }) => name)).size === all.length,
  'a different name for each check',
);
