// Temporal takes only so many signals for one run. Here that is 60, and not 10,000.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { findTemporalCli } from '../../src/server/dev/temporal-cli.js';
import { checkRecord } from '../../src/sim/checker.js';
import { rolloutsOf } from '../rollout/support.js';
import { startLedger } from '../support/ledger.js';
import { stateOf } from '../support/operator.js';
import { SMALL_RACK, startStack } from '../support/stack.js';

const LIMIT = 60;
const dir = mkdtempSync(join(tmpdir(), 'mnme-signals-'));
const retries = {};
let site;
beforeAll(async () => {
  const setting = `--dynamic-config-value history.maximumSignalsPerExecution=${LIMIT}`;
  writeFileSync(join(dir, 'temporal'), `#!/bin/sh\nexec "$REAL_TEMPORAL" "$@" ${setting}\n`, { mode: 0o755 });
  vi.stubEnv('REAL_TEMPORAL', await findTemporalCli());
  vi.stubEnv('MNME_TEMPORAL_CLI', join(dir, 'temporal'));
  // The limit is the ledger's too, so it must roll over sooner.
  const before = startLedger({ rolloverEvents: 150 });
  site = await startStack({ sim: { racks: 9, shape: SMALL_RACK }, before }).finally(() => vi.unstubAllEnvs());
});
afterAll(async () => {
  await site.stop();
  rmSync(dir, { recursive: true });
  expect(checkRecord(site.sim.record, { retries })).toEqual([]);
});

async function holdOne() {
  const tray = site.nextRack().trays[1];
  site.sim.failOnce(tray.id, 'firmware');
  const id = await site.schedule(tray);
  await site.until(id, 'Held');
  retries[id] = 1;
  return { id, tray };
}

/** As a script does that never reads the answer. */
async function repeat(order, refusal) {
  for (let sent = 0; sent <= LIMIT; sent++) await (refusal ? expect(order()).rejects.toThrow(refusal) : order());
}

async function useUpSignals(id) {
  const workflow = site.temporal.workflow.getHandle(`maintenance-${id}`);
  for (let sent = 0; sent < LIMIT; sent++) await workflow.signal('noise').catch(() => undefined);
  await expect(workflow.signal('noise')).rejects.toThrow();
}

const endOf = async (id) => (await site.temporal.workflow.getHandle(`maintenance-${id}`).describe()).status.name;
const auditOf = async (id) =>
  (await site.api.listAuditEntries({ since: new Date(0) })).entries.filter(({ subjectId }) => subjectId === id);

test('an order that is refused again and again is audited, and leaves the operation its signals', async () => {
  const { id, tray } = await holdOne();
  await repeat(() => site.abort(id), 'an abort frees no failed node');
  await site.retry(id);
  await site.until(id, 'Completed');
  expect(site.sim.firmwareOf(tray.id)).toBe('2.0.0');
  await expect.poll(() => endOf(id)).toBe('COMPLETED');
  await expect
    .poll(async () => (await auditOf(id)).map(({ action, dropped }) => `${action} ${Boolean(dropped)}`))
    .toEqual(['schedule false', ...Array(20).fill('abort true'), 'retry false']);
});

test('a retry that is repeated through a pause is obeyed at once after it', async () => {
  const { id } = await holdOne();
  await site.api.pauseSite({ reason: 'a test' });
  await repeat(() => site.retry(id), 'the site is paused').finally(() => site.api.resumeSite({}));
  await site.retry(id);
  await expect.poll(() => endOf(id)).toBe('COMPLETED');
});

test('a retry that is repeated through a freeze is obeyed at once after it', async () => {
  const { id } = await holdOne();
  const open = readFileSync(site.siteFile, 'utf8');
  writeFileSync(
    site.siteFile,
    `${open}freezes: [{ from: 2020-01-01T00:00Z, to: 2100-01-01T00:00Z, reason: a launch }]\n`,
  );
  await repeat(() => site.retry(id), 'a launch').finally(() => writeFileSync(site.siteFile, open));
  await site.retry(id);
  await expect.poll(() => endOf(id)).toBe('COMPLETED');
});

test('an abort that is repeated during a flash is answered each time, and the flash ends', async () => {
  const tray = site.nextRack().trays[1];
  const endFlash = site.sim.holdJob(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /waiting for RMS/);
  await repeat(() => site.abort(id), undefined);
  endFlash();
  await expect.poll(() => site.sim.marksOn(tray.id)).toEqual([]);
});

test('a rollout that is told to resume again and again can still be paused', async () => {
  const [rollouts, rack] = [rolloutsOf(site), site.nextRack()];
  const endFlash = site.sim.holdJob(rack.trays[0].id);
  const id = await rollouts.start([rack], { canary: 0 });
  await expect.poll(() => site.sim.mutations(rack.trays[0].id)).toHaveLength(1);
  await repeat(() => rollouts.resume(id), 'it is not paused');
  await rollouts.pause(id);
  endFlash();
  await rollouts.until(id, 'Completed');
});

test.for([
  ['retry', 'Completed', '2.0.0'],
  ['forceRelease', 'Failed', '1.0.0'],
])('%s frees the nodes of a held operation that has no signals left', async ([order, state, version]) => {
  const { id, tray } = await holdOne();
  await useUpSignals(id);
  await expect(site.abort(id)).rejects.toThrow('an abort frees no failed node');
  expect(await endOf(id)).toBe('RUNNING');

  await site[order](id);
  await site.until(id, state);
  expect([site.sim.firmwareOf(tray.id), site.sim.marksOn(tray.id)]).toEqual([version, []]);
  await expect
    .poll(async () => (await auditOf(id)).at(-1))
    .toMatchObject({
      action: expect.stringMatching(/retry|force-release/),
      verified: true,
      reason: 'a test',
      dropped: '',
    });
});

test('a take that has no signals left can be given back', async () => {
  const tray = site.nextRack().trays[1];
  const id = await site.take(tray, 7200);
  await site.until(id, /safe to touch/);
  await useUpSignals(id);
  await site.api.giveBackNodes({ maintenanceId: { value: id } });
  await site.until(id, 'Completed');
  expect(site.sim.marksOn(tray.id)).toEqual([]);
});

test('work in progress that has no signals left is not terminated, and the refusal says how to abort it', async () => {
  const tray = site.nextRack().trays[1];
  site.sim.tenantStays(tray.id);
  const id = await site.schedule(tray);
  await site.until(id, /tenant/);
  await useUpSignals(id);
  await expect(site.abort(id)).rejects.toThrow(`temporal workflow cancel --workflow-id maintenance-${id}`);
  expect(stateOf(await site.status(id))).toBe('In Progress');
  await site.temporal.workflow.getHandle(`maintenance-${id}`).cancel();
  await site.until(id, 'Cancelled');
  expect(site.sim.marksOn(tray.id)).toEqual([]);
});
