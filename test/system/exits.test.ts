import { afterAll, beforeAll, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let patient, hasty;
beforeAll(async () => {
  patient = await startStack({ sim: { racks: 5 } });
  hasty = await startStack({ site: { safeguard: { grace: '1s' } } });
});
afterAll(() => Promise.all([patient.stop(), hasty.stop()]));

const BESIDE = { dangerSkipConflictExclusion: true, dangerSkipSafeguarding: true, reason: 'a neighbour' };
const inTheDrain = (act) => async (id) => (await patient.until(id, /tenant/), act(id));

/** Each ends an operation whose drain waits for the tenant of `tray`. */
const EXITS = {
  success: ['Completed', (_id, tray) => patient.sim.tenantLeaves(tray.id)],
  cancel: ['Cancelled', (id) => patient.cancel(id), { startTime: new Date('2100-01-01') }],
  abort: ['Cancelled', inTheDrain((id) => patient.abort(id))],
  'grace expiry': ['Failed', () => undefined],
  'force-release': ['Failed', inTheDrain((id) => patient.forceRelease(id))],
  terminate: ['Failed', inTheDrain((id) => patient.temporal.workflow.getHandle(`maintenance-${id}`).terminate())],
};

test.concurrent.for(Object.keys(EXITS))(
  "an end by %s leaves no mark of ours, and everyone else's",
  async (exit, { expect }) => {
    const [state, end, rest] = EXITS[exit];
    const site = exit === 'grace expiry' ? hasty : patient;
    const { trays, switches, nodes } = site.nextRack();
    site.sim.tenantStays(trays[0].id);
    site.sim.raiseAlert(trays[3].id, { id: 'Maintenance', classifications: ['Parked'] });
    const letGo = site.sim.holdJob(trays[1].id);
    const neighbour = await site.schedule(trays[1], [firmware()], BESIDE);
    await site.until(neighbour, /waiting for RMS to finish/);

    const id = await site.schedule(switches[0], [firmware()], {
      ...rest,
      dangerSkipConflictExclusion: true,
      ignoredHealthAlertClassifications: ['Parked'],
      reason: exit,
    });
    await end(id, trays[0]);
    await site.until(id, state);
    expect(nodes.flatMap((node) => site.sim.marksOn(node.id))).toEqual([neighbour]);

    letGo();
    await site.until(neighbour, 'Completed');
    const record = site.sim.record.filter(({ node }) => nodes.some((own) => own.id === node));
    expect(checkRecord(record, { skippedExclusion: [id, neighbour], skippedSafeguarding: [neighbour] })).toEqual([]);
  },
);
