// What steering must do on every scheduler. `cluster` has three domains of two trays, and a job takes one tray whole.
import { vi, expect, beforeAll, afterAll, test } from 'vitest';
import { join } from 'node:path';
import { Closers } from '../../src/server/closers.js';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { switchOf, writeDomains } from '../support/domains.js';
import { nmx, PATIENT } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

export const DOMAINS = ['a', 'b', 'c'];
export const TRAYS = DOMAINS.flatMap((name) => [`${name}-1`, `${name}-2`]);
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 250 });

export function describeSteering(startCluster, more: (site) => void = () => {}) {
  const closers = new Closers();
  let cluster, site, worker, endLongJob;
  const startWorker = async () =>
    (worker = await serve(site.siteFile, site.server.address, { args: ['--data', join(site.dir, 'record')] }));
  const expectSteered = (...trays) => eventually(async () => expect(await cluster.steered()).toEqual(trays));
  /** A long job on a-1 keeps the work waiting. */
  async function steer() {
    const id = await site.schedule(switchOf('a'), [nmx], PATIENT);
    await expectSteered('a-1', 'a-2');
    return id;
  }

  vi.setConfig({ testTimeout: 180_000 });
  beforeAll(async () => {
    closers.add((cluster = await startCluster()).stop);
    site = await startStack({
      worker: false,
      site: ({ dir }) => ({
        inventory: writeDomains(dir, DOMAINS, 2),
        guards: [cluster.guard],
        budget: { maxUnavailable: 2 },
        safeguard: { pollInterval: '300ms' },
      }),
    });
    closers.add(site.stop);
    await startWorker();
    closers.add(() => worker.stop());
    endLongJob = (await cluster.startJob('a-1')).end;
  }, 240_000);
  afterAll(() => closers.close());

  test('the plan and the doctor say what will be steered, and with how many GPUs', async () => {
    const plan = await mnme(['plan', 'a-sw', '--nmx', '--drain', 'patient', '--api', site.apiAddress]);
    expect(plan.stdout).toMatch(/2 trays with 16 GPUs[^]*Steers new jobs away from a-\[1-2\]/);
    expect((await mnme(['doctor', '--site', site.siteFile])).stdout).toMatch(/^ok +steering +\w+ can steer 2 trays/m);
  });

  test('new jobs avoid a steered domain until nothing else is free, and a cancel leaves nothing', async () => {
    const id = await steer();
    await site.until(id, /steered away from 2 trays/);
    const jobs = [];
    for (let count = 0; count < 5; count++) jobs.push(await cluster.startJob());
    const placed = jobs.map(({ node }) => node);
    expect([placed.slice(0, 4).sort(), placed[4]]).toEqual([TRAYS.slice(2), 'a-2']);
    await Promise.all(jobs.map(({ end }) => end()));
    await site.cancel(id);
    await expectSteered();
    await cluster.expectAsFound();
  });

  test('nothing is left of a rollout that is aborted, or of a workflow that is terminated', async () => {
    const rollouts = rolloutsOf(site);
    const rollout = await rollouts.start([switchOf('a')], PATIENT);
    await expectSteered('a-1', 'a-2');
    await rollouts.abort(rollout);
    await expectSteered();

    const id = await steer();
    for (const name of ['steering', `maintenance-${id}`]) await site.temporal.workflow.getHandle(name).terminate();
    await expectSteered();
    await cluster.expectAsFound();
  });

  test('the next worker removes the steers of one that was killed', async () => {
    const id = await steer();
    await worker.stop();
    await site.temporal.workflow.getHandle(`maintenance-${id}`).terminate();
    await startWorker();
    await expectSteered();
    await cluster.expectAsFound();
  });

  more(() => ({ site, cluster, steer, expectSteered }));

  test('work that ends leaves nothing', async () => {
    const id = await steer();
    await endLongJob();
    await site.until(id, 'Completed');
    await expectSteered();
    await cluster.expectAsFound();
    expect((await site.status(id)).results.flatMap(({ gpus }) => gpus ?? [])).toEqual([8, 8]);
  });
}
