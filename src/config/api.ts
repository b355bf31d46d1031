import { z } from 'zod';
import { looksLikeUser, isSafeIssuer, looksLikeToken, GROUP_PREFIX } from '../core/local-user.js';
import type { SiteFile } from './site-file.js';
import { keys, listOf, text, type Path } from './values.js';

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
    tls: keys({ ca: path, cert: path, key: path }).optional(),
    oidc: keys({
      issuer: text.refine(isSafeIssuer, 'an address that begins with https://'),
      audience: text,
      groupsClaim: text.default('groups'),
    }).optional(),
    viewers: names,
    admins: names,
    bypass: names,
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
