import { status } from '@grpc/grpc-js';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { GrpcPeer } from '../../src/drivers/grpc.js';
import { ForgeService as forge } from '../../src/gen/nico/forge.js';
import { ApplyFirmwareObjectRequest, RackManagerService as rms } from '../../src/gen/rms/rack_manager.js';
import { checkRecord } from '../../src/sim/checker.js';
import { manifestFor, startSimulatedSite } from '../../src/sim/site.js';
import { drivenSite, kept, updaterFor } from './drivers.js';

function caller(address) {
  const peer = kept(new GrpcPeer('the simulator', { address }));
  return (method, request) => peer.call(method, request, 30_000);
}

function applyRequest(ids, more = {}) {
  const bmcEndpoint = {
    interface: { ipAddress: '192.0.2.1', macAddress: '02:00:00:00:00:01' },
    credentials: { auth: { $case: 'userPass', value: { username: 'root', password: 'secret' } } },
  };
  const nodes = ids.map((nodeId) => ({ nodeId, rackId: 'r1', type: 'COMPUTE_GB200_NVIDIA', bmcEndpoint }));
  return ApplyFirmwareObjectRequest.fromPartial({
    configJson: manifestFor('2.0'),
    hardwareType: 'any',
    nodes: { nodes },
    ...more,
  });
}

test('a rack is an NVL72, with the same ids every time', async () => {
  const [one, other] = [kept(await startSimulatedSite()), kept(await startSimulatedSite({ racks: 1 }))];
  const { trays, switches, shelves, nodes } = one.rack('r1');
  expect([trays.length, switches.length, shelves.length]).toEqual([18, 9, 8]);
  expect(nodes.map(({ id }) => id)).toEqual(other.rack('r1').nodes.map(({ id }) => id));
  for (const { id } of nodes) expect(id).toMatch(/^(fm100ht|sw100ns|ps100rs)[0-9a-v]{51}[0g]$/);
});

test("NICo refuses what the real one refuses, and the checker sees a person's report removed (P6)", async () => {
  const site = kept(await startSimulatedSite());
  const call = caller(site.nicoAddress);
  const machineId = { id: site.rack('r1').trays[0].id };
  const codeOf = (method, request) =>
    call(method, request).then(
      () => status.OK,
      ({ code }) => code,
    );

  const lookups = [0, 100, 101].map((length) =>
    codeOf(forge.findMachinesByIds, { machineIds: Array(length).fill(machineId) }),
  );
  expect(await Promise.all(lookups)).toEqual([status.INVALID_ARGUMENT, status.OK, status.INVALID_ARGUMENT]);
  expect(await codeOf(forge.findMachinesByIds, { machineIds: [machineId, { id: 'r1-t1' }] })).toBe(status.INTERNAL);
  expect(await codeOf(forge.removeMachineHealthReport, { machineId, source: 'maintenance' })).toBe(status.NOT_FOUND);

  site.raiseAlert(machineId.id, { id: 'Maintenance', source: 'maintenance' });
  await call(forge.removeMachineHealthReport, { machineId, source: 'maintenance' });
  expect(checkRecord(site.record).map(({ rule }) => rule)).toEqual(['P6']);
});

test("RMS's batches and parent jobs say as little as the real ones", async () => {
  const site = kept(await startSimulatedSite());
  const call = caller(site.rmsAddress);
  const apply = (...request) => call(rms.applyFirmwareObject, applyRequest(...request));
  const statesOf = async ({ response: { jobId } }) =>
    (await call(rms.getJobStatus, { jobId, includeChildJobStates: true })).jobStates.map(({ executionState }) =>
      executionState.replace('JOB_EXECUTION_STATE_', ''),
    );
  site.holdJob('a');

  const admitted = await apply(['a', 'b']);
  expect(admitted.response).toMatchObject({ status: 'RETURN_CODE_SUCCESS', nodeResults: [] });
  expect(await statesOf(admitted)).toEqual(['RUNNING', 'RUNNING', 'COMPLETED']);

  const partly = await apply(['a', 'c', 'c']);
  expect(partly.response).toMatchObject({
    status: 'RETURN_CODE_FAILURE',
    stats: { successfulNodes: 1, failedNodes: 2 },
  });
  expect(partly.response.nodeResults[1].errorMessage).toContain('duplicate target');
  expect(await statesOf(partly)).toEqual(['COMPLETED', 'COMPLETED']);

  expect(await statesOf(await apply(['a']))).toEqual(['FAILED']);
  expect((await apply([])).response).toMatchObject({ status: 'RETURN_CODE_FAILURE', jobId: '' });
  await expect(apply(['d'], { hardwareType: '' })).rejects.toThrow('INVALID_ARGUMENT');
  const switchesOnly = { componentFilters: { 3: { components: [] } } };
  expect(await statesOf(await apply(['d'], switchesOnly))).toEqual(['FAILED', 'FAILED']);
});

test('a tray that is switched off loses its tenant and raises an alert, until it is switched on', async () => {
  const { site, inventory, trays } = await drivenSite();
  const { id } = trays[0];
  site.switchOff(id);
  expect((await inventory.health(trays)).get(id)).toEqual([
    { id: 'PoweredOff', message: 'the host is powered off', classifications: [] },
  ]);
  site.switchOn(id);
  expect((await inventory.health(trays)).get(id)).toEqual([]);
  expect(site.record.map(({ type }) => type)).toEqual(['tenant-left', 'tenant-arrived']);
});

test('mnme sim prints its addresses, serves, and stops at Ctrl-C', async () => {
  const args = ['dist/cli/main.js', 'sim', '--rms-port', '0', '--nico-port', '0', '--json'];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill());
  const [line] = await once(child.stdout, 'data');
  expect(await updaterFor({ rmsAddress: JSON.parse(line).rms }).version()).toContain('simulated');
  child.kill('SIGINT');
  expect(await once(child, 'exit')).toEqual([0, null]);
});
