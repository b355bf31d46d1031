// Records histories of operations, recoveries and the ledger in every phase, and the state that the ledger carries.
import { setTimeout as sleep } from 'node:timers/promises';
import { inputOf } from '../../../src/app/runs.js';
import { startLedger } from '../../support/ledger.js';
import { firmware, nmx, nvos, power } from '../../support/operator.js';
import { startStack } from '../../support/stack.js';
import { keep, keepHistory, version } from './keep.js';

const site = await startStack({
  sim: { racks: 16, shape: { trays: 2, switches: 1, shelves: 1 } },
  site: {
    guards: [{ kind: 'nico', evictionWipesHosts: true }],
    safeguard: { grace: '5s', onGraceExpiry: 'evict', returnTimeout: '3s', pollInterval: '1s' },
    rms: { unknownTimeout: '2s' },
    budget: { maxUnavailable: '90%' },
    admission: { livenessInterval: '2s' },
  },
  before: startLedger({ rolloverEvents: 150 }),
});
const { sim, temporal, schedule, until } = site;

async function keepAt(name, id, wanted) {
  await until(id, wanted);
  const workflowId = `${name.split('-')[0]}-${id}`;
  if (['Completed', 'Failed', 'Cancelled'].includes(wanted))
    await temporal.workflow
      .getHandle(workflowId)
      .result()
      .catch(() => undefined);
  await keepHistory(name, temporal.workflow.getHandle(workflowId));
}

const flashing = /waiting for RMS to finish/;
let rack = site.nextRack();
sim.tenantStays(rack.trays[0].id);
let letGo = sim.holdJob(rack.switches[0].id);
const whole = await schedule(rack, [firmware(), nvos(), power, nmx]);
await keepAt('maintenance-draining', whole, /tenant/);
await keepAt('maintenance-applying', whole, flashing);
const queued = await schedule(rack.trays[0]);
await keepAt('maintenance-queued', queued, /waiting for operation/);
await site.cancel(queued);
await keepAt('maintenance-cancelled', queued, 'Cancelled');
letGo();
await keepAt('maintenance-completed', whole, 'Completed');

rack = site.nextRack();
sim.raiseAlert(rack.trays[0].id, { id: 'BmcSensor' });
sim.tenantStays(rack.trays[0].id);
const delayed = await schedule(rack.trays[0]);
await keepAt('maintenance-unhealthy', delayed, /waiting for the health/);
sim.clearAlert(rack.trays[0].id);
await until(delayed, /tenant/);
await site.api.pauseSite({ reason: 'recording' });
sim.tenantLeaves(rack.trays[0].id);
await keepAt('maintenance-requeued', delayed, /mnme resume/);
const mend = sim.refuseMarkRemoval(rack.trays[0].id);
await site.api.resumeSite({});
await keepAt('maintenance-returning', delayed, /waiting for the release/);
await until(delayed, 'Held');
mend();
await keepAt('maintenance-unstuck', delayed, 'Completed');

rack = site.nextRack();
sim.failNextCalls('ApplyFirmwareObject');
sim.failOnce(rack.switches[0].id, 'firmware');
const broken = await schedule(rack.switches[0]);
await keepAt('maintenance-held', broken, 'Held');
await site.retry(broken);
await until(broken, /firmware failed/);
const repair = await schedule(rack.switches[0], [firmware()], { repairs: [{ value: broken }] });
await keepAt('maintenance-repair', repair, 'Completed');
await keepAt('maintenance-retried-and-repaired', broken, 'Failed');

rack = site.nextRack();
letGo = sim.holdJob(rack.trays[1].id);
const aborted = await schedule(rack.trays[1], [firmware(), power]);
await until(aborted, flashing);
await temporal.workflow.getHandle(`maintenance-${aborted}`).signal('cancel');
letGo();
await keepAt('maintenance-aborted', aborted, 'Cancelled');

rack = site.nextRack();
sim.holdJob(rack.trays[1].id);
const killed = await schedule(rack.trays[1]);
await until(killed, flashing);
await temporal.workflow.getHandle(`maintenance-${killed}`).terminate();
await keepAt('recovery-held', killed, 'Held');

// One claim of each standing, for the ledger to carry.
sim.holdJob(rack.trays[0].id);
await until(await schedule(rack.trays[0]), flashing);
await until(await schedule(rack.switches[0], [firmware()], { expireTime: new Date('2100-01-01') }), /which is held/);
const { runId, raw } = await temporal.workflow.getHandle('admission').describe();
while ((await temporal.workflow.getHandle('admission').describe()).runId === runId) await sleep(500);
const { stored } = await inputOf(temporal, 'admission');
keep(`ledger-${version}.json`, `${JSON.stringify(stored, null, 2)}\n`);
const runs = { first: raw.workflowExecutionInfo.firstRunId, continued: runId, open: undefined };
for (const [name, run] of Object.entries(runs))
  await keepHistory(`admission-${name}`, temporal.workflow.getHandle('admission', run));

await site.forceRelease(killed, { evenIfRunning: true });
await keepAt('recovery-released', killed, 'Failed');
await site.stop();
