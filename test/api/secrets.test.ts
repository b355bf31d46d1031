import { Client, credentials } from '@grpc/grpc-js';
import proto from '@temporalio/proto';
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { ForgeService, RackMaintenanceOnDemandRequest } from '../../src/gen/nico/forge.js';
import { Closers } from '../../src/server/closers.js';
import { createAuthority } from '../../src/server/dev/certificates.js';
import { manifestFor } from '../../src/sim/site.js';
import { firmware, nodeIn, nvos, operatorOf, power } from '../support/operator.js';
import { serve } from '../support/running.js';
import { writeSiteFile } from '../support/stack.js';
import { outcomeOf, startGround, writeIdentity } from './support.js';
import { startTlsProxy } from './tls-proxy.js';

const SECRETS = {
  accessToken: 'planted-download-4f1c9a',
  BMC: 'planted-bmc-77d2e0',
  NVOS: 'planted-nvos-b83a51',
  API_KEY: 'planted-temporal-0c6e2d',
  OLD_KEY: randomBytes(32).toString('base64'),
  newKey: randomBytes(32).toString('base64'),
};
const { accessToken, newKey, ...env } = SECRETS;
const OLD = { id: 'old', keyEnv: 'OLD_KEY' };
const NEW = { id: 'new', keyFile: 'new-key' };

const closers = new Closers();
let dir, server, sim, proxy, service, api, admin, temporal, useKeys, useDefaultManifest;
beforeAll(async () => {
  ({ dir, server, sim } = await startGround(closers));
  const authority = await createAuthority();
  proxy = await startTlsProxy(await authority.server(['temporal.test']), server.address);
  closers.add(proxy.close);
  const tls = { ...writeIdentity(dir, 'mnme', await authority.client('mnme')), serverName: 'temporal.test' };
  writeFileSync(join(dir, 'new-key'), newKey);
  const write = (rest) =>
    writeSiteFile(dir, sim, {
      credentials: { bmc: { username: 'root', passwordEnv: 'BMC' }, nvos: { username: 'root', passwordEnv: 'NVOS' } },
      temporal: { tls, apiKeyEnv: 'API_KEY' },
      ...rest,
    });
  useKeys = (...keys) => write({ secrets: { keys } });
  useDefaultManifest = (text) => {
    writeFileSync(join(dir, 'default.json'), text);
    write({ manifests: { firmware: 'default.json' } });
  };

  service = await serve(useKeys(), proxy.address, { env: { ...env, MNME_LOG_LEVEL: 'debug' } });
  closers.add(service.stop);
  admin = operatorOf((api = connect({ address: service.address })));
  closers.add(api.close);
  temporal = await connectTemporal({ address: server.address, namespace: 'default' });
  closers.add(() => temporal.connection.close());
  sim.requireAccessToken(accessToken);
  sim.leakSecrets();
});
afterAll(() => closers.close());

/** As it is, and in base64 at each of the three offsets that it could have in a longer text. */
function spellingsOf(secret) {
  const encoded = (offset) => Buffer.from(' '.repeat(offset) + secret).toString('base64');
  return [secret, ...[0, 1, 2].map((offset) => encoded(offset).slice(4, -4))];
}

function callRackRpc(fields) {
  const { path, requestSerialize, responseDeserialize } = ForgeService.onDemandRackMaintenance;
  const channel = new Client(service.address, credentials.createInsecure());
  return new Promise((resolve, reject) => {
    const request = RackMaintenanceOnDemandRequest.create(fields);
    channel.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error) =>
      error ? reject(error) : resolve(undefined),
    );
  }).finally(() => channel.close());
}

test('with no key, a request with an access token is refused', async () => {
  useKeys();
  const outcome = await outcomeOf(admin.schedule(sim.racks[0].trays[0], [firmware('2.0.0', { accessToken })]));
  expect(outcome).toMatch(/^FAILED_PRECONDITION: access_token: .*secrets.keys/);
});

test('a password in a download address is refused at every door, and the answer does not quote it', async () => {
  const manifest = manifestFor('2.0.0').replace('https://', `https://builder:${accessToken}@`);
  const [rack] = sim.racks;
  const own = [firmware('', { firmwareVersion: manifest })];
  const byDefault = [firmware('', { firmwareVersion: '' })];
  useDefaultManifest(manifest);
  const outcomes = await Promise.all(
    [
      admin.schedule(rack, own),
      admin.schedule(rack, [nvos('', { configJson: manifest })]),
      admin.schedule(rack, byDefault),
      admin.schedule(rack, 'all'),
      api.startRollout({ request: { activities: own }, allRacks: true }),
      api.startRollout({ request: { activities: byDefault }, allRacks: true }),
      callRackRpc({ rackId: { id: rack.id }, scope: { activities: own } }),
      callRackRpc({ rackId: { id: rack.id } }),
    ].map(outcomeOf),
  );
  for (const outcome of outcomes) {
    expect(outcome).toMatch(/^INVALID_ARGUMENT: .*line 1, character \d+ of the manifest has a user or a password/);
    expect(outcome).not.toContain(accessToken);
  }
});

