import { Server, ServerCredentials } from '@grpc/grpc-js';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { DriftService } from '../../src/gen/mnme/v1/drift.js';
import { MultiNodeMaintenanceService } from '../../src/gen/mnme/v1/maintenance.js';
import { MeshService } from '../../src/gen/mnme/v1/mesh.js';
import { RolloutsService } from '../../src/gen/mnme/v1/rollout.js';
import { firmware, power } from '../support/operator.js';

const SERVICES = [MultiNodeMaintenanceService, RolloutsService, DriftService, MeshService];
const server = new Server();
let api, received;

beforeAll(async () => {
  for (const { path, requestDeserialize, responseStream } of SERVICES.flatMap(Object.values)) {
    const handle = (call, answer) => {
      received.push(call.request);
      if (responseStream) call.end();
      else answer(null, {});
    };
    server.register(path, handle, () => Buffer.alloc(0), requestDeserialize, responseStream ? 'serverStream' : 'unary');
  }
  const port = await new Promise((resolve) =>
    server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (_, bound) => resolve(bound)),
  );
  api = connect({ address: `127.0.0.1:${port}` });
});
beforeEach(() => void (received = []));
afterAll(() => {
  api.close();
  server.forceShutdown();
});

async function call(name, fields) {
  const answer = api[name](fields);
  if (Symbol.asyncIterator in answer) for await (const message of answer) void message;
  else await answer;
}

const WORK_CALLS = {
  scheduleMultiNodeMaintenance: (request) => request,
  scheduleMaintenanceWithOptions: (request) => ({ request }),
  planMultiNodeMaintenance: (request) => ({ request }),
  startRollout: (request) => ({ request }),
  startRolloutWithOptions: (request) => ({ rollout: { request } }),
  planRollout: (request) => ({ rollout: { request } }),
};

test.for(SERVICES.flatMap(Object.keys))('%s sends nothing if it has an unknown field', async (name) => {
  const fields = WORK_CALLS[name]?.({ activities: [power] });
  await expect(call(name, { ...fields, nodeIdz: ['a'] })).rejects.toThrow(/nodeIdz is an unknown field/);
  expect(received).toEqual([]);
  await call(name, fields);
  expect(received).toHaveLength(1);
});

test.for(Object.entries(WORK_CALLS))('%s asks for all four activities only when told to', async ([name, around]) => {
  for (const request of [undefined, {}, { activities: [] }, { activities: null }, { activities: 'power' }])
    await expect(call(name, around(request))).rejects.toThrow(/activities: list at least one, or say 'all'/);
  await expect(call(name, around({ activites: [power] }))).rejects.toThrow(/The request has: activites/);
  expect(received).toEqual([]);

  await call(name, around({ activities: 'all' }));
  expect(received).toMatchObject([around({ activities: [] })]);
});

test.for([
  [{ request: { activities: [firmware('2', { force: true })] } }, 'request.activities.0.activity.value.force is an'],
  [{ request: { activities: [power, { firmwareUpgrade: {} }] } }, 'request.activities.1.firmwareUpgrade is an'],
  [{ request: { activities: [power], scope: { racks: [{ name: 'r1' }] } } }, 'request.scope.racks.0.name is an'],
  [{ request: { activities: [power], scope: { racks: ['r1'] } } }, 'request.scope.racks.0 must be an object'],
  [{ options: { exclude: ['a'], constructor: 1 } }, 'options.exclude is an unknown field; options.constructor is an'],
  [{ options: { where: new Map([['kind', 'switch']]) } }, 'options.where must be an object'],
  [{ options: { where: 'kind=switch' } }, 'options.where must be an object'],
  [{ drain: 'patient' }, 'drain must be an object'],
])('what would be dropped is refused at any depth: %j', async ([fields, why]) => {
  const sent = api.scheduleMaintenanceWithOptions({ request: { activities: [power] }, ...fields });
  await expect(sent).rejects.toThrow(why);
  expect(received).toEqual([]);
});

test('times, maps, defaults and fields that are unset all pass', async () => {
  const request = { activities: [firmware()], startTime: new Date(5000), reason: '', releaseOnFailure: false };
  const options = { where: { kind: 'switch' }, excludeNodeIds: [] };
  await api.scheduleMaintenanceWithOptions({ request: { ...request, scope: null }, options, drain: undefined });
  expect(received).toMatchObject([{ request, options }]);
});
