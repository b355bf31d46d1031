import { fromBinary } from '@bufbuild/protobuf';
import { FileDescriptorSetSchema } from '@bufbuild/protobuf/wkt';
import { Client, credentials } from '@grpc/grpc-js';
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'undici';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { Closers } from '../../src/server/closers.js';
import { mutualTls } from '../../src/drivers/grpc.js';
import { createAuthority } from '../../src/server/dev/certificates.js';
import { mnme } from '../support/cli.js';
import { operatorOf, power } from '../support/operator.js';
import { serve } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';
import { writeSiteFile } from '../support/stack.js';
import { outcomeOf, PARKED, startGround, writeIdentity } from './support.js';

/** Read from the built descriptors, so that a new RPC is tested unasked. */
const RPCS = fromBinary(FileDescriptorSetSchema, readFileSync('dist/descriptors.binpb'))
  .file.filter((file) => file.package.startsWith('mnme.'))
  .flatMap((file) =>
    file.service.flatMap(({ name, method }) => method.map((rpc) => `/${file.package}.${name}/${rpc.name}`)),
  )
  .concat('/forge.Forge/OnDemandRackMaintenance');

/** An RPC is for admins unless its name says that it only reads. */
const roleFor = (path) =>
  /\/(Complete|Find|Get|List|Plan|Watch)\w+$/.test(path)
    ? 'viewer'
    : /\/(ForceRelease|DropCheck)/.test(path)
      ? 'bypass'
      : 'admin';

const ROLES = { viewers: ['viewer'], admins: ['admin', 'bypass', 'user:stranger'], bypass: ['bypass', 'only-bypass'] };
const closers = new Closers();
const identities = {};
let ground, authority, tls, service;
const writeRoles = (roles) => writeSiteFile(ground.dir, ground.sim, { api: { tls, ...roles } });

beforeAll(async () => {
  ground = await startGround(closers);
  authority = await createAuthority();
  for (const name of ['stranger', 'only-bypass', 'viewer', 'admin', 'bypass'])
    identities[name] = await authority.client(name);
  tls = writeIdentity(ground.dir, 'api', await authority.server(['127.0.0.1']));
  service = await serve(writeRoles(ROLES), ground.server.address, { args: ['--web', '127.0.0.1:0'] });
  closers.add(service.stop);
});
afterAll(() => closers.close());

const pem = (text) => text && Buffer.from(text);
const secured = ({ ca, key, cert }) => mutualTls(service.address, [pem(ca), pem(key), pem(cert)]);

/** Calls each RPC with an empty message, on a new connection. */
async function callEach([security, naming], paths = RPCS) {
  const channel = new Client(service.address, security, { ...naming, 'grpc.use_local_subchannel_pool': 1 });
  const same = (bytes) => bytes;
  const call = (path) =>
    new Promise((resolve, reject) =>
      channel.makeServerStreamRequest(path, same, same, Buffer.alloc(0)).on('data', resolve).on('error', reject),
    );
  const outcomes = {};
  for (const path of paths) outcomes[path] = await outcomeOf(call(path));
  channel.close();
  return outcomes;
}
const listNodesAs = async (identity) =>
  Object.values(await callEach(secured(identity), ['/mnme.v1.MultiNodeMaintenance/ListNodes']))[0];

function clientFor(name) {
  const api = connect({ address: service.address, tls: identities[name] });
  onTestFinished(api.close);
  return operatorOf(api);
}

const expectLogged = (line) => expect.poll(service.log).toContainEqual(expect.objectContaining(line));

