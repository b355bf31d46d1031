import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rolloutsOf } from '../rollout/support.js';
import { firmware, nodeIn, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(
  async () =>
    void (site = await startStack({
      sim: { racks: 12 },
      site: ({ sim }) => ({ inventory: { nico: { address: sim.nicoAddress, insecure: true, hostnames: true } } }),
    })),
);
afterAll(() => site.stop());

const handle = (workflowId) => site.temporal.workflow.getHandle(workflowId);
const detailsOf = async (workflowId) => (await handle(workflowId).query('__temporal_workflow_metadata')).currentDetails;
const marked = (...nodes) => nodes.map(({ id }) => site.sim.marksOn(id).length > 0);

async function resetPointsOf(workflowId) {
  const { events } = await handle(workflowId).fetchHistory();
  return events.filter((event) => event.workflowTaskCompletedEventAttributes).map(({ eventId }) => eventId);
}

/** As the Web UI's Reset button does, which has the later signals sent again. */
const reset = (workflowId, workflowTaskFinishEventId) =>
  site.temporal.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
    workflowTaskFinishEventId,
    requestId: randomUUID(),
  });

test('at no reset point is a release that was refused in mid-flash obeyed', async () => {
  const trays = Array.from({ length: 6 }, site.nextRack).flatMap((rack) => rack.trays);
  /** Returns how many points there are. */
  async function resetAt(place) {
    const tray = trays[place];
    const letGo = site.sim.holdJob(tray.id);
    const id = await site.schedule(tray);
    const workflowId = `maintenance-${id}`;
    await site.until(id, /waiting for RMS to finish/);
    await handle(workflowId).signal('forceRelease');
    await expect(site.forceRelease(id)).rejects.toThrow(/may be at work/);
    const points = await resetPointsOf(workflowId);

    await reset(workflowId, points[place] ?? points.at(-1));
    const held = await site.until(id, 'Held');
    expect(nodeIn(held, tray).activities[0].outcome, `point ${place}`).toBe('OUTCOME_UNKNOWN');
    await expect(site.forceRelease(id)).rejects.toThrow(/even_if_running/);
    expect(site.sim.record.filter(({ type, node }) => type === 'mark-removed' && node === tray.id)).toEqual([]);
    const signals = (await detailsOf(workflowId)).split('Signals that apply now')[1];
    expect(signals.match(/^- `\w+`/gm)).toEqual(['- `forceRelease`']);
    expect(signals).toContain('"evenIfRunning": true');
    letGo();
    return points.length;
  }
  const points = await resetAt(0);
  expect(points).toBeGreaterThan(5);
  await Promise.all(Array.from({ length: points }, (_, place) => resetAt(place + 1)));
});

test.concurrent('a retry from before a reset is not run a second time', async () => {
  const [tray] = site.nextRack().trays;
  site.sim.failOnce(tray.id, 'firmware');
  const id = await site.schedule(tray, [firmware('2.0.0', { forceUpdate: true })]);
  await site.until(id, 'Held');
  const letGo = site.sim.holdJob(tray.id);
  await site.retry(id);
  await site.until(id, /waiting for RMS to finish/);
  const { events } = await handle(`maintenance-${id}`).fetchHistory();
  const order = events.find((event) => event.workflowExecutionSignaledEventAttributes?.signalName === 'order');
  const [, afterOrder] = (await resetPointsOf(`maintenance-${id}`)).filter((point) => point.gt(order.eventId));
  await reset(`maintenance-${id}`, afterOrder);
  await site.until(id, /held.*its run was reset/);
  letGo();
  await site.forceRelease(id, { evenIfRunning: true });
  await site.until(id, 'Failed');
  expect(site.sim.mutations(tray.id)).toHaveLength(2);
});

test.concurrent('a rollout that is reset obeys no earlier resume, and waits for a person', async ({ expect }) => {
  const trays = [site.nextRack(), site.nextRack(), site.nextRack()].map((rack) => rack.trays[0]);
  const letGo = site.sim.holdJob(trays[0].id);
  const rollouts = rolloutsOf(site);
  const id = await rollouts.start(trays);
  const workflowId = `rollout-${id}`;
  await expect.poll(() => site.sim.mutations(trays[0].id)).toHaveLength(1);
  await rollouts.pause(id);
  const [point] = (await resetPointsOf(workflowId)).slice(-1);
  await rollouts.resume(id);

  await reset(workflowId, point);
  letGo();
  const paused = await rollouts.until(id, (now) => /^its run was reset(?!.*Waiting)/.test(reasonOf(now)));
  expect(paused.status.state).toBe('Held');
  expect(site.sim.mutations(trays[1].id)).toEqual([]);
  await rollouts.resume(id);
  await expect.poll(() => trays.map((tray) => site.sim.firmwareOf(tray.id))).toEqual(['2.0.0', '2.0.0', '2.0.0']);
});

test.concurrent(
  "a forced release by signal frees the nodes that it lists, and none for a node's bare name",
  async ({ expect }) => {
    const { trays } = site.nextRack();
    for (const { id } of trays) site.sim.failOnce(id, 'firmware');
    const id = await site.schedule(trays);
    await site.until(id, 'Held');
    const workflowId = `maintenance-${id}`;
    for (const payload of [trays[1].hostname, `${trays[1].id} is fine`, { nodes: [] }, { nodes: [','] }])
      await handle(workflowId).signal('forceRelease', payload);
    await expect.poll(async () => (await detailsOf(workflowId)).match(/\*\*refused\*\*/g)).toHaveLength(4);
    expect(await detailsOf(workflowId)).toMatch(/forceRelease by someone.*"nodes"/);
    expect(await detailsOf(workflowId)).toMatch(new RegExp(`Terminated.*workflows/recovery-${id}`));
    expect(marked(...trays)).toEqual([true, true, true, true]);

    const list = trays[0].hostname.replace(/\d+$/, '[02-03]');
    await handle(workflowId).signal('forceRelease', { nodes: [list] });
    await expect.poll(() => marked(...trays)).toEqual([true, false, false, true]);
    expect(await detailsOf(workflowId)).toContain(`**Released by force**: \`${list}\``);

    await handle(workflowId).terminate();
    await expect
      .poll(() => detailsOf(`recovery-${id}`))
      .toMatch(new RegExp(`^\\*\\*Held[^]*workflows/${workflowId}[^]*requester`));
    await handle(`recovery-${id}`).signal('forceRelease', 'checked by hand');
    expect(reasonOf(await site.until(id, 'Failed'))).toContain(`${list.replace('02-03', '01-04')} released by force`);
  },
);
