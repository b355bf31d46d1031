// The views and the metrics of one site, through the built command and a real scrape.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { startService } from '../../src/server/service.js';
import { mnme } from '../support/cli.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

const REASON = '<img src=x> & "CHG-7"';
let site, observer, held, done, failing, updatesBefore;
const run = (...args) => mnme([...args, '--api', site.apiAddress]);
const scrape = async (service = observer) => (await fetch(service.metricsUrl)).text();
const rack = (id) => site.sim.rack(id);
const sorted = (cells) => [...cells].sort().join('');
const phaseCounts = (text) => text.match(/^mnme_node_phase_duration_seconds_count.*/gm);
const updatesIn = (text) => Number(/_count\{phase="updating"\} (\d+)/.exec(text)?.[1] ?? 0);
const serve = (options) =>
  startService({
    site: site.siteFile,
    temporal: site.server.address,
    namespace: 'default',
    worker: false,
    metrics: { host: '127.0.0.1', port: 0 },
    ...options,
  });

beforeAll(async () => {
  site = await startStack({ sim: { racks: 5 }, site: { budget: { maxUnavailable: 12 }, gpusPerTray: 8 } });
  observer = await serve();
  // The histogram is the process's, which has run other tests.
  updatesBefore = updatesIn(await scrape());
  [failing] = rack('r1').trays;
  site.sim.failAlways(failing.id, 'firmware');
  site.sim.holdJob(rack('r2').switches[0].id);
  site.sim.tenantStays(rack('r3').trays[0].id);
  site.sim.raiseAlert(rack('r4').trays[1].id, { id: 'BmcLeakDetection', classifications: ['Leak'] });
  const bypass = { reason: REASON, ignoredHealthAlertClassifications: ['Fan'] };
  const ids = await Promise.all([
    site.schedule(rack('r1').trays.slice(0, 2), [firmware()], bypass),
    site.schedule(rack('r2').switches[0]),
    site.schedule(rack('r3').trays[0]),
    site.schedule(rack('r4').trays[1]),
    site.schedule(rack('r5').trays[1]),
  ]);
  const waits = ['Held', /waiting for RMS/, /tenant/, /health/, 'Completed'];
  await Promise.all(ids.map((id, at) => site.until(id, waits[at])));
  [held, done] = [ids[0], ids[4]];
  const settled = expect.arrayContaining(['mnme_held_nodes 1', 'mnme_operations{state="Scheduled"} 1']);
  await vi.waitFor(async () => expect((await scrape()).split('\n')).toEqual(settled), {
    timeout: 30_000,
    interval: 200,
  });
});
afterAll(async () => {
  await observer?.stop();
  await site?.stop();
});

test.concurrent('the map shows each condition, the budget, and a queue that is outside the ledger', async () => {
  const { racks } = await site.api.getFleetMap();
  expect(racks.map(({ trays, switches }) => `${sorted(trays)} ${sorted(switches)}`)).toEqual([
    '...H ..',
    'oooo Uo',
    '...d ..',
    '!... ..',
    '.... ..',
  ]);
  const { stdout } = await run('fleet');
  expect(stdout).toMatch(/\d of 12 trays out of service\nWork +2 running, 1 queued, 1 held/);
  expect(stdout).toMatch(/^r1 .*H.* 1 held$/m);
  expect(stdout).toContain('BmcLeakDetection (Leak)');
  expect(stdout).toMatch(/^Scheduled .*\n +waiting for the health of/m);
  await expect(site.api.getFleetMap({ racks: ['r99'] })).rejects.toThrow('there is no rack r99');
});

test.concurrent("a watch's exit code tells the outcome, in plain lines or in JSON", async () => {
  const [plain, json] = await Promise.all([run('watch', held), run('watch', done, '--json')]);
  expect(plain.code).toBe(3);
  expect(plain.stdout).toContain(`${failing.id}: held; firmware failed`);
  expect(plain.stdout).toContain('guard 2/2, drain 2/2, apply 1/2, release 1/2, return 1/2');
  expect(json.code).toBe(0);
  expect(JSON.parse(json.stdout).status.state).toBe('Completed');
});

test.concurrent("a report has the failure, the versions and the bypass, and users' text stays text", async () => {
  const file = join(site.dir, 'report.html');
  expect((await run('report', held, '--output', file)).code).toBe(0);
  const page = readFileSync(file, 'utf8');
  for (const text of [failing.id, '1.0.0 → 2.0.0', 'classifications</code> Fan', 'as 8 GPUs', '&#60;img src=x&#62;'])
    expect(page).toContain(text);
  expect(page).not.toMatch(/<(img|script|link)|url\(|href=/);
});

test('a replay does not count a phase again', async () => {
  const before = await scrape();
  // The held tray and its neighbour, and the tray that completed.
  expect(updatesIn(before) - updatesBefore).toBe(3);
  expect(Number(/^mnme_tray_seconds_total\{use="updating"\} (.*)/m.exec(before)[1])).toBeGreaterThan(0);
  // A closed workflow is replayed to answer a query.
  await site.status(done);
  expect(phaseCounts(await scrape())).toEqual(phaseCounts(before));
});

test('the metrics show the pause and the budget, and name no node or operation', async () => {
  await site.api.pauseSite({ reason: 'a test' });
  const text = await scrape();
  for (const line of ['mnme_ledger_up 1', 'mnme_paused{cause="admin"} 1', 'mnme_trays_budget 12'])
    expect(text.split('\n')).toContain(line);
  expect(text).not.toMatch(new RegExp(`${held}|${failing.id}|a test`));
});

test.concurrent(
  'with NICo down the map says so, calls no tray healthy, and still shows what is held',
  async ({ expect }) => {
    site.sim.stopNico();
    await expect
      .poll(() =>
        site.api
          .getFleetMap({ racks: ['r1'] })
          .then(({ racks, problems }) => [sorted(racks[0].trays), problems.join()]),
      )
      .toEqual(['???H', expect.stringContaining('health from the inventory')]);
  },
);

test.concurrent('a ledger that runs and does not answer is down, and its figures are absent', async () => {
  // No worker serves this namespace.
  const lonely = await serve({ namespace: 'lonely' });
  try {
    const lines = (await scrape(lonely)).split('\n');
    expect(lines).toEqual(expect.arrayContaining(['mnme_temporal_up 1', 'mnme_ledger_up 0']));
    expect(lines.filter((line) => line.startsWith('mnme_held_nodes'))).toEqual([]);
  } finally {
    await lonely.stop();
  }
});
