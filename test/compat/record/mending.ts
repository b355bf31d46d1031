// Records histories of steering, a booking for a start time, remedies and a retirement, and the record that has them.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { listAll } from '../../../src/app/runs.js';
import { startScheduler } from '../../chaos/scheduler.js';
import { startCheck } from '../../support/check.js';
import { firmware } from '../../support/operator.js';
import { startStack } from '../../support/stack.js';
import { keep, keepHistory, version } from './keep.js';

const [check, scheduler] = await Promise.all([startCheck(() => undefined), startScheduler(() => undefined)]);
const site = await startStack({
  sim: { tenancy: 0 },
  site: {
    guards: [{ kind: 'nico' }, scheduler.guard],
    safeguard: { pollInterval: '300ms', returnTimeout: '2s' },
    checks: [check.config],
    remediation: {
      rules: [{ name: 'bus', when: { alert: 'Xid79' }, try: [{ run: ['true'] }, 'restart'] }],
      settle: '1s',
    },
  },
});
const { sim, api, temporal, until } = site;
const keepEnded = async (name, { value }) => {
  const handle = temporal.workflow.getHandle(`maintenance-${value}`);
  await handle.result().catch(() => undefined);
  await keepHistory(`maintenance-${name}`, handle);
};

const [faulty, away, later] = [1, 2, 3].map(() => site.nextRack().trays[0]);
await until(await site.schedule(later, [firmware()], { startTime: new Date(Date.now() + 4000) }), 'Completed');

sim.raiseAlert(faulty.id, { id: 'Xid79', curedByRestarts: 1 });
let remedies = [];
while (remedies[0]?.outcome !== 'mended') ({ remedies } = await sleep(200).then(() => api.getRemediation()));
for (const { outcome, maintenanceId } of remedies) await keepEnded(outcome, maintenanceId);

const [retirement] = (await api.retireNodes({ machineIds: [away.id], reason: 'recorded' })).maintenanceIds;
await until(retirement.value, /away for repair/);
await sleep(500);
await keepEnded('reinstated', (await api.reinstateNodes({ machineIds: [away.id] })).maintenanceIds[0]);
await keepEnded('retired', retirement);

for (const type of ['steering', 'startBooking', 'remediation']) {
  const [{ workflowId, runId }] = await listAll(temporal, `WorkflowType = '${type}'`);
  await keepHistory(type, temporal.workflow.getHandle(workflowId, runId));
}
await keepHistory('admission-retiring', temporal.workflow.getHandle('admission'));
await sleep(3000);
keep(`record-${version}.tar.gz`, execFileSync('tar', ['-czf', '-', '-C', join(site.dir, 'record'), '.']));
await site.stop();
process.exit(0);
