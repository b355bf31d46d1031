import { describe, expect, test } from 'vitest';
import {
  admissionOf,
  componentOf,
  fabricOf,
  powerOutcomeOf,
  readingOf,
} from '../../src/drivers/updaters/rms/answers.js';
import { RmsFabric } from '../../src/drivers/updaters/rms/fabric.js';
import { Secrets } from '../../src/drivers/updaters/rms/secrets.js';
import { GetScaleUpFabricStatusResponse, NodeBatchResponse } from '../../src/gen/rms/rack_manager.js';
import { CREDENTIALS, drivenSite, editedManifest, firmware, TOPOLOGY, updaterFor } from '../sim/drivers.js';

const only = (map) => [...map.values()][0];
const jobOf = async (rms, submission) => only(await rms.jobs([submission.jobId]));
const flash = async (rms, node, image = firmware('2.0')) => only(await rms.applyFirmware([node], image));
const statuses = (reading) => reading.value.map(({ status }) => status);

describe('firmware', () => {
  test('every kind of node is flashed and read back, in one request for each rack', async () => {
    const { site, rms, all, described } = await drivenSite();
    const nodes = [...all, ...described(site.rack('r2').trays)];
    expect(statuses(only(await rms.compareFirmware(nodes, firmware('2.0'))))).toContain('mismatched');

    const submissions = await rms.applyFirmware([...nodes, nodes[0]], firmware('2.0'));

    expect(site.calls('ApplyFirmwareObject')).toBe(2);
    const readings = await rms.compareFirmware(nodes, firmware('2.0'));
    for (const { id } of nodes) {
      expect(await jobOf(rms, submissions.get(id))).toEqual({ state: 'completed', unchanged: false });
      expect(site.firmwareOf(id)).toBe('2.0');
      expect(new Set(statuses(readings.get(id)))).toEqual(new Set(['matched']));
    }
  });

  test('a tray that is up to date is left alone unless forced; a shelf never is', async () => {
    const { site, rms, trays, shelves } = await drivenSite();
    expect(await jobOf(rms, await flash(rms, trays[0], firmware('1.0.0')))).toEqual({
      state: 'completed',
      unchanged: true,
    });
    expect(site.mutations()).toEqual([]);
    await flash(rms, trays[0], firmware('1.0.0', { force: true }));
    await flash(rms, shelves[0], firmware('1.0.0'));
    expect(site.mutations().map(({ node }) => node)).toEqual([trays[0].id, shelves[0].id]);
  });

  test('a busy node names the job that has it, and its neighbour starts', async () => {
    const { site, rms, trays } = await drivenSite();
    const letGo = site.holdJob(trays[0].id);
    const first = await flash(rms, trays[0]);

    const second = await rms.applyFirmware(trays.slice(0, 2), firmware('2.0'));

    expect(second.get(trays[0].id)).toMatchObject({ kind: 'busy', jobId: first.jobId });
    expect(second.get(trays[1].id)).toMatchObject({ kind: 'started' });
    expect(await jobOf(rms, first)).toMatchObject({ state: 'running' });
    letGo();
    expect(await jobOf(rms, first)).toMatchObject({ state: 'completed' });
    expect(site.mutations(trays[0].id)).toHaveLength(1);
  });

  test('failed devices and bad images show in their jobs, and a job without effect shows in the versions', async () => {
    const { site, rms, trays } = await drivenSite();
    site.failOnce(trays[0].id, 'firmware');
    site.badImage('6.6');
    site.completeWithoutEffect(trays[2].id);
    const failed = { state: 'failed', interrupted: false, error: expect.stringContaining('rejected') };

    expect(await jobOf(rms, await flash(rms, trays[0]))).toEqual(failed);
    expect(await jobOf(rms, await flash(rms, trays[0]))).toMatchObject({ state: 'completed' });
    expect(await jobOf(rms, await flash(rms, trays[1], firmware('6.6')))).toEqual(failed);
    expect(await jobOf(rms, await flash(rms, trays[2]))).toMatchObject({ state: 'completed' });
    expect(statuses(only(await rms.compareFirmware([trays[2]], firmware('2.0'))))).toContain('mismatched');
  });

  test('a bad manifest is accepted and fails later, but a comparison rejects it at once', async () => {
    const { site, rms, trays } = await drivenSite();
    const bad = firmware('2.0', { manifest: '{}' });
    expect(only(await rms.compareFirmware(trays, bad))).toEqual({
      ok: false,
      error: expect.stringMatching(/manifest/),
      rejected: true,
    });
    expect(await jobOf(rms, await flash(rms, trays[0], bad))).toMatchObject({ state: 'failed' });
    expect(site.mutations()).toEqual([]);
  });

  test('a filter reaches numbered and described hardware alike, and NICs stay unverified', async () => {
    const { site, rms, trays } = await drivenSite();
    const nodes = [trays[0], { ...trays[1], type: 'COMPUTE_GB200_DELL' }];
    const image = firmware('2.0', { components: ['BMC', 'CX7'] });
    await rms.applyFirmware(nodes, image);
    expect(nodes.map(({ id }) => site.firmwareOf(id))).toEqual(['2.0,1.0.0', '2.0,1.0.0']);
    const readings = [...(await rms.compareFirmware(nodes, image)).values()];
    expect(readings.map(statuses)).toEqual(Array(2).fill(['matched', 'unverified']));
  });

  test('a device cannot be read while it activates', async () => {
    const { rms, trays } = await drivenSite({ durations: { activation: 3_600_000 } });
    await flash(rms, trays[0]);
    const readings = await rms.compareFirmware(trays.slice(0, 2), firmware('2.0'));
    expect(readings.get(trays[0].id)).toEqual({ ok: false, error: 'the device does not answer' });
    expect(readings.get(trays[1].id)?.ok).toBe(true);
  });

  test('a hand-written switch with no host MAC gets its firmware and NVOS', async () => {
    const { site, rms } = await drivenSite();
    const node = { id: 'r1-s1', kind: 'switch', type: 'SWITCH_GB200_NVIDIA', hostIp: '192.0.2.113', groups: [] };
    await flash(rms, node);
    await rms.applyNvos([node], firmware('25.02'));
    expect(site.firmwareOf('r1-s1')).toBe('2.0');
    expect(only(await rms.nvosVersions([node]))).toEqual({ ok: true, value: '25.02' });
  });
});

