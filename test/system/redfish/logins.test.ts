// A baseline whose password some devices refuse: a server through its own BMC, and a tray through RMS.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startService } from '../../../src/server/service.js';
import { manifestFor } from '../../../src/sim/site.js';
import { historiesOf, packageIn, redfishSite, SECRET } from '../../redfish/support.js';
import { eventually } from '../../support/eventually.js';
import { scopeOf } from '../../support/operator.js';
import { startReceiver } from '../../support/receiver.js';
import { startStack } from '../../support/stack.js';

let site, receiver, worker, tray, server;

async function restartWorker() {
  await worker?.stop();
  worker = await startService({
    site: site.siteFile,
    temporal: site.server.address,
    namespace: 'default',
    worker: true,
  });
}

beforeAll(async () => {
  site = await startStack({
    worker: false,
    sim: { racks: 2, shape: { trays: 2, switches: 0, shelves: 0 } },
    async site(parts) {
      receiver = await startReceiver(parts.dir);
      const settings = await redfishSite(parts, new Map(), ({ rack }) => rack === 'r2' && 'supermicro');
      const packages = [packageIn(join(parts.dir, 'images'), { BMC: '1.0.0' }, 'bmc-reset')];
      const manifest = { ...JSON.parse(manifestFor('1.0.0')), name: 'both', packages };
      writeFileSync(join(parts.dir, 'wanted.json'), JSON.stringify(manifest));
      [[tray], [server]] = parts.sim.racks.map(({ trays }) => trays);
      for (const { id } of [tray, server]) parts.sim.changePassword(id, 'a newer password');
      const notify = [receiver.entry('json', ['drift'])];
      return { ...settings, notify, manifests: { firmware: 'wanted.json' }, baseline: { every: '30d' } };
    },
  });
  await restartWorker();
});
afterAll(async () => {
  const histories = await historiesOf(site.temporal);
  await worker.stop();
  await site.stop();
  receiver.close();
  expect(histories).not.toMatch(SECRET);
});

let surveys = 0;
async function survey() {
  const handle = await site.temporal.workflow.start('survey', {
    workflowId: `survey-${++surveys}`,
    taskQueue: await queue(),
  });
  return (await handle.result()).nodes;
}
const queue = async () => (await site.temporal.schedule.getHandle('baseline').describe()).action.taskQueue;
const refusals = () => [tray, server].map(({ id }) => site.sim.refusedLogins(id));

test('a refused login is not tried at the next surveys, also by a new worker, and a person is told once', async () => {
  await eventually(async () => expect((await site.api.getBaseline()).lastSurvey).toBeDefined());
  expect(await survey()).toMatchObject({ current: 2, unknown: 2 });
  await restartWorker();
  expect(await survey()).toMatchObject({ current: 2, unknown: 2 });
  expect(refusals()).toEqual([1, 1]);

  await eventually(() => expect(receiver.json).not.toEqual([]));
  expect(receiver.json).toHaveLength(1);
  expect(JSON.stringify(receiver.json[0])).toMatch(new RegExp(`2 devices refuse the login.*${tray.id}.*${server.id}`));
  expect((await site.api.getBaseline()).lastSurvey.problem).toContain('2 devices refuse the login');
});

test('a corrected password is tried at the next survey', async () => {
  site.sim.changePassword(site.sim.rack('r2').trays[1].id, 'a newer password');
  writeFileSync(join(site.dir, 'bmc-password'), 'a newer password');
  expect([await survey(), refusals()]).toMatchObject([{ current: 3, unknown: 1 }, [1, 1]]);
});

test('a device that was itself corrected is surveyed again once drift has read it', async () => {
  site.sim.changePassword(tray.id, 'device-password-for-tests');
  expect(await survey()).toMatchObject({ current: 3, unknown: 1 });
  for await (const message of site.api.findDrift({ scope: scopeOf(tray) })) void message;
  expect(await survey()).toMatchObject({ current: 4, unknown: 0 });
  expect([(await site.api.getBaseline()).lastSurvey.problem, receiver.json.length]).toEqual(['', 1]);
});