test('the key is rotated while an operation is queued', async () => {
  const [first, second] = sim.racks[0].trays;
  useKeys(OLD);
  await api.pauseSite({ reason: 'a test' });
  const queued = await admin.schedule(first, [firmware('2.0.0', { accessToken })]);
  await admin.until(queued, /pause/);
  useKeys(NEW, OLD);
  const later = await admin.schedule(second, [firmware('2.0.0', { accessToken })]);
  await api.resumeSite();
  await Promise.all([queued, later].map((id) => admin.until(id, 'Completed')));
  expect([first, second].map(({ id }) => sim.firmwareOf(id))).toEqual(['2.0.0', '2.0.0']);
});

test('no secret is in any history, log, status or error, though RMS quotes them', async () => {
  useKeys(NEW, OLD);
  const [, { trays }, { switches }] = sim.racks;
  const failures = [
    [trays[0], 'firmware', firmware('2.0.0', { accessToken })],
    [trays[1], 'power', power],
    [switches[0], 'nvos', nvos('2.0.0', { accessToken })],
  ];
  const held = await Promise.all(
    failures.map(async ([node, work, activity]) => {
      sim.failAlways(node.id, work);
      const status = await admin.until(await admin.schedule(node, [activity]), 'Held');
      expect(nodeIn(status, node).activities[0].error).toContain('[hidden]');
      return status;
    }),
  );
  const good = await admin.schedule(trays[2], [firmware('2.0.0', { accessToken })]);
  const completed = await admin.until(good, 'Completed');
  const errors = await Promise.all(
    [{ firmwareVersion: `{"url": ${accessToken}` }, { accessToken: accessToken.repeat(200) }].map((fields) =>
      outcomeOf(admin.schedule(trays[3], [firmware('2.0.0', { accessToken, ...fields })])),
    ),
  );
  expect(errors).not.toContain('OK');

  const histories = [];
  const workflowIds = new Set(['admission', ...[...held, completed].map(({ id }) => `maintenance-${id.value}`)]);
  for await (const { workflowId } of temporal.workflow.list()) workflowIds.add(workflowId);
  for (const workflowId of workflowIds) {
    const history = await temporal.workflow.getHandle(workflowId).fetchHistory();
    histories.push(Buffer.from(proto.temporal.api.history.v1.History.encode(history).finish()).toString('latin1'));
  }
  const places = {
    histories: histories.join(),
    log: service.output(),
    answers: JSON.stringify([held, completed, errors, await api.listAuditEntries()]),
  };
  // The search can see into each place.
  for (const text of Object.values(places)) expect(text).toContain(good);
  expect(places.histories).toContain('GB200-NVL72');
  expect(places.log).toContain('"level":"debug"');
  const leaks = Object.entries(SECRETS).flatMap(([name, secret]) =>
    Object.keys(places).flatMap((place) =>
      spellingsOf(secret).some((spelling) => places[place].includes(spelling)) ? [`${name} in ${place}`] : [],
    ),
  );
  expect(leaks).toEqual([]);
});

test('the client and the worker both show Temporal the certificate and the API key', () => {
  expect(proxy.calls.map(({ rpc }) => rpc)).toEqual(
    expect.arrayContaining(['SignalWithStartWorkflowExecution', 'PollWorkflowTaskQueue']),
  );
  expect(new Set(proxy.calls.map(({ caller, authorization }) => `${caller} ${authorization}`))).toEqual(
    new Set([`mnme Bearer ${SECRETS.API_KEY}`]),
  );
});

test.concurrent.for([
  ['127.0.0.1', /^reached$/],
  ['127.0.0.2', /^cannot reach Temporal/],
])(
  'a Temporal at an IP address is verified by that address, when its certificate is for %s',
  async ([name, outcome], { expect, onTestFinished }) => {
    const authority = await createAuthority();
    const own = await startTlsProxy(await authority.server([name]), server.address);
    onTestFinished(own.close);
    const tls = writeIdentity(dir, `for-${name}`, await authority.client('mnme'));
    const reached = await connectTemporal({ address: own.address, namespace: 'default', tls }).then(
      ({ connection }) => connection.close().then(() => 'reached'),
      ({ message }) => message,
    );
    expect(reached).toMatch(outcome);
  },
);