describe('what is known of a mutation', () => {
  test('a lost reply and a lost call are both unknown, and neither is sent again', async () => {
    const { site, rms, trays } = await drivenSite();
    site.loseNextReply('ApplyFirmwareObject');
    expect(await flash(rms, trays[0])).toMatchObject({ kind: 'unknown' });
    site.failNextCalls('ApplyFirmwareObject');
    expect(await flash(rms, trays[1])).toMatchObject({ kind: 'unknown' });
    expect(site.calls('ApplyFirmwareObject')).toBe(2);
    expect(site.mutations().map(({ node }) => node)).toEqual([trays[0].id]);
  });

  test('while RMS is down nothing starts, and the first call after it is back succeeds', async () => {
    const { site, rms, trays, switches } = await drivenSite();
    await rms.version();
    site.stopRms();
    const line = new RegExp(`^cannot reach RMS at ${site.rmsAddress}: .+$`);
    await expect(rms.powerStates(trays)).rejects.toThrow(line);
    const notStarted = { kind: 'not-started', error: expect.stringMatching(line) };
    expect(await flash(rms, trays[0])).toEqual(notStarted);
    expect(only(await rms.setPower(trays, 'off'))).toEqual(notStarted);
    expect(await rms.configureFabric(switches)).toEqual(notStarted);
    site.startRms();
    expect(await flash(rms, trays[0])).toMatchObject({ kind: 'started' });
  });

  test('a restart loses the job, and the device finishes', async () => {
    const { site, rms, trays } = await drivenSite();
    const letGo = site.holdJob(trays[0].id);
    const submission = await flash(rms, trays[0]);
    site.restartRms();
    await expect.poll(() => jobOf(rms, submission)).toEqual({ state: 'lost' });
    letGo();
    expect(site.firmwareOf(trays[0].id)).toBe('2.0');
  });

  test('a shutdown interrupts running jobs and starts no others', async () => {
    const { site, rms, trays, switches } = await drivenSite();
    site.holdJob(trays[0].id);
    const submission = await flash(rms, trays[0]);
    site.beginRmsShutdown();
    expect(await jobOf(rms, submission)).toMatchObject({ state: 'failed', interrupted: true });
    expect(await flash(rms, trays[1])).toMatchObject({ kind: 'not-started' });
    expect(await rms.configureFabric(switches)).toMatchObject({ kind: 'not-started' });
  });

  test('a full job table starts nothing more', async () => {
    const { site, rms, trays } = await drivenSite({ maxJobs: 2 });
    const kinds = [...(await rms.applyFirmware(trays.slice(0, 2), firmware('2.0'))).values()].map(({ kind }) => kind);
    expect(kinds).toEqual(['started', 'not-started']);
    expect(await flash(rms, trays[2])).toEqual({ kind: 'not-started', error: expect.stringContaining('at capacity') });
    expect(site.mutations()).toHaveLength(1);
  });

  test('an expired job is lost', async () => {
    const { rms, trays } = await drivenSite({ jobTtlMs: 0 });
    expect(await jobOf(rms, await flash(rms, trays[0]))).toEqual({ state: 'lost' });
  });

  test('an RMS from before GetVersion is asked for nothing', async () => {
    const { site, rms, trays } = await drivenSite({ oldRms: true });
    await expect(rms.powerStates(trays)).rejects.toThrow('is too old');
    expect(await flash(rms, trays[0])).toEqual({ kind: 'refused', error: expect.stringContaining('is too old') });
    expect(site.calls('BatchGetPowerState') + site.calls('ApplyFirmwareObject')).toBe(0);
  });

  test('hardware that RMS does not know is refused', async () => {
    const { rms, trays } = await drivenSite();
    expect(await flash(rms, { ...trays[0], type: 'COMPUTE_GB200_ACME' })).toMatchObject({ kind: 'refused' });
  });

  test('an answer that leaves a node out, or has no status, proves nothing', () => {
    const response = NodeBatchResponse.fromPartial({ status: 'RETURN_CODE_SUCCESS', jobId: 'parent' });
    const blank = NodeBatchResponse.fromPartial({ nodeResults: [{ nodeId: 'a' }] });
    for (const answer of [response, blank, undefined]) {
      expect(admissionOf('a', { response: answer, jobs: [] }, String).kind).toBe('unknown');
      expect(powerOutcomeOf('a', answer, String).kind).toBe('unknown');
    }
    expect(readingOf('a', { response, entries: [] }, String, String).ok).toBe(false);
    expect(readingOf('a', { response: blank, entries: [{ nodeId: 'a' }] }, String, String).ok).toBe(false);
  });
});

