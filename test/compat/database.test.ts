import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { idFromToken } from '../../src/app/start-operation.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

const FIXTURES = 'test/compat/fixtures';

test.for(readdirSync(FIXTURES).filter((name) => name.startsWith('database-')))(
  '%s opens whole, and its open operations carry on',
  async (name) => {
    const site = await startStack({ database: `${FIXTURES}/${name}` });
    onTestFinished(site.stop);
    const { trays, switches } = site.nextRack();
    const [held, queued] = ['held', 'queued'].map((token) => idFromToken('token', token));

    // It starts paused, since its work is open and no worker has run for more than a day.
    await site.api.resumeSite();
    await site.until(held, 'Held');
    await site.until(queued, /which is held/);
    // The manifest that was stored gives its locations no type, which only a lenient RMS would flash.
    site.sim.acceptUntypedLocations();
    const { events } = await site.temporal.workflow.getHandle(`maintenance-${queued}`).fetchHistory();
    const { work } = JSON.parse(events[0].workflowExecutionStartedEventAttributes.input.payloads[0].data.toString());
    const flash = firmware('', { firmwareVersion: work.firmware.manifest });
    expect(await site.schedule(switches[0], [flash], { idempotencyToken: 'queued' })).toBe(queued);
    expect((await site.api.listAuditEntries()).entries).toContainEqual(expect.objectContaining({ reason: 'recorded' }));
    expect(site.sim.mutations()).toEqual([]);

    await site.retry(held);
    await site.until(queued, 'Completed');
    expect(site.sim.mutations().map(({ node }) => node)).toEqual([trays[1].id, switches[0].id]);
  },
);
