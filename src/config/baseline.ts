import { z } from 'zod';
import type { BaselineSettings } from '../core/drift/repairs.js';
import type { SiteFile } from './site-file.js';
import { duration, flag, keys, listOf, text } from './values.js';

/** Left out or empty, as it is when all its lines are commented out, the site has no baseline. */
export const baselineSchema: z.ZodType<BaselineSettings | undefined> = keys({
  every: duration('6h', '1m', '30d').describe('Time between surveys.'),
  repair: flag.default(false).describe('Starts a rollout for nodes with older versions.'),
  replaces: listOf(text, 1000).describe('Versions to replace although they are not provably older.'),
})
  .nullish()
  .transform((found) => (found ? { everyMs: found.every, repair: found.repair, replaces: found.replaces } : undefined));

export function requireManifest(site: SiteFile, context: z.RefinementCtx): SiteFile {
  if (site.baseline && !site.manifests.firmware && !site.manifests.nvos) {
    const message = 'manifests.firmware or manifests.nvos beside it, to compare nodes with';
    context.addIssue({ code: 'custom', path: ['baseline'], message });
  }
  return site;
}
