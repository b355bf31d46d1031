import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { SHAPES, syntheticTrace, withLimits } from '../../bench/drain/traces.js';
import { HOUR } from '../../src/core/time.js';
import { indexTopology } from '../../src/core/site/topology.js';
import { play } from '../../src/rehearsal/play.js';
import { rehearse, setStage } from '../../src/rehearsal/rehearse.js';
import { Scheduler } from '../../src/rehearsal/scheduler.js';
import { drainNow, drainPatiently } from '../../src/rehearsal/strategies.js';
import { mnme } from '../support/cli.js';

const job = (submitH, hours, gpus, limitH?) => ({
  submitS: submitH * 3600,
  durationS: hours * 3600,
  gpus,
  limitS: limitH && limitH * 3600,
});
const stage = (jobs, more = {}) => ({
  gpusByDomain: [[4, 4, 4, 4]],
  budget: 4,
  jobs,
  seed: 1,
  workMs: HOUR,
  unit: 'domain',
  ...more,
});
const bookAt = (hours) => (rollout) => [...rollout.waiting].forEach((unit) => rollout.hold(unit, hours * HOUR));
/** The rollout begins one tick after the first jobs have started. */
const TICK_H = 5 / 60;

describe('the model', () => {
  test('counts the free GPUs of a drained domain until its last job ends, and not the work', () => {
    const { idleGpuHours, days } = play(stage([job(0, 10, 4), job(0, 4, 2)]), drainNow);
    expect(idleGpuHours).toBeCloseTo(10 * (10 - TICK_H) + 2 * 6);
    expect(days * 24).toBeCloseTo(11 - TICK_H);
  });

  test.each([
    ['lets in a job whose limit ends in time', job(0.25, 2, 12, 9), 24],
    ['keeps out one whose limit does not, however short it really is', job(0.25, 2, 12, 10), 0],
    ['keeps out one with no limit', job(0.25, 2, 12), 0],
  ])('a booking %s', (_, late, savedGpuHours) => {
    const { idleGpuHours } = play(stage([job(0, 10, 4, 10), late]), bookAt(10));
    expect(idleGpuHours).toBeCloseTo(12 * (10 - TICK_H) - savedGpuHours);
  });

  test('shows a strategy limits and ages, and no durations', () => {
    let seen;
    play(stage([job(0, 2, 4, 7)]), (rollout, now) => {
      seen ??= structuredClone([...rollout.waiting][0].trays.flatMap(({ users }) => users));
      drainNow(rollout, now);
    });
    expect(seen).toEqual([{ start: 0, end: 7 * HOUR, gpus: 4 }]);
  });

  test('uses a steered tray only when no other is free', () => {
    const scheduler = new Scheduler([[4], [4]], { next: () => job(0, 1, 4), queueDepth: 1, mostBusy: 1 });
    const trays = scheduler.domains.flat();
    scheduler.steer(trays[0], true);
    const usedAfterOne = () => (scheduler.startJobs(0), trays.map(({ users }) => users.length));
    expect([usedAfterOne(), usedAfterOne()]).toEqual([
      [0, 1],
      [1, 1],
    ]);
  });

  test('runs a job that needs the whole site, also with a full queue', () => {
    expect(play(stage([job(0, 5, 16)], { load: 0.9 }), drainNow).busyAtStart).toBe(1);
  });
});

describe('on a busy site, patience', () => {
  const jobs = withLimits(syntheticTrace(SHAPES.large, 2000), 'padded', 1);
  const busy = stage(jobs, { gpusByDomain: Array(12).fill(Array(18).fill(4)), budget: 36, load: 0.9 });

  test('idles a fraction of what draining now does, and the same for the same seed', () => {
    const [now, patient, byHand] = rehearse(busy);
    expect(patient.idleGpuHours).toBeLessThan(0.5 * byHand.idleGpuHours);
    expect(patient.jobGpuHours / patient.jobGpuHoursWithout).toBeGreaterThan(now.jobGpuHours / now.jobGpuHoursWithout);
    expect(patient.idleGpuHours).toBeLessThan(0.2 * now.idleGpuHours);
    expect(play(busy, drainNow).idleGpuHours).toBe(now.idleGpuHours);
  });

  test.each([
    ['with bookings', busy, {}],
    ['with guards that cannot book', busy, { canBook: false }],
    ['by tray', { ...busy, unit: 'tray' }, {}],
  ])('keeps to the budget and updates only empty trays, %s', (_, given, options) => {
    const strategy = drainPatiently(options);
    const updated = new Set();
    play(given, (rollout, now) => {
      strategy(rollout, now);
      const [inWork, emptying] = [rollout.inWork, rollout.emptying].map((units) =>
        [...units.keys()].flatMap(({ trays }) => trays),
      );
      if (inWork.length + emptying.length > 36) expect.fail('over the budget');
      if (inWork.some(({ users }) => users.length > 0)) expect.fail('a tray in work has a job');
      for (const tray of inWork) updated.add(tray);
    });
    expect(updated.size).toBe(12 * 18);
  });
});

test('domains that a group ties together are emptied together', () => {
  const tray = (id, domain, groups = []) => ({ id, kind: 'compute', rack: 'r1', domain, groups });
  const topology = indexTopology([tray('a', 'd1'), tray('b', 'd1', ['g']), tray('c', 'd2', ['g']), tray('d', 'd3')]);
  expect(setStage({ topology, gpusPerTray: 4 }, [job(0, 1, 4)], {}).gpusByDomain).toEqual([[4, 4, 4], [4]]);
  expect(() => setStage({ topology, gpusPerTray: 4, budget: { count: 2 } }, [job(0, 1, 4)], {})).toThrow(
    'domain d1 with domain d2 takes out 3 trays at once, and budget.maxUnavailable allows 2',
  );
});

describe('mnme rehearse', () => {
  const folder = mkdtempSync(join(tmpdir(), 'rehearse-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  const files = {
    'site.yaml': `inventory: { file: nodes.csv }
rms: { address: 127.0.0.1:1, insecure: true }
credentials: { bmc: { username: admin, passwordEnv: UNSET_PASSWORD } }
guards: [{ kind: command, run: [./guard] }]`,
    'nodes.csv': 'id,kind,rack,nvlink_domain\nt1,compute,r1,d1\nt2,compute,r1,d1\n',
    'jobs.csv': 'submit_s,duration_s,gpus,limit_s\n0,36300,4,36300\n0,60,64,60\n',
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const run = (...args) => mnme(['rehearse', '--site', 'site.yaml', ...args], { cwd: folder });

  test('prints both ways to drain as JSON or with a chart, and refuses a file that is no history', async () => {
    const [json, text, refused] = await Promise.all([
      run('--jobs', 'jobs.csv', '--work', '2h', '--json'),
      run('--jobs', 'jobs.csv'),
      run('--jobs', 'nodes.csv'),
    ]);
    expect(JSON.parse(json.stdout).strategies).toMatchObject([
      { name: 'now', idleGpuHours: 40, days: 0.5 },
      { name: 'patient', days: 0.5 },
      { name: 'by-hand', idleGpuHours: 40, jobGpuHours: 40, jobGpuHoursWithoutRollout: 40 },
    ]);
    expect(text.stdout).toMatch(/now +40 +100%[^]*4 ┤█[^]*1 job larger than the site[^]*--saturate/);
    expect(text.stderr).toBe('');
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('nodes.csv: found no header') });
  });
});
