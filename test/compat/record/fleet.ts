// Records histories of what a busy fleet adds: bookings, shared drains, checks, takes, soaks, notices and the baseline.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { listAll } from '../../../src/app/runs.js';
import { HOUR } from '../../../src/core/time.js';
import { manifestFor } from '../../../src/sim/site.js';
import { startScheduler } from '../../chaos/scheduler.js';
import { rolloutsOf } from '../../rollout/support.js';
import { startCheck } from '../../support/check.js';
import { firmware, nvos, PATIENT } from '../../support/operator.js';
import { startReceiver } from '../../support/receiver.js';
import { startStack } from '../../support/stack.js';
import { keepHistory } from './keep.js';

const faults = new Set();
const check = await startCheck(({ id }) => faults.delete(id) && 'it is too slow');
const scheduler = await startScheduler(() => undefined);
const site = await startStack({
  sim: { racks: 6, tenancy: 0, shape: { trays: 2, switches: 1, shelves: 1 } },
  async site({ dir }) {
    writeFileSync(join(dir, 'wanted.json'), manifestFor('2.0.0'));
    return {
      guards: [{ kind: 'nico' }, scheduler.guard],
      safeguard: { pollInterval: '300ms' },
      checks: [check.config],
      notify: [(await startReceiver(dir)).entry('json', ['ready'])],
      manifests: { firmware: 'wanted.json' },
      baseline: { every: '1d' },
    };
  },
});
const { sim, temporal, schedule, until } = site;
const handleOf = (id, type = 'maintenance') => temporal.workflow.getHandle(`${type}-${id}`);
const keepEnded = async (name, handle) => (await handle.result(), keepHistory(name, handle));

let rack = site.nextRack();
scheduler.startJob(rack.trays[0].id, { limitMs: HOUR / 2, ends: 'when wanted' });
const patient = await schedule(rack.switches[0], [firmware()], PATIENT);
await until(patient, /booked from/);
await keepHistory('maintenance-booked', handleOf(patient));
await keepEnded('maintenance-patient', handleOf(patient));

rack = site.nextRack();
sim.tenantStays(rack.trays[0].id);
const host = await schedule(rack.switches[0], [nvos()]);
await until(host, /tenant/);
const rider = await schedule(rack.trays[1]);
await until(rider, /waiting for operation/);
faults.add(rack.trays[0].id);
sim.tenantLeaves(rack.trays[0].id);
await until(host, 'Held');
await site.retry(host);
await keepEnded('maintenance-checked-again', handleOf(host));
await keepEnded('maintenance-rider', handleOf(rider));

const take = await site.take(site.nextRack().switches[0], 1);
await until(take, 'Held');
await site.api.extendTake({ maintenanceId: { value: take }, seconds: 3600 });
await keepHistory('maintenance-taken', handleOf(take));
await site.api.giveBackNodes({ maintenanceId: { value: take } });
await keepEnded('maintenance-given-back', handleOf(take));

const soaking = await rolloutsOf(site).start([site.nextRack(), site.nextRack()], { ...PATIENT, soakSeconds: 1 });
await keepEnded('rollout-patient-soak', handleOf(soaking, 'rollout'));

for (const type of ['notifier', 'delivery', 'survey', 'baseline', 'site']) {
  let found = [];
  while (found.length === 0) found = await sleep(200).then(() => listAll(temporal, `WorkflowType = '${type}'`));
  await keepHistory(type, temporal.workflow.getHandle(found[0].workflowId, found[0].runId));
}
await keepHistory('admission-sharing', temporal.workflow.getHandle('admission'));
await site.stop();
process.exit(0);