describe('power and fabric', () => {
  test('power carries on past a node that fails', async () => {
    const { site, rms, trays } = await drivenSite();
    const pair = trays.slice(0, 2);
    site.failOnce(pair[0].id, 'power');
    expect([...(await rms.setPower(pair, 'off')).values()].map(({ kind }) => kind)).toEqual(['failed', 'done']);
    expect([...(await rms.powerStates(pair)).values()].map(({ value }) => value)).toEqual(['on', 'off']);
  });

  test('a fabric across two racks is one job, and keeps its primary', async () => {
    const { site, rms, switches, described } = await drivenSite({ joinedRacks: [['r1', 'r2']] });
    const fabric = [...switches, ...described(site.rack('r2').switches)];
    expect(await rms.fabricStatus(fabric)).toEqual({ ok: false, error: 'the fabric has no primary switch' });
    await rms.configureFabric(fabric.slice(1));

    expect(await jobOf(rms, await rms.configureFabric(fabric))).toMatchObject({ state: 'completed' });

    expect(await rms.fabricStatus(fabric)).toEqual({ ok: true, value: fabric[1].id });
    const other = await updaterFor(site, { topologyType: 'other' }).fabricStatus(fabric);
    expect(other).toEqual({ ok: false, error: `the fabric's topology is ${TOPOLOGY}, not other` });
  });

  test('a fabric job locks every switch, and only the primary names it', async () => {
    const { site, rms, switches } = await drivenSite();
    const letGo = site.holdJob(switches[1].id);
    site.failOnce(switches[1].id, 'fabric');
    const submission = await rms.configureFabric(switches);
    expect(await rms.configureFabric(switches)).toMatchObject({ kind: 'busy', jobId: submission.jobId });
    expect(await flash(rms, switches[1])).toMatchObject({ kind: 'busy', jobId: undefined });
    letGo();
    expect(await jobOf(rms, submission)).toMatchObject({ state: 'failed' });
  });

  test('a fabric is left alone while a switch that may be its primary cannot be read', async () => {
    const { site, rms, switches } = await drivenSite({ durations: { activation: 3_600_000 } });
    await flash(rms, switches[0]);
    expect(await rms.configureFabric(switches)).toMatchObject({ kind: 'not-started' });
    expect(site.calls('ConfigureScaleUpFabricManager')).toBe(0);
  });

  test('a fabric with two primaries, or a switch missing, is not sound', () => {
    const switches = ['a', 'b'].map((nodeId) => ({ nodeId, enabled: true }));
    const fabricStatus = { topologyType: TOPOLOGY, switches };
    const answer = GetScaleUpFabricStatusResponse.fromPartial({ status: 'RETURN_CODE_SUCCESS', fabricStatus });
    expect(fabricOf(['a', 'b'], TOPOLOGY, answer, String).error).toContain('2 primary switches');
    expect(fabricOf(['a', 'c'], TOPOLOGY, answer, String).error).toContain('switch c');
  });
});

