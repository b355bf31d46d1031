import { afterAll, beforeAll, expect, test } from 'vitest';
import { NOTICE_TYPES } from '../../src/core/notices/notice.js';
import { rolloutsOf } from '../rollout/support.js';
import { firmware } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

let site, receiver, worker;
const startWorker = async () =>
  (worker = await serve(site.siteFile, site.server.address, { args: ['--role', 'worker'] }));
beforeAll(async () => {
  site = await startStack({
    worker: false,
    sim: { racks: 6 },
    site: async ({ dir }) => {
      receiver = await startReceiver(dir);
      return { notify: [receiver.entry('json', NOTICE_TYPES), receiver.entry('slack', ['paused'])] };
    },
  });
  await startWorker();
});
afterAll(async () => {
  await worker?.stop();
  receiver?.close();
  await site?.stop();
});

const told = (id, type) => receiver.json.filter((notice) => notice.id === id && notice.type === type);
const expectTold = (id, type) => expect.poll(() => told(id, type)[0], { timeout: 90_000 });

test('tenants are told of a drain, and people of a stopped rollout and a pause', async () => {
  const [busy] = site.nextRack().trays;
  site.sim.tenantStays(busy.id);
  const draining = await site.schedule(busy);
  await expectTold(draining, 'draining').toMatchObject({
    nodes: [busy.id],
    users: [expect.stringContaining(busy.tenant)],
    until: expect.stringMatching(/Z$/),
  });
  await site.abort(draining);

  const trays = [site.nextRack().trays[1], site.nextRack().trays[1]];
  site.sim.failAlways(trays[0].id, 'firmware');
  const rollout = await rolloutsOf(site).start(trays);
  await expectTold(rollout, 'held').toMatchObject({
    subject: 'rollout',
    nodes: [trays[0].id],
    reason: expect.stringContaining('a canary failed'),
    command: `mnme rollout status ${rollout}`,
  });

  await site.api.pauseSite({ reason: '<!channel> @here' });
  await expectTold(undefined, 'paused').toMatchObject({ reason: '<!channel> @here', command: 'mnme resume' });
  await expect
    .poll(() => receiver.slack)
    .toMatchObject([{ text: expect.stringContaining('&lt;!channel&gt; @\u200bhere') }]);
  await site.api.resumeSite({});
});

test(
  'a receiver that is down, slow or failing holds up no work, and gets all after mnme is killed',
  { timeout: 180_000 },
  async () => {
    const expected = [];
    for (const mood of ['down', 'failing', 'slow']) {
      receiver.mood = mood;
      const [, good, , bad] = site.nextRack().trays;
      site.sim.failAlways(bad.id, 'firmware');
      const [completed, failed] = [await site.schedule(good), await site.schedule(bad, [firmware()])];
      await site.until(failed, 'Held');
      await site.forceRelease(failed);
      await Promise.all([site.until(completed, 'Completed'), site.until(failed, 'Failed')]);
      await expect.poll(() => receiver.turnedAway.has(mood)).toBe(true);
      expected.push([completed, 'completed', good], [failed, 'held', bad], [failed, 'failed', bad]);
    }

    await worker.stop('SIGKILL');
    const logs = [worker.output()];
    // This one begins and ends while nothing looks.
    const [unseen] = site.sim.rack('r1').switches;
    const terminated = await site.schedule(unseen);
    await site.temporal.workflow.getHandle(`maintenance-${terminated}`).terminate();
    expected.push([terminated, 'failed', unseen]);
    receiver.mood = 'well';
    await startWorker();

    for (const [id, type, node] of expected) {
      await expectTold(id, type).toMatchObject({ nodes: [node.id], reason: expect.any(String) });
      expect(new Set(told(id, type).map(({ noticeId }) => noticeId)).size).toBe(1);
    }
    for await (const { workflowId } of site.temporal.workflow.list({ query: "WorkflowType = 'delivery'" })) {
      const { events } = await site.temporal.workflow.getHandle(workflowId).fetchHistory();
      logs.push(
        JSON.stringify(events, (_, value) => (value?.data ? Buffer.from(value.data, 'base64').toString() : value)),
      );
    }
    expect(logs.join()).toContain('answered 500');
    for (const secret of receiver.secrets) expect(logs.join()).not.toContain(secret);
  },
);

test('more work than one round reads ends while no worker runs, and all of it is told', async () => {
  const tomorrow = { startTime: new Date(Date.now() + 86_400_000) };
  const ids = [];
  while (ids.length < 45) ids.push(await site.schedule(site.sim.rack('r1').shelves[0], [firmware()], tomorrow));
  await worker.stop();
  for (const id of ids) await site.temporal.workflow.getHandle(`maintenance-${id}`).terminate();
  await startWorker();
  for (const id of ids) await expectTold(id, 'failed').toBeDefined();
});
