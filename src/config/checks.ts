import { z } from 'zod';
import { ACTIVITIES } from '../core/request/activities.js';
import type { CheckSettings } from '../drivers/check.js';
import { keys, text, commandLine, duration, listOf } from './values.js';

const CALLERS = [...ACTIVITIES, 'take'] as const;
const AFTER = `a list of some of ${CALLERS.join(', ')}`;

const check = keys({
  name: text.max(40, 'at most 40 characters').describe('A unique name.'),
  run: commandLine.optional().describe('The program and its arguments.'),
  sbatch: text.optional().describe('A Slurm job script, in place of `run`.'),
  after: z
    .array(z.enum(CALLERS, AFTER), AFTER)
    .min(1, AFTER)
    .optional()
    .describe(`Limits it to repairs, remedies and the listed work: \`${CALLERS.join('`, `')}\`.`),
  timeout: duration('1h', '100ms', '2d').describe('How long it may run.'),
}).transform(({ name, run, sbatch, after, timeout }, context): CheckSettings => {
  const outline = { name, timeoutMs: timeout, ...(after && { after }) };
  if (run && !sbatch) return { ...outline, run };
  if (sbatch && !run) return { ...outline, sbatch };
  context.addIssue('either run or sbatch');
  return z.NEVER;
});

export const checks: z.ZodType<CheckSettings[]> = listOf(check, 16).refine(
  (all) => new Set(all.map(({ name }) => name)).size === all.length,
  'a different name for each check',
);

export function requireSlurmForJobs<Site extends { checks: CheckSettings[]; guards: { kind: string }[] }>(
  site: Site,
  context: z.RefinementCtx,
): Site {
  const at = site.checks.findIndex((one) => 'sbatch' in one);
  if (at >= 0 && !site.guards.some(({ kind }) => kind === 'slurm'))
    context.addIssue({
      code: 'custom',
      path: ['checks', at, 'sbatch'],
      message: 'a guard of the kind slurm, to run it',
    });
  return site;
}
