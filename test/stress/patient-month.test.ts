import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { DAY } from '../../src/core/time.js';
import { rolloutsOf } from '../rollout/support.js';
import { writeDomains } from '../support/domains.js';
import { modelScheduler, startWorkerWith } from '../support/model-scheduler.js';
import { nvos, PATIENT } from '../support/operator.js';
import { startStack } from '../support/stack.js';

const DOMAINS = Array.from({ length: 3000 }, (_, at) => `d${at}`);
const TRAYS = 18;
/** Each round moves the clock on by this. */
const ROUND = DAY;
/** On each of these days, one domain's job ends. The others outlast the month. */
const ENDS = new Map([2, 9, 16, 23].map((day) => [day, DOMAINS.at(-100 * day)]));

test('a patient rollout of 3,000 domains answers, and keeps its history short, for a month', async () => {
  const site = await startStack({
    worker: false,
    site: ({ dir }) => ({
      inventory: writeDomains(dir, DOMAINS, TRAYS),
      guards: [{ kind: 'command', run: ['/bin/false'] }],
      safeguard: { pollInterval: '200ms' },
    }),
  });
  const startedAt = Date.now();
  let [rounds, unitReads] = [0, 0];
  const clock = () => Date.now() + rounds * ROUND;
  const asked = new Set();
  const scheduler = modelScheduler((nodes) => {
    if (nodes.length <= TRAYS + 1) return (unitReads++, asked.add(nodes[0].id.split('-')[0]));
    scheduler.jobs.delete(`${ENDS.get((++rounds * ROUND) / DAY)}-1`);
  });
  for (const name of DOMAINS)
    scheduler.jobs.set(`${name}-1`, { id: `job ${name}`, startedAt: startedAt - DAY, endsAt: startedAt + 60 * DAY });
  const worker = await startWorkerWith(site, scheduler.guard, clock);
  onTestFinished(() => worker.stop().then(site.stop));

  const rollouts = rolloutsOf(site);
  const id = await rollouts.start([], { allRacks: true, ...PATIENT }, { activities: [nvos()] });
  let slowestMs = 0;
  while (rounds * ROUND < 30 * DAY) {
    const askedAt = performance.now();
    expect((await rollouts.get(id)).units).toHaveLength(DOMAINS.length);
    slowestMs = Math.max(slowestMs, performance.now() - askedAt);
    await sleep(1000);
  }
  const isDone = ({ state }) => state === 'Completed';
  await rollouts.until(id, ({ units }) => units.filter(isDone).length === ENDS.size);
  await rollouts.abort(id);
  const { units } = await rollouts.until(id, 'Cancelled');

  expect(site.sim.mutations().map(({ node }) => node)).toEqual([...ENDS.values()].map((name) => `${name}-sw`));
  expect([scheduler.marks.size, scheduler.bookings.size]).toEqual([0, 0]);
  // A unit is asked about by itself only once it has an operation.
  const operations = units.flatMap(({ operationId, earlierOperationIds }) =>
    [operationId ?? [], earlierOperationIds].flat(),
  );
  expect(asked.size).toBeLessThanOrEqual(operations.length);
  expect(operations.length).toBeLessThan(40);

  const runs = [];
  for await (const { runId } of site.temporal.workflow.list({ query: `WorkflowId = 'rollout-${id}'` }))
    runs.push(await site.temporal.workflow.getHandle(`rollout-${id}`, runId).describe());
  const events = runs.reduce((sum, { historyLength }) => sum + historyLength, 0);
  const bytes = Math.max(...runs.map(({ historySize }) => historySize));
  console.log({ rounds, unitReads, operations: operations.length, runs: runs.length, events, bytes, slowestMs });
  expect(events).toBeLessThan(200 + 40 * operations.length);
  expect(bytes).toBeLessThan(2_000_000);
});
