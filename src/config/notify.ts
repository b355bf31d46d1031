import { z } from 'zod';
import { NEEDS_A_PERSON, NOTICE_TYPES } from '../core/notices/notice.js';
import type { Receiver } from '../drivers/webhook.js';
import { keys, listOf, secret, type Path } from './values.js';

const ADDRESS = "The receiver's URL.";
const SIGNING_KEY = 'The signing key in base64, which `json` requires.';

export function notifySchema(variable: Path, path: Path): z.ZodType<Receiver[]> {
  const types = `one of ${NOTICE_TYPES.join(', ')}`;
  const receiver = keys({
    urlEnv: variable.optional().describe(ADDRESS),
    urlFile: path.optional().describe(ADDRESS),
    format: z.enum(['json', 'slack'], 'json or slack').describe('Either `json`, which is signed, or `slack`.'),
    secretEnv: variable.optional().describe(SIGNING_KEY),
    secretFile: path.optional().describe(SIGNING_KEY),
    on: z
      .array(z.enum(NOTICE_TYPES, types), 'a list, such as [held, failed]')
      .min(1, types)
      .default([...NEEDS_A_PERSON])
      .describe('The notices that it gets.'),
  })
    .refine(({ urlEnv, urlFile }) => !urlEnv !== !urlFile, 'either urlEnv or urlFile')
    .refine(
      ({ format, secretEnv, secretFile }) =>
        [secretEnv, secretFile].filter(Boolean).length === Number(format === 'json'),
      'either secretEnv or secretFile with format json, which is signed, and neither with slack',
    )
    .transform(({ urlEnv, urlFile, format, secretEnv, secretFile, on }) => ({
      name: urlEnv ?? urlFile ?? '',
      on,
      url: secret("a receiver's URL", urlEnv, urlFile),
      secret: format === 'json' ? secret("a receiver's secret", secretEnv, secretFile) : undefined,
    }));
  const distinct = (all: Receiver[]): boolean => new Set(all.map(({ name }) => name)).size === all.length;
  return listOf(receiver, 16).refine(distinct, 'a different urlEnv or urlFile for each receiver');
}
