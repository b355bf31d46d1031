import { z } from 'zod';
import { BUILT_IN_REMEDIES, type Rule, type RemediationSettings } from '../core/remediation/rules.js';
import type { AlertSourceSettings } from '../drivers/health/alertmanager.js';
import type { SiteFile } from './site-file.js';
import { commandLine, duration, flag, keys, listOf, secret, section, text, wholeNumber, type Path } from './values.js';

const ONE_OR_MORE = 'text, or a list of texts';
const oneOrMore = z
  .union([text, z.array(text).min(1).max(200)], ONE_OR_MORE)
  .transform((found) => [found].flat())
  .refine((all) => all.every((one) => /[\p{L}\p{N}]/u.test(one)), 'words');

const RUNG = `one of ${BUILT_IN_REMEDIES.join(', ')}, or { run: [./program] }`;
const program = keys({ run: commandLine, timeout: duration('30m', '100ms', '6h') }).transform(({ run, timeout }) => ({
  run,
  timeoutMs: timeout,
}));

const rule = keys({
  name: text.regex(/^\w[\w.-]{0,39}$/, 'a name of at most 40 letters, digits, dots and hyphens'),
  when: keys({ alert: oneOrMore.optional(), reason: oneOrMore.optional() }).refine(
    ({ alert, reason }) => alert ?? reason,
    'an alert, a reason or both',
  ),
  try: z
    .array(z.union([z.enum(BUILT_IN_REMEDIES), program], RUNG), 'a list of remedies, which may be empty')
    .max(8, 'at most 8 remedies'),
  ignore: listOf(text, 100),
  ignoreWindows: flag.default(false),
  latches: flag.default(false),
}).transform(({ try: ladder, ...rest }): Rule => ({ ...rest, ladder }));

export const remediationSchema: z.ZodType<RemediationSettings | undefined> = keys({
  rules: listOf(rule, 200).refine(
    (all) => new Set(all.map(({ name }) => name)).size === all.length,
    'a different name for each rule',
  ),
  remember: duration('7d', '1s', '365d'),
  settle: duration('10m', '100ms', '1d'),
  storm: section(keys({ nodes: wholeNumber(1, 1000).default(10), within: duration('10m', '1s', '1d') })),
  observeOnly: flag.default(false),
})
  .nullish()
  .transform((found) => {
    if (!found) return undefined;
    const { rules, remember, settle, storm, observeOnly } = found;
    return {
      rules,
      rememberMs: remember,
      settleMs: settle,
      storm: { nodes: storm.nodes, withinMs: storm.within },
      observeOnly,
    };
  });

export function healthSchema(variable: Path, path: Path): z.ZodType<AlertSourceSettings[]> {
  const label = z.string().regex(/^[A-Za-z_]\w*$/, "a label's name");
  const source = keys({
    kind: z.literal('alertmanager', 'alertmanager'),
    url: z.url({ protocol: /^https?$/, error: 'an address that begins with http:// or https://' }),
    nodeLabel: label,
    match: z.record(label, text, 'labels with their values').default({}),
    tokenEnv: variable.optional(),
    tokenFile: path.optional(),
    ca: path.optional(),
  }).transform(({ kind, tokenEnv, tokenFile, ...rest }) => ({
    ...rest,
    token: (tokenEnv ?? tokenFile) ? secret("Alertmanager's token", tokenEnv, tokenFile) : undefined,
  }));
  return listOf(source, 16);
}

/** Without a check, nothing would show that a node is mended: an idle GPU looks well. */
export function requireWhatRemediesNeed(site: SiteFile, context: z.RefinementCtx): SiteFile {
  const expected = (message: string): void => context.addIssue({ code: 'custom', path: ['remediation'], message });
  if (site.remediation && site.checks.length === 0) expected('checks beside it, to show that a node is mended');
  if (site.remediation?.rules.some(({ ladder }) => ladder.includes('reflash')) && !site.manifests.firmware)
    expected('manifests.firmware beside it, for reflash');
  return site;
}
