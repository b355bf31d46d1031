// One drain for all waiting work, on a real Slurm that has a job waiting for each domain.
import { spawn } from 'node:child_process';
import pMap from 'p-map';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { switchOf, writeDomains } from '../support/domains.js';
import { tray } from '../support/example-site.js';
import { firmware, nvos, reasonOf, stateOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { startSlurm } from './slurm.js';

/** Each is a step, and which operation's turn at it: the host checks, a rider is granted, it marks, and the host
 * lets go, which it does after the first rider has. */
const POINTS = {
  checks: ['lookAtHealth', 1],
  granted: ['assess', 2],
  marks: ['guardNodes', 2],
  releases: ['releaseNodes', 2],
};
/** The worker is killed at every point. Each of these happens first. */
const MISHAPS = ['none', 'aborthost', 'abortrider', 'terminatehost', 'terminaterider'];
const CASES = Object.keys(POINTS).flatMap((point) =>
  MISHAPS.map((mishap) => ({ point, mishap, name: point + mishap })),
);
const closers = new Closers();
let slurm, site;

beforeAll(async () => {
  const domains = ['plain', ...CASES.map(({ name }) => name)];
  closers.add((slurm = await startSlurm(domains.map((name) => `${name}-1`))).stop);
  site = await startStack({
    worker: false,
    site: ({ dir }) => ({
      inventory: writeDomains(dir, domains, 1),
      guards: [{ kind: 'slurm', conf: slurm.conf }],
      safeguard: { pollInterval: '2s' },
      rms: { pollInterval: '1s', unknownTimeout: '2s' },
    }),
  });
  closers.add(site.stop);
}, 240_000);
afterAll(() => closers.close());

const eventually = (check) => vi.waitFor(check, { timeout: 240_000, interval: 1000 });

/** A host that waits for a job, these riders behind it, and another job that wants the tray. */
async function queueBehindAJob(name, riders) {
  const node = `${name}-1`;
  const running = await slurm.startJob(node);
  const ids = [await site.schedule(switchOf(name), [nvos()])];
  await site.until(ids[0], /job \d+/, 200_000);
  for (const [target, version] of riders) ids.push(await site.schedule(target, [firmware(version)]));
  for (const id of ids.slice(1)) await site.until(id, /waiting for operation/, 200_000);
  const pending = await slurm.run('sbatch', '--parsable', `--nodelist=${node}`, '--wrap=exec sleep 600');
  return { name, ids, pending, empty: () => slurm.run('scancel', running) };
}

/** Resolves to how many changes the domain got. An operation that is held is retried, as an operator would. */
async function expectJobStartsAfterAll({ name, ids, pending }) {
  let hasBooted = false;
  await eventually(async () => {
    const statuses = await Promise.all(ids.map(site.status));
    const states = statuses.map(stateOf);
    for (const id of ids.filter((_, at) => states[at] === 'Held')) await site.retry(id);
    // The simulated RMS restarts no slurmd, and a recovery cannot know that of a flash whose end it has missed.
    if (!hasBooted && statuses.some((status) => reasonOf(status).includes('has not seen it boot'))) {
      hasBooted = true;
      await slurm.reboot(`${name}-1`);
    }
    const open = statuses.filter((status) => !/Completed|Cancelled|Failed/.test(stateOf(status)));
    expect(open.map(reasonOf), name).toEqual([]);
  });
  await eventually(async () => expect(await slurm.jobState(pending)).toBe('RUNNING'));
  const startedAt = Date.parse(await slurm.run('squeue', '--noheader', `--jobs=${pending}`, '--format=%S'));
  const changes = [`${name}-1`, switchOf(name).id].flatMap((id) => site.sim.mutations(id));
  // Slurm counts in seconds.
  expect(changes.filter(({ at }) => at >= startedAt + 1000)).toEqual([]);
  expect(await slurm.node(`${name}-1`)).toMatch(/^(allocated|mixed)\|none$/);
  return changes.length;
}

test('queued operations run on one drain, whatever befalls them at the hand-over', { timeout: 600_000 }, async () => {
  const stops = CASES.map(({ point, name }) => `${POINTS[point][0]} ${name} ${POINTS[point][1]}`);
  const lastRiders = MISHAPS.map((mishap) => `lookAtHealth releases${mishap} 3`);
  const worker = spawn(process.execPath, [
    '--import',
    'tsx',
    'test/sites/stalling-worker.ts',
    site.siteFile,
    site.server.address,
    ...stops,
    ...lastRiders,
  ]);
  closers.add(() => worker.kill('SIGKILL'));
  let printed = '';
  worker.stdout.on('data', (chunk) => (printed += chunk));
  worker.stderr.resume();
  await eventually(() => expect(printed).toContain('ready'));

  const four = [
    [tray('plain-1'), '2.0.0'],
    [switchOf('plain'), '2.0.0'],
    [tray('plain-1'), '3.0.0'],
  ];
  const plain = await queueBehindAJob('plain', four);
  await plain.empty();
  expect(await expectJobStartsAfterAll(plain)).toBe(4);

  const queue = ({ name }) =>
    queueBehindAJob(
      name,
      ['2.0.0', '3.0.0'].map((version) => [tray(`${name}-1`), version]),
    );
  const drains = await pMap(CASES, queue, { concurrency: 4 });
  await Promise.all(
    CASES.map(async ({ point, mishap }, at) => {
      const drain = drains[at];
      await drain.empty();
      await eventually(() => expect(printed).toContain(stops[at]));
      const id = drain.ids[mishap.endsWith('host') ? 0 : point === 'releases' ? 2 : 1];
      const workflow = site.temporal.workflow.getHandle(`maintenance-${id}`);
      if (mishap !== 'none') await (mishap.startsWith('abort') ? workflow.signal('cancel') : workflow.terminate());
    }),
  );
  worker.kill('SIGKILL');
  closers.add((await serve(site.siteFile, site.server.address)).stop);

  const changes = await Promise.all(drains.map(expectJobStartsAfterAll));
  // Only a rider that was itself stopped may go without its change.
  expect(CASES.filter(({ mishap }, at) => changes[at] < (mishap.endsWith('rider') ? 2 : 3))).toEqual([]);
});
