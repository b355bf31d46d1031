// Tokens from a real OpenID provider, at the API and at the fleet page.
import { beforeAll, afterAll, expect, test } from 'vitest';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import Provider from 'oidc-provider';
import { Agent, request } from 'undici';
import { connect } from '../../src/client/index.js';
import { Closers } from '../../src/server/closers.js';
import { createAuthority } from '../../src/server/dev/certificates.js';
import { startGround, writeIdentity } from '../api/support.js';
import { mnme, MNME } from '../support/cli.js';
import { eventually } from '../support/eventually.js';
import { serve } from '../support/running.js';
import { writeSiteFile } from '../support/stack.js';

const AUDIENCE = 'urn:mnme';
const closers = new Closers();
let issuer, provider, key, service, authority, tls, admin;
let isDown = false;

/** With a new key, and none of the old. */
async function startProvider() {
  const { privateKey } = await generateKeyPair('RS256', { extractable: true });
  key = { privateKey, kid: crypto.randomUUID() };
  provider = new Provider(issuer, {
    jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: key.kid }] },
    clients: [
      {
        client_id: 'mnme',
        token_endpoint_auth_method: 'none',
        grant_types: ['urn:ietf:params:oauth:grant-type:device_code'],
        response_types: [],
        redirect_uris: [],
      },
    ],
    features: {
      deviceFlow: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: () => ({ scope: 'fleet', audience: AUDIENCE, accessTokenFormat: 'jwt' }),
      },
    },
    extraTokenClaims: () => ({ groups: ['operators'] }),
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  });
}

beforeAll(async () => {
  const server = createServer((sent, response) =>
    isDown ? sent.socket.destroy() : provider.callback()(sent, response),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  closers.add(() => server.close().closeAllConnections());
  issuer = `http://127.0.0.1:${server.address().port}`;
  await startProvider();
  const ground = await startGround(closers);
  authority = await createAuthority();
  admin = await authority.client('alice');
  tls = writeIdentity(ground.dir, 'api', await authority.server(['127.0.0.1']));
  const api = {
    tls,
    oidc: { issuer, audience: AUDIENCE },
    viewers: ['group:staff'],
    admins: ['group:operators', 'alice'],
  };
  service = await serve(writeSiteFile(ground.dir, ground.sim, { api }), ground.server.address, {
    args: ['--web', '127.0.0.1:0'],
  });
  closers.add(service.stop);
});
afterAll(() => closers.close());

const claims = (more) => ({
  iss: issuer,
  aud: AUDIENCE,
  sub: 'bob',
  exp: Date.now() / 1000 + 600,
  groups: ['operators'],
  ...more,
});
const signed = (more = {}, { privateKey, kid } = key) =>
  new SignJWT(claims(more)).setProtectedHeader({ alg: 'RS256', kid }).sign(privateKey);
const [OK, DENIED, UNAVAILABLE, UNAUTHENTICATED] = [0, 7, 14, 16];

async function codeOf(options, rpc = 'getSiteStatus') {
  const api = connect({ address: service.address, tls: { ca: admin.ca }, ...options });
  return api[rpc]({})
    .then(
      () => OK,
      ({ code }) => code,
    )
    .finally(api.close);
}

async function pageStatus(token) {
  const dispatcher = new Agent({ connect: { ca: admin.ca } });
  const headers = token && { authorization: `Bearer ${token}` };
  const { statusCode, body } = await request(JSON.parse(service.found[0]).web, { dispatcher, headers });
  await body.dump().finally(() => dispatcher.close());
  return statusCode;
}

test('a provider that is down locks out no certificate', async () => {
  isDown = true;
  expect([await codeOf({ token: await signed() }), await codeOf({ tls: admin })]).toEqual([UNAVAILABLE, OK]);
  isDown = false;
  expect(await codeOf({ token: await signed() })).toBe(OK);
});

test('"mnme login" gets a token, with which an order is audited under its own name', async () => {
  const login = spawn(process.execPath, [MNME, 'login', '--issuer', issuer, '--audience', AUDIENCE]);
  let said = '';
  login.stderr.on('data', (chunk) => (said += chunk));
  await eventually(() => expect(said).toContain('confirm the code'));
  // As the provider's own pages do when a person confirms.
  const code = await provider.DeviceCode.findByUserCode(/code (\S+)/.exec(said)[1].replace('-', ''));
  const grant = new provider.Grant({ accountId: 'alice', clientId: 'mnme' });
  grant.addOIDCScope('openid');
  grant.addResourceScope(AUDIENCE, 'fleet');
  await Object.assign(code, {
    accountId: 'alice',
    grantId: await grant.save(),
    scope: 'openid fleet',
    resource: AUDIENCE,
  }).save();

  const env = { MNME_TOKEN: await text(login.stdout), MNME_API: service.address, MNME_CA: tls.ca };
  expect((await mnme(['pause', '--reason', 'a test'], { env })).stdout).toContain('Paused by oidc:alice');
  expect(await pageStatus(env.MNME_TOKEN.trim())).toBe(200);
});

test.for([
  ['none', () => undefined],
  ['one that has expired', () => signed({ exp: Date.now() / 1000 - 5 })],
  ['one that never expires', () => signed({ exp: undefined })],
  ['one for another audience', () => signed({ aud: 'urn:other' })],
  ['one of another issuer', () => signed({ iss: 'https://other.example' })],
  ['one that is not signed', () => new UnsecuredJWT(claims({})).encode()],
  ['one that is signed with another key', async () => signed({}, { ...key, ...(await generateKeyPair('RS256')) })],
])('as a token, %s is refused', async ([, make]) => {
  const token = await make();
  expect([await codeOf({ token }), await pageStatus(token)]).toEqual([UNAUTHENTICATED, 403]);
});

test("a token has its groups' roles, and neither it nor a certificate passes for the other", async () => {
  expect(await codeOf({ token: await signed({ groups: 'staff' }) })).toBe(OK);
  expect(await codeOf({ token: await signed({ groups: ['staff'] }) }, 'resumeSite')).toBe(DENIED);
  expect(await codeOf({ token: await signed({ sub: 'alice', groups: ['alice'] }) })).toBe(DENIED);
  expect(await codeOf({ tls: await authority.client('group:operators') })).toBe(UNAUTHENTICATED);
});

test('when the keys rotate, the new one is taken and the old one is not', async () => {
  const old = await signed();
  await startProvider();
  await eventually(async () => expect(await codeOf({ token: await signed() })).toBe(OK));
  expect(await codeOf({ token: old })).toBe(UNAUTHENTICATED);
});
