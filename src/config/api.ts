import { z } from 'zod';
import { looksLikeUser, isSafeForTokens, looksLikeToken, GROUP_PREFIX } from '../core/local-user.js';
import type { SiteFile } from './site-file.js';
import { keys, listOf, text, type Path } from './values.js';

const IDENTITY = "The API's certificate and key.";

const USER = 'user:NAME or user:#UID, with "user" in lower case and no space at the colon';

export function apiSchema(path: Path): z.ZodType<SiteFile['api']> {
  const name = z
    .unknown()
    // YAML reads "user: alice" as a key and its value.
    .refine((value) => !(value instanceof Object && 'user' in value), USER)
    .refine((value) => !(value instanceof Object && 'group' in value), 'group:NAME, with no space at the colon')
    .pipe(
      text.refine((value) => !looksLikeUser(value) || /^user:(#(0|[1-9]\d*)|[^\s#:]([^:]*[^\s:])?)$/.test(value), USER),
    );
  const names = listOf(name, 1000);
  return keys({
    tls: keys({
      ca: path.describe("The CA of callers' certificates."),
      cert: path.describe(IDENTITY),
      key: path.describe(IDENTITY),
    })
      .optional()
      .describe('Without it, the API is plaintext on loopback.'),
    oidc: keys({
      issuer: text.refine(isSafeForTokens, 'an address that begins with https://').describe('Its `https://` address.'),
      audience: text.describe('The audience that tokens must have.'),
      groupsClaim: text.default('groups').describe("The claim that lists a caller's groups."),
    })
      .optional()
      .describe('The OpenID provider whose tokens are accepted.'),
    viewers: names.describe('Who may read and plan.'),
    admins: names.describe('Who may also start and control work.'),
    bypass: names.describe('Which admins may also override safety rules.'),
  }).superRefine((api, context) => {
    for (const role of ['viewers', 'admins', 'bypass'] as const) {
      for (const [at, one] of api[role].entries()) {
        if (looksLikeToken(one) ? api.oidc && one.startsWith(GROUP_PREFIX) : looksLikeUser(one) || api.tls) continue;
        const message = looksLikeToken(one)
          ? 'group:NAME, in lower case up to the colon, with api.oidc beside it'
          : "user:NAME for a user of this host, or api.tls for a certificate's name";
        context.addIssue({ code: 'custom', path: [role, at], message });
      }
    }
  });
}
