import { z } from 'zod';
import { looksLikeUser } from '../core/local-user.js';
import type { SiteFile } from './site-file.js';
import { keys, listOf, text, type Path } from './values.js';

const USER = 'user:NAME or user:#UID, with "user" in lower case and no space at the colon';

export function apiSchema(path: Path): z.ZodType<SiteFile['api']> {
  const name = z
    .unknown()
    // YAML reads "user: alice" as a key and its value.
    .refine((value) => !(value instanceof Object && 'user' in value), USER)
    .pipe(
      text.refine((value) => !looksLikeUser(value) || /^user:(#(0|[1-9]\d*)|[^\s#:]([^:]*[^\s:])?)$/.test(value), USER),
    );
  const names = listOf(name, 1000);
  return keys({
    tls: keys({ ca: path, cert: path, key: path }).optional(),
    viewers: names,
    admins: names,
    bypass: names,
  }).superRefine((api, context) => {
    if (api.tls) return;
    for (const role of ['viewers', 'admins', 'bypass'] as const) {
      for (const [at, one] of api[role].entries()) {
        if (looksLikeUser(one)) continue;
        const message = "user:NAME for a user of this host, or api.tls for a certificate's name";
        context.addIssue({ code: 'custom', path: [role, at], message });
      }
    }
  });
}