test('the fleet page gives nothing without the viewer role, and takes no order even from an admin', async () => {
  const { web } = JSON.parse(service.found[0]);
  const ask = async (identity, path, method = 'GET') => {
    const dispatcher = new Agent({ connect: identity });
    onTestFinished(() => dispatcher.destroy());
    const { statusCode, body } = await request(`${web}${path}`, { dispatcher, method });
    return `${statusCode} ${await body.text()}`;
  };
  for (const path of ['/', '/main.js', '/overview', '/rack?name=r1', '/node?name=r1']) {
    expect(await ask(identities.viewer, path)).toMatch(/^200 /);
    expect(await ask(identities.stranger, path)).toMatch(/^403 the fleet page needs the viewer role[^{<]*$/);
    await expect(ask({ ca: authority.ca }, path)).rejects.toThrow();
  }
  for (const method of ['POST', 'PUT', 'PATCH', 'DELETE'])
    expect(await ask(identities.bypass, '/overview', method)).toMatch(/^405 /);
});

test('no RPC answers plaintext, no certificate or a foreign one, and each attempt is logged', async () => {
  const foreign = { ...(await (await createAuthority()).client('admin')), ca: authority.ca };
  expect(RPCS.length).toBeGreaterThanOrEqual(16);
  for (const security of [[credentials.createInsecure()], secured({ ca: authority.ca }), secured(foreign)]) {
    for (const outcome of Object.values(await callEach(security))) expect(outcome).toMatch(/^UNAVAILABLE/);
  }
  await expectLogged({ msg: expect.stringMatching(/^refused a connection: ERR_SSL/) });
  await expectLogged({ msg: 'refused a connection: it showed no certificate', peer: '127.0.0.1' });
  await expectLogged({ msg: expect.stringMatching(/^refused a connection/), caller: 'admin' });
});

test.for([
  ['stranger', []],
  ['only-bypass', []],
  ['viewer', ['viewer']],
  ['admin', ['viewer', 'admin']],
  ['bypass', ['viewer', 'admin', 'bypass']],
])('%s gets to the RPCs of %j and no others', async ([name, roles]) => {
  const outcomes = Object.entries(await callEach(secured(identities[name])));
  // An RPC that is declared and not served is closed to all.
  const served = outcomes.filter(([, outcome]) => !outcome.startsWith('UNIMPLEMENTED'));
  expect(served.length).toBeGreaterThanOrEqual(17);
  for (const [path, outcome] of served) {
    if (roles.includes(roleFor(path))) {
      expect(outcome, path).toMatch(/^(OK|INVALID_ARGUMENT|NOT_FOUND|FAILED_PRECONDITION)/);
    } else {
      expect(outcome, path).toMatch(new RegExp(`^PERMISSION_DENIED: .*the ${roleFor(path)} role`));
      await expectLogged({ rpc: path.split('/').at(-1), caller: name, code: 'PERMISSION_DENIED' });
    }
  }
});

test.for([
  ['danger_skip_safeguarding', { dangerSkipSafeguarding: true }],
  ['danger_skip_conflict_exclusion', { dangerSkipConflictExclusion: true }],
  ['ignored_health_alert_classifications', { ignoredHealthAlertClassifications: ['Hardware'] }],
  ['release_on_failure', { releaseOnFailure: true }],
  ['repairs', { repairs: [{ value: randomUUID() }] }],
])('%s needs the bypass role', async ([field, fields]) => {
  const request = { ...PARKED, ...fields, reason: 'a test', idempotencyToken: field };
  const as = (name) => outcomeOf(clientFor(name).schedule(ground.sim.racks[0], [power], request));
  expect(await as('bypass')).toMatch(field === 'repairs' ? /^NOT_FOUND/ : /^OK/);
  expect(await as('admin')).toMatch(new RegExp(`^PERMISSION_DENIED: ${field} needs the bypass role`));
});

test("the certificate names the caller in the audit, and the CLI's flags carry it", async () => {
  const id = await clientFor('admin').schedule(ground.sim.racks[0], [power], PARKED);
  const { ca, cert, key } = writeIdentity(scratchDir(), 'me', identities.bypass);
  const flags = ['--api', service.address, '--ca', ca, '--cert', cert, '--key', key];
  expect(await mnme(['cancel', id, ...flags])).toMatchObject({ code: 0, stderr: '' });
  expect((await clientFor('viewer').status(id)).audit).toMatchObject([{ caller: 'admin' }, { caller: 'bypass' }]);
});

test("a certificate cannot have a user's name", async () => {
  for (const name of ['user:stranger', 'User:root'])
    expect(await listNodesAs(await authority.client(name))).toMatch(
      /^UNAUTHENTICATED: .*certificate with another name/,
    );
});

test('roles follow the site file, also on an open connection, and a broken edit keeps the old ones', async () => {
  onTestFinished(() => void writeRoles(ROLES));
  const viewer = clientFor('viewer');
  expect(await outcomeOf(viewer.status(randomUUID()))).toBe('OK');
  const path = writeRoles({ viewers: ['stranger'] });
  expect(await outcomeOf(viewer.status(randomUUID()))).toMatch(/^PERMISSION_DENIED/);

  writeFileSync(path, 'api: [');
  expect(await listNodesAs(identities.stranger)).toBe('OK');
  expect(await listNodesAs(identities.viewer)).toMatch(/^PERMISSION_DENIED/);
  await expectLogged({ msg: expect.stringContaining('last good version stays in force') });
});

test('certificates are replaced without a restart, and a broken pair keeps the old', async () => {
  const next = await createAuthority('the next CA');
  const [server, viewer] = [await next.server(['127.0.0.1']), await next.client('viewer')];
  writeFileSync(tls.cert, server.cert);
  expect(await listNodesAs(identities.viewer)).toBe('OK');
  await expectLogged({ msg: expect.stringContaining('keeps its old certificates') });

  writeIdentity(ground.dir, 'api', server);
  expect(await listNodesAs(viewer)).toBe('OK');
  expect(await listNodesAs({ ...identities.viewer, ca: next.ca })).toMatch(/^UNAVAILABLE/);
});

test('plaintext is refused off loopback', async () => {
  const site = writeSiteFile(scratchDir(), ground.sim);
  const args = ['serve', '--site', site, '--temporal', ground.server.address, '--listen', '0.0.0.0:0'];
  const { code, stderr } = await mnme(args);
  expect(stderr).toMatch(/^mnme: plaintext is served on loopback only.*api.tls.*\n$/);
  expect(code).toBe(1);
});
