import { z } from 'zod';
import { MOST_INSTALLERS } from '../core/in-band/manifest.js';
import type { InstallerSettings } from '../drivers/updaters/in-band/installer.js';
import { keys, text, commandLine, flag, duration, listOf } from './values.js';

const installer = keys({
  name: text.regex(/^\w[\w.-]{0,39}$/, 'a name of at most 40 letters, digits, dots and hyphens'),
  install: commandLine,
  version: commandLine,
  restart: z.union([z.boolean(), z.literal('before-next')], 'true, false or before-next').default(false),
  together: z.literal('nvlink_domain', 'nvlink_domain').optional(),
  repeatable: flag.default(false),
  timeout: duration('30m', '100ms', '6h'),
}).transform(({ together, repeatable, timeout, ...rest }) => ({
  ...rest,
  isTogether: together !== undefined,
  isRepeatable: repeatable,
  timeoutMs: timeout,
}));

export const installers: z.ZodType<InstallerSettings[]> = listOf(installer, MOST_INSTALLERS).refine(
  (all) => new Set(all.map(({ name }) => name.toLowerCase())).size === all.length,
  'a different name for each installer',
);
