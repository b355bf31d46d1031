import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { eventually } from '../support/eventually.js';
import { startStack } from '../support/stack.js';

test('a rebuilt ledger is not resumed while an operation that may hold nodes does not answer', async () => {
  const site = await startStack();
  onTestFinished(site.stop);
  // So that the first ledger is past its own rebuild.
  await site.until(await site.schedule(site.nextRack().trays[1]), 'Completed');
  // With no input, every task of this workflow fails, and so does every query.
  const id = randomUUID();
  const mute = await site.temporal.workflow.start('maintenance', {
    workflowId: `maintenance-${id}`,
    taskQueue: 'mnme',
  });
  await eventually(async () =>
    expect((await site.temporal.workflow.count(`WorkflowId = '${mute.workflowId}'`)).count).toBe(1),
  );
  await site.temporal.workflow.getHandle('admission').terminate();
  await eventually(async () => expect((await site.api.getSiteStatus()).pause.reason).toContain(id));

  await site.api.pauseSite({ reason: 'a test' });
  await expect(site.api.resumeSite({})).rejects.toThrow(
    new RegExp(`FAILED_PRECONDITION.*have not said what they hold: ${id}`),
  );
  await mute.terminate();
  await eventually(async () => expect((await site.api.resumeSite({})).pause).toBeUndefined());
  expect(await site.api.getSiteStatus()).toMatchObject({ waitingOperations: 0, heldOperations: 0 });
  expect(checkRecord(site.sim.record)).toEqual([]);
});
