import { defaultPayloadConverter } from '@temporalio/common';
import pMap from 'p-map';
import { expect, onTestFinished, test } from 'vitest';
import { shortRunId } from '../../src/core/names.js';
import { packed } from '../core/ledger-model.js';
import { crowdOf, startLedger } from '../support/ledger.js';
import { startStack } from '../support/stack.js';

const CROWD = 700;

/** What the ledger's runs have sent, as their histories record it, oldest run first. */
async function noticesByRun(temporal, runId = undefined) {
  const { events } = await temporal.workflow.getHandle('admission', runId).fetchHistory();
  const before = events[0].workflowExecutionStartedEventAttributes.continuedExecutionRunId;
  const payloads = events.flatMap(
    (event) => event.signalExternalWorkflowExecutionInitiatedEventAttributes?.input.payloads ?? [],
  );
  return [
    ...(before ? await noticesByRun(temporal, before) : []),
    payloads.map((one) => defaultPayloadConverter.fromPayload(one)),
  ];
}

test(
  'a ledger with a backlog of reasons still rolls over, and every operation hears once',
  { timeout: 240_000 },
  async () => {
    const site = await startStack({ before: startLedger({ rolloverEvents: 100 }) });
    onTestFinished(site.stop);
    const { temporal, api } = site;
    await api.pauseSite({ reason: 'so that all must wait' });
    // No worker runs these. They only give the notices somewhere to go.
    const ids = crowdOf(CROWD).map((at) => `op${at}`);
    const claimOf = async (id, since) => {
      const idle = await temporal.workflow.start('maintenance', { workflowId: `maintenance-${id}`, taskQueue: 'idle' });
      const run = shortRunId(idle.firstExecutionRunId);
      return { id, run, seq: 1, kind: 'want', terms: { since }, nodes: packed([`t${id}`]) };
    };
    const claims = await pMap(ids, claimOf, { concurrency: 20 });
    await temporal.workflow.getHandle('admission').signal('claim', ...claims);

    const told = async () => (await noticesByRun(temporal)).flat().map(({ to, answer }) => `${to} ${answer.wait?.for}`);
    await expect
      .poll(async () => (await told()).length, { timeout: 200_000, interval: 5000 })
      .toBeGreaterThanOrEqual(CROWD);
    expect((await told()).sort()).toEqual(ids.map((id) => `${id} resume`).sort());
    // A run that waited until the rest fitted in the next one's input would have sent 200.
    expect(Math.max(...(await noticesByRun(temporal)).map(({ length }) => length))).toBeLessThan(100);
  },
);
