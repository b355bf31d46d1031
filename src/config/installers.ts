import { z } from 'zod';
import { MOST_INSTALLERS } from '../core/in-band/manifest.js';
import type { InstallerSettings } from '../drivers/updaters/in-band/installer.js';
import { keys, text, commandLine, flag, duration, listOf } from './values.js';

const installer = keys({
  name: text
    .regex(/^\w[\w.-]{0,39}$/, 'a name of at most 40 letters, digits, dots and hyphens')
    .describe('Its name in manifests and `--component`.'),
  install: commandLine.describe('The program that installs it.'),
  version: commandLine.describe('The program that prints the running version.'),
  restart: z
    .union([z.boolean(), z.literal('before-next')], 'true, false or before-next')
    .default(false)
    .describe('`true` restarts the host after the last install, and `before-next` at once.'),
  together: z
    .literal('nvlink_domain', 'nvlink_domain')
    .optional()
    .describe("With `nvlink_domain`, a domain's trays are taken and returned together."),
  repeatable: flag.default(false).describe('An interrupted install may run again.'),
  timeout: duration('30m', '100ms', '6h').describe('How long an install may run.'),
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
