// Breaks each step of a whole operation in turn, in three ways, and looks for leftovers in the site's record.
import { Context } from '@temporalio/activity';
import pMap from 'p-map';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { idFromToken } from '../../src/app/start-operation.js';
import { checkRecord } from '../../src/sim/checker.js';
import { firmware, nmx, nvos, power, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startWorkerFor } from '../support/worker.js';

const FAULTS = {
  'fails before it acts': () => Promise.reject(new Error('injected')),
  'acts, and its result is lost': (run) => run().then(() => Promise.reject(new Error('injected'))),
  // Temporal never repeats the one step that changes hardware: the fault above is what would make it.
  'runs twice': (run, step) => (step.startsWith('submitChange') ? run() : run().then(run)),
};

let site, worker;
/** By workflow id: the steps that it has taken, and the one to break. */
const runs = new Map();

function around(name, run, [input]) {
  const plan = runs.get(Context.current().info.workflowExecution.workflowId);
  if (!plan) return run();
  const step = [name, input?.change ?? input?.at].filter(Boolean).join(' ');
  plan.steps.add(step);
  // Three times exhausts the retries of a guard or a release. The change is tried once, so once is all that it takes.
  if (step !== plan.broken || ++plan.struck > (name === 'submitChange' ? 1 : plan.times)) return run();
  return plan.fault(run, step);
}

async function runOperation(plan) {
  const { trays, switches } = site.nextRack();
  const token = trays[0].id;
  const id = idFromToken('token', token);
  runs.set(`maintenance-${id}`, Object.assign(plan, { steps: new Set(), struck: 0 }));
  await site.schedule([trays[0], switches[0]], [firmware(), nvos(), power, nmx], { idempotencyToken: token });
  const status = await site.until(id, (now) => ['Held', 'Completed'].includes(stateOf(now)), 150_000);
  if (stateOf(status) === 'Held') {
    plan.wasHeld = true;
    await site.retry(id);
    await site.until(id, 'Completed');
  }
  return [trays[0], switches[0]].map((node) =>
    site.sim
      .mutations(node.id)
      .map(({ kind }) => kind)
      .join(' '),
  );
}

const ONCE_EACH = ['firmware power-off power-on', 'firmware nvos fabric'];
let steps;
beforeAll(async () => {
  site = await startStack({
    sim: { racks: 70, shape: { trays: 1, switches: 1, shelves: 0 } },
    site: { rms: { unknownTimeout: '500ms' } },
    worker: false,
  });
  worker = await startWorkerFor(site, around);
  const clean = {};
  expect(await runOperation(clean)).toEqual(ONCE_EACH);
  steps = [...clean.steps];
  expect(steps.length).toBeGreaterThanOrEqual(22);
});
afterAll(() => worker.stop().then(site.stop));

test.for(Object.keys(FAULTS))(
  'whichever step %s, each change is made once and no mark is left',
  { timeout: 180_000 },
  async (fault) => {
    const plans = steps.map((broken) => ({ broken, fault: FAULTS[fault], times: /Nodes$/.test(broken) ? 3 : 2 }));
    const changes = await pMap(plans, runOperation);

    expect(plans.filter(({ struck }) => struck === 0)).toEqual([]);
    for (const [at, { broken }] of plans.entries()) {
      // A fabric job whose fate is unknown is sent again, as it only states what is wanted.
      const isFabricRepeated = broken === 'submitChange nmx' && fault === 'acts, and its result is lost';
      expect([broken, ...changes[at]]).toEqual([
        broken,
        ONCE_EACH[0],
        ONCE_EACH[1] + (isFabricRepeated ? ' fabric' : ''),
      ]);
    }
    // Only a change that may or may not have been sent needs a person.
    const unknowable = ['firmware', 'nvos', 'power-off', 'power-on'].map((change) => `submitChange ${change}`);
    expect(plans.filter(({ wasHeld }) => wasHeld).map(({ broken }) => broken)).toEqual(
      fault === 'fails before it acts' ? unknowable : [],
    );
    expect(checkRecord(site.sim.record)).toEqual([]);
  },
);
