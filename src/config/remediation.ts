import { z } from 'zod';
import { isSafeForTokens } from '../core/local-user.js';
import { BUILT_IN_REMEDIES, type Rule, type RemediationSettings } from '../core/remediation/rules.js';
import type { AlertSourceSettings } from '../drivers/health/alertmanager.js';
import type { SiteFile } from './site-file.js';
import { commandLine, duration, flag, keys, listOf, secret, section, text, wholeNumber, type Path } from './values.js';

const TOKEN = 'A bearer token.';

const ONE_OR_MORE = 'text, or a list of texts';
const oneOrMore = z
  .union([text, z.array(text).min(1).max(200)], ONE_OR_MORE)
  .transform((found) => [found].flat())
  .refine((all) => all.every((one) => /[\p{L}\p{N}]/u.test(one)), 'words');

const RUNG = `one of ${BUILT_IN_REMEDIES.join(', ')}, or { run: [./program] }`;
const program = keys({
  run: commandLine.describe('A program to run as a remedy.'),
  timeout: duration('30m', '100ms', '6h').describe('How long it may run.'),
}).transform(({ run, timeout }) => ({
  run,
  timeoutMs: timeout,
}));

const rule = keys({
  name: text
    .regex(/^\w[\w.-]{0,39}$/, 'a name of at most 40 letters, digits, dots and hyphens')
    .describe('A unique name.'),
  when: keys({
    alert: oneOrMore.optional().describe('One or more alert ids.'),
    reason: oneOrMore.optional().describe("One or more phrases from a Slurm reason or an alert's message."),
  })
    .refine(({ alert, reason }) => alert ?? reason, 'an alert, a reason or both')
    .describe('The fault, which must fit every key given.'),
  try: z
    .array(z.union([z.enum(BUILT_IN_REMEDIES), program], RUNG), 'a list of remedies, which may be empty')
    .max(8, 'at most 8 remedies')
    .describe('Remedies in order: `restart`, `hard-restart`, `reflash` or a program.'),
  ignore: listOf(text, 100).describe('More alert ids or classifications that do not block the remedy.'),
  ignoreWindows: flag.default(false).describe('Begins outside windows, but never in a freeze.'),
  latches: flag.default(false).describe('The alert never clears by itself, so the checks alone decide.'),
}).transform(({ try: ladder, ...rest }): Rule => ({ ...rest, ladder }));

export const remediationSchema: z.ZodType<RemediationSettings | undefined> = keys({
  rules: listOf(rule, 200)
    .refine((all) => new Set(all.map(({ name }) => name)).size === all.length, 'a different name for each rule')
    .describe('The first rule that fits a fault applies.'),
  remember: duration('7d', '1s', '365d').describe('A fault that returns within this time gets the next remedy.'),
  settle: duration('10m', '100ms', '1d').describe('How long the alert must stay away.'),
  storm: section(
    keys({
      nodes: wholeNumber(1, 1000).default(10).describe('A storm is more faulty nodes than this.'),
      within: duration('10m', '1s', '1d').describe('The period in which they are counted.'),
    }),
  ).describe('Withholds remedies when many nodes fail together.'),
  observeOnly: flag.default(false).describe('Only reports what it would do.'),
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
    kind: z.literal('alertmanager', 'alertmanager').describe('Must be `alertmanager`.'),
    url: z
      .url({ protocol: /^https?$/, error: 'an address that begins with http:// or https://' })
      .describe('Its HTTP or HTTPS address.'),
    nodeLabel: label.describe('The label that names the node.'),
    match: z
      .record(label, text, 'labels with their values')
      .default({})
      .describe('Labels and values that an alert must have; otherwise all alerts count.'),
    tokenEnv: variable.optional().describe(TOKEN),
    tokenFile: path.optional().describe(TOKEN),
    ca: path.optional().describe('The path of a private CA.'),
  })
    .refine(({ tokenEnv, tokenFile }) => !(tokenEnv && tokenFile), 'either tokenEnv or tokenFile')
    .refine(
      ({ url, tokenEnv, tokenFile }) => !(tokenEnv ?? tokenFile) || isSafeForTokens(url),
      'a url that begins with https://, as a token would be sent in the clear',
    )
    .transform(({ kind, tokenEnv, tokenFile, ...rest }) => ({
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
