// A manifest is stored as it was sent, in histories that every viewer can read. So its addresses may hold no secret.
import { Refusal } from '../refusal.js';
import { clip } from '../text.js';

/** Every string of the text, also under a key that a later one repeats and that a parser would therefore drop. */
const JSON_STRING = /"(?:[^"\\]|\\.)*"/g;
/** A password that was not escaped may have a slash in it. What follows a colon is otherwise a port. */
const USER_OR_PASSWORD = /^(?:[^\s/?#@]+@|[^\s/?#@:[]*:(?!\d*(?:[/?#]|$))[^\s@]*@)/;
const BARE_PASSWORD = /^[^\s/@:]+:[^\s/@]+@[^\s/@]+\//;
const PARAMETER = /[?&;#]([\w.%[\]-]{1,100})=([^\s&;#]+)/g;
const SECRET_NAME = /sig(?!ned)|token|key|secret|pass|pwd|auth|cred|session|jwt|hmac|ticket|^(?:pw|code)$/i;
/** Under any other name, what is long and opaque is taken for a secret too. */
const OPAQUE = /(?=[a-z]{0,64}\d)[a-z\d]{16}/i;
const HARMLESS_NAME = /^(?:file(?:_?name)?|name|path|ref|version(?:_?id)?|generation|checksum|digest|md5|sha\d*)$/i;

const PASSWORD_KEY = /pass(?:word|wd|phrase)"$/i;
const TEXT_FOLLOWS = /^\s*:\s*"[^"]/;

/** The manifest must be JSON. The error quotes no part of an address but a parameter's name. */
export function refuseSecretsIn(manifest: string, field: string): void {
  for (const { 0: literal, index } of manifest.matchAll(JSON_STRING)) {
    const isPassword = PASSWORD_KEY.test(literal) && TEXT_FOLLOWS.test(manifest.slice(index + literal.length));
    const secret = isPassword ? 'a password' : secretIn((JSON.parse(literal) as string).trim());
    if (!secret) continue;
    const place = `line ${manifest.slice(0, index).split('\n').length}, character ${index - manifest.lastIndexOf('\n', index)}`;
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${field}: the ${isPassword ? 'field' : 'address'} at ${place} of the manifest has ${secret}, which would be stored in the clear; ` +
        'take it out, and send an access token (--access-token-env), which is sealed',
    );
  }
}

function secretIn(text: string): string | undefined {
  const [, ...afterSchemes] = text.split('://');
  if (afterSchemes.some((rest) => USER_OR_PASSWORD.test(rest)) || BARE_PASSWORD.test(text))
    return 'a user or a password';
  if (!text.includes('/')) return undefined;
  for (const [, name = '', value = ''] of text.matchAll(PARAMETER)) {
    if (SECRET_NAME.test(name) || (OPAQUE.test(value) && !HARMLESS_NAME.test(name)))
      return `a key or a signature (${clip(name, 40)})`;
  }
  return undefined;
}