describe('an answer that proves nothing', () => {
  test.for([
    ['has no fabric', undefined],
    ['leaves out a switch', { switches: [{ nodeId: 'a' }] }],
  ])('the primary is not chosen afresh when the status %s', async ([, fabricStatus]) => {
    const answer = GetScaleUpFabricStatusResponse.fromPartial({ status: 'RETURN_CODE_FAILURE', fabricStatus });
    const called = [];
    const session = {
      show: String,
      probe: async () => undefined,
      describe: () => ({ infos: [{ nodeId: 'a' }, { nodeId: 'b' }], problems: new Map() }),
      peer: { call: async ({ path }) => (called.push(path), answer) },
    };
    expect((await new RmsFabric(session as never, TOPOLOGY).configure([])).kind).toBe('not-started');
    expect(called).toEqual(['/rack_manager.RackManager/GetScaleUpFabricStatus']);
  });

  test('a match with no version is not verified', () => {
    const comparison = { component: 'CX7', installedVersion: '', status: 'FIRMWARE_COMPARISON_STATUS_MATCHED' };
    expect(componentOf(comparison as never).status).toBe('unverified');
  });

  test('a manifest that mnme cannot read proves only a part of a node', async () => {
    const { rms, trays } = await drivenSite();
    // RMS does not read this key, and it has no version for the HMC.
    const manifest = editedManifest('1.0.0', ({ BMC, HMC }) => {
      BMC.SubComponents = [{ Component: 'BMC', Version: '1.0.0', SKUID: 7 }];
      HMC.Version = '';
    });
    const reading = only(await rms.compareFirmware([trays[0]], firmware('', { manifest })));
    expect(reading.ok && statuses(reading).every((status) => status === 'matched')).toBe(false);
  });
});

describe('devices and secrets', () => {
  test('what would stop a call is named by node, and holds up no other node', async () => {
    const { site, trays, switches } = await drivenSite();
    const nvos = () => {
      throw new Error('NVOS_PASSWORD is not set');
    };
    const rms = updaterFor(site, { credentials: { ...CREDENTIALS, nvos } });
    const nodes = [
      { ...trays[0], type: undefined },
      { ...trays[1], bmcMac: undefined },
      { ...trays[2], type: 'SWITCH_GB200_NVIDIA' },
      switches[0],
      trays[3],
    ];
    expect([...(await rms.problemsWith(nodes)).values()]).toEqual([
      'the inventory gives it no type',
      'the inventory gives it no bmc_mac',
      'its type, SWITCH_GB200_NVIDIA, is not of the form COMPUTE_<FAMILY>_<VENDOR>',
      'cannot read credentials.nvos: NVOS_PASSWORD is not set',
    ]);
    expect(site.calls('GetVersion')).toBe(0);
    const submissions = await rms.applyFirmware(nodes, firmware('2.0'));
    const kinds = nodes.map(({ id }) => submissions.get(id)?.kind);
    expect(kinds).toEqual(['refused', 'refused', 'refused', 'not-started', 'started']);
  });

  test('secrets that RMS quotes are hidden, also from a process that did not send them', async () => {
    const { site, rms, trays, switches } = await drivenSite();
    site.leakSecrets();
    site.requireAccessToken('tok-s3cret');
    site.badImage('2.0');
    site.failOnce(trays[0].id, 'power');
    const submission = await flash(rms, switches[0], firmware('2.0', { accessToken: 'tok-s3cret' }));

    const hidden =
      'the device rejected image 2.0 (logged in with [hidden] and [hidden]; Authorization: Bearer [hidden])';
    expect((await jobOf(rms, submission)).error).toBe(hidden);
    expect((await jobOf(updaterFor(site), submission)).error).toBe(hidden);
    expect(only(await rms.setPower([trays[0]], 'off')).error).toMatch(/logged in with \[hidden\]\)$/);
    expect((await jobOf(rms, await flash(rms, trays[0]))).error).toContain('401');
  });

  test('a secret is hidden however it is spelled', () => {
    const secrets = new Secrets();
    secrets.remember('p"a&s');
    secrets.remember('p"a&s-longer');
    expect(secrets.scrub('p"a&s-longer p\\"a&s p%22a%26s')).toBe('[hidden] [hidden] [hidden]');
    expect(secrets.scrub('https://me:pw@host/a?token=abc&b=1')).toBe('https://[hidden]@host/a?token=[hidden]&b=1');
  });
});
