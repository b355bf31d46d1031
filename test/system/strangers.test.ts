// Two namespaces on one site, with the guards that test/sites has no real server for.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createNicoGuard } from '../../src/drivers/guards/nico.js';
import { Closers } from '../../src/server/closers.js';
import { exampleSite, tray } from '../support/example-site.js';
import { serveAgain } from '../support/namespace.js';
import { firmware, power, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

describe.each([
  ['NICo', {}, (site) => site.nextRack().trays[1]],
  ['the example program', exampleSite, () => tray('r1-t1')],
])('with %s', (_, overrides, trayOf) => {
  test("a restart waits for another namespace's flash, even with the same token", async ({ onTestFinished }) => {
    const site = await startStack({ site: overrides });
    onTestFinished(site.stop);
    const staging = await serveAgain(site, { namespace: 'staging' });
    onTestFinished(staging.stop);
    const node = trayOf(site);
    const letGo = site.sim.holdJob(node.id);
    const id = await site.schedule(node, [firmware()], { idempotencyToken: 'same' });
    await site.until(id, () => site.sim.mutations(node.id).length > 0);

    await staging.schedule(node, [power], { idempotencyToken: 'same' });
    await staging.until(id, (now) => /another namespace/.test(reasonOf(now)) || site.sim.mutations(node.id)[1]);
    expect(site.sim.mutations(node.id)).toHaveLength(1);
    letGo();
    await site.until(id, 'Completed');
    await staging.until(id, 'Completed');
  });
});

describe('a stranger who marks at the same moment', () => {
  const closers = new Closers();
  const [STRANGER, comingTo] = ['theirs@staging.0a1b2c3d', new Set()];
  let site, nico;

  beforeAll(async () => {
    closers.add((site = await startStack({ worker: false })).stop);
    closers.add((nico = createNicoGuard({ address: site.sim.nicoAddress, evictionWipesHosts: false })).close);
    const worker = await startWorkerFor(site, async (name, run, [, nodes]) => {
      const result = await run();
      if (name === 'guardNodes' && comingTo.delete(nodes[0].id)) await nico.guard(STRANGER, nodes);
      return result;
    });
    closers.add(worker.stop);
  });
  afterAll(() => closers.close());

  test.each([{}, { dangerSkipSafeguarding: true }])('is given way to by a request with %j', async (bypass) => {
    const node = site.nextRack().trays[1];
    comingTo.add(node.id);
    const id = await site.schedule(node, [firmware()], bypass);
    await site.until(id, /waiting to start: operation theirs of another namespace/);
    expect((await nico.status('nobody', [node]))[0].operations).toEqual([STRANGER]);
    expect(site.sim.mutations(node.id)).toEqual([]);
    await nico.release(STRANGER, [node]);
    await site.until(id, 'Completed');
  });
});
