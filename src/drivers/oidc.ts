// The site's OpenID provider: checking the tokens that it signs, and getting one.
import { createRemoteJWKSet, errors, jwtVerify, type JWTVerifyGetKey } from 'jose';
import * as openid from 'openid-client';
import { Refusal } from '../core/refusal.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from './clock.js';

export interface OidcSettings {
  issuer: string;
  audience: string;
  groupsClaim: string;
}

export interface Bearer {
  name: string;
  groups: string[];
}

/** A token with a key that is not known has the keys read again, at most this often. */
const KEYS_AGAIN_MS = 2000;
const TOKEN_LENGTH_MAX = 16_384;

function discover(issuer: string, clientId: string): Promise<openid.Configuration> {
  // The site file and "mnme login" allow plaintext only on loopback.
  const execute = issuer.startsWith('http:') ? [openid.allowInsecureRequests] : [];
  return openid.discovery(new URL(issuer), clientId, undefined, openid.None(), { execute, timeout: 5 });
}

/** Nothing is asked of the provider until a token is shown. */
export function createTokenCheck({ issuer, audience, groupsClaim }: OidcSettings): (token: string) => Promise<Bearer> {
  let provider: Promise<{ name: string; keys: JWTVerifyGetKey }> | undefined;
  const read = async (): NonNullable<typeof provider> => {
    const { issuer: name, jwks_uri: keys = '' } = (await discover(issuer, audience)).serverMetadata();
    return { name, keys: createRemoteJWKSet(new URL(keys), { cooldownDuration: KEYS_AGAIN_MS }) };
  };

  return async (token) => {
    if (token.length > TOKEN_LENGTH_MAX)
      throw new Refusal('UNAUTHENTICATED', `a token has at most ${TOKEN_LENGTH_MAX} characters`);
    try {
      provider ??= read();
      provider.catch(() => (provider = undefined));
      const { name, keys } = await provider;
      const { payload } = await jwtVerify(token, keys, {
        issuer: name,
        audience,
        requiredClaims: ['exp', 'sub'],
        currentDate: new Date(siteTime()),
      });
      const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';
      return {
        name: clip([payload.preferred_username, payload.email, payload.sub].find(isText) ?? '', 150),
        groups: [payload[groupsClaim]].flat().filter(isText),
      };
    } catch (error) {
      const isProviders =
        !(error instanceof errors.JOSEError) ||
        error instanceof errors.JWKSTimeout ||
        error.code === 'ERR_JOSE_GENERIC';
      throw isProviders
        ? new Refusal('UNAVAILABLE', `cannot reach ${issuer} to check the token: ${messageOf(error)}`)
        : new Refusal('UNAUTHENTICATED', `the token is not valid: ${messageOf(error)}`);
    }
  };
}

/** The device flow. `show` tells the person where to sign in. */
export async function signIn(
  { issuer, clientId, audience, scope }: Record<'issuer' | 'clientId' | 'scope', string> & { audience?: string },
  show: (address: string, code: string) => void,
): Promise<string> {
  const provider = await discover(issuer, clientId);
  // Providers differ on what they call it.
  const resource: Record<string, string> = audience && URL.canParse(audience) ? { resource: audience } : {};
  const asked = await openid.initiateDeviceAuthorization(provider, {
    scope,
    ...(audience && { audience }),
    ...resource,
  });
  show(asked.verification_uri_complete ?? asked.verification_uri, asked.user_code);
  return (await openid.pollDeviceAuthorizationGrant(provider, asked, resource)).access_token;
}
