// The ways to drain as an operator meets them, behind the example's command guard.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rolloutsOf, statesOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { switchOf, writeDomains } from '../support/domains.js';
import { exampleSite, tray } from '../support/example-site.js';
import { firmware, PATIENT, power, reasonOf, stateOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { startStack } from '../support/stack.js';

const DOMAINS = ['wait', 'grace', 'evict', 'current', 'trays', 'dear', 'cheap'];
let site, receiver;
beforeAll(async () => {
  site = await startStack({
    async site({ dir }) {
      receiver = await startReceiver(dir);
      const notify = [receiver.entry('json', ['evicted'])];
      const example = exampleSite({ dir });
      // This guard can evict, and a user's line may end with its time limit.
      const guard = readFileSync(join(dir, 'guard'), 'utf8')
        .replace(
          '  default:',
          "  case 'evict':\n    for (const { id } of nodes) rmSync(busyOf(id), { force: true });\n    break;\n  default:",
        )
        .replace('busySince, operations }', "busySince, operations, freeAt: blocker?.split(' until ')[1] }");
      writeFileSync(join(dir, 'guard'), guard);
      mkdirSync(join(dir, '.mnme/busy'), { recursive: true });
      return { ...example, notify, inventory: writeDomains(dir, DOMAINS, 2), safeguard: { pollInterval: '200ms' } };
    },
  });
});
afterAll(() => site?.stop().then(receiver.close));

const busy = (id) => join(site.dir, '.mnme/busy', id);
const occupy = (id, hours?) =>
  writeFileSync(
    busy(id),
    `job ${id}${hours ? ` until ${new Date(Date.now() + hours * 3_600_000).toISOString()}` : ''}`,
  );
const wasMarked = (id) => existsSync(join(site.dir, '.mnme/marks', id));
const marksOn = (id) => readdirSync(join(site.dir, '.mnme/marks', id));
const cli = (...args) => mnme([...args, '--api', site.apiAddress]);

test('a plan prices both ways, and patient work waits without blocking anyone', async () => {
  occupy('wait-1', 72);
  const { stdout } = await cli('plan', 'wait-sw', '--nmx');
  expect(stdout).toMatch(/^--drain now +idles 288 GPU-hours and ends about .*\(this request\)/m);
  expect(stdout).toMatch(/^Warning: it will fail.*job wait-1.*--drain patient/m);
  expect(stdout).not.toContain('Nothing blocks');

  const id = (await cli('schedule', 'wait-sw', '--nmx', '--drain', 'patient', '--yes')).stdout.trim();
  const waiting = await site.until(
    id,
    /a drain now would idle 288 GPU-hours, behind command: job wait-1.*expects to go at/,
  );
  expect([stateOf(waiting), waiting.wait.kind, wasMarked('wait-1')]).toEqual(['Scheduled', 'price', false]);
  await site.until(await site.schedule(tray('wait-2')), 'Completed');
  rmSync(busy('wait-1'));
  await site.until(id, 'Completed');

  const { gpuHoursByUse } = JSON.parse((await cli('report', id, '--json')).stdout);
  expect(gpuHoursByUse).toMatchObject({ booked: 0, held: 0 });
  expect(gpuHoursByUse.updating).toBeGreaterThan(0);
});

test('patient work gives its nodes back when the grace ends, and tries again', async () => {
  occupy('grace-1', 1 / 3600);
  const id = await site.schedule(switchOf('grace'), [firmware()], { drain: { mode: 'patient', graceSeconds: 1 } });
  await site.until(id, /gave its nodes back, as their users stayed past/);
  expect([marksOn('grace-1'), marksOn('grace-2')]).toEqual([[], []]);
  rmSync(busy('grace-1'));
  await site.until(id, 'Completed');
});

test('the plan says who would be evicted, and the status, the audit and the report who was', async () => {
  occupy('evict-1');
  const request = ['evict-sw', '--nmx', '--grace', '1s', '--on-grace-expiry', 'evict'];
  expect((await cli('plan', ...request)).stdout).toMatch(/no forecast[^]*^Would evict.*job evict-1/m);
  const id = (await cli('schedule', ...request, '--yes')).stdout.trim();
  const status = await site.until(id, 'Completed');
  expect(reasonOf(status)).toContain('Evicted job evict-1');
  expect(status.audit).toMatchObject([
    { values: { grace: '1s', on_grace_expiry: 'evict' } },
    { action: 'evict', values: { users: 'job evict-1' } },
  ]);
  expect((await cli('report', id)).stdout).toContain('<code>users</code> job evict-1');
  await expect.poll(() => receiver.json).toMatchObject([{ type: 'evicted', id, users: ['job evict-1'] }]);
});

test('nodes that run the image already are neither waited for nor drained', async () => {
  await site.until(await site.schedule(tray('current-1')), 'Completed');
  rmSync(join(site.dir, '.mnme/marks/current-1'), { recursive: true });
  occupy('current-1', 72);
  await site.until(await site.schedule(tray('current-1'), [firmware()], PATIENT), 'Completed');
  const rollouts = rolloutsOf(site);
  expect(statesOf(await rollouts.until(await rollouts.start(tray('current-1'), PATIENT), 'Completed'))).toEqual([
    'skipped',
  ]);
  expect(wasMarked('current-1')).toBe(false);
});

test('by tray, each is updated as it falls idle', async () => {
  occupy('trays-1', 72);
  const id = (await cli('rollout', '--rack', 'trays', '--power', '--unit', 'tray', '--yes')).stdout.trim();
  const rollouts = rolloutsOf(site);
  const { units } = await rollouts.until(id, (status) => /1 of 2.*cheapest is trays-1/.test(reasonOf(status)));
  expect([units[1].label, units[1].state, wasMarked('trays-1')]).toEqual(['trays-2', 'Completed', false]);
  rmSync(busy('trays-1'));
  await rollouts.until(id, 'Completed');
});

test('a dear canary gives way to a unit that falls idle, and is no failure', async () => {
  occupy('dear-1', 60);
  occupy('cheap-1');
  occupy('cheap-2', 90);
  const rollouts = rolloutsOf(site);
  const drain = { finishBy: new Date(Date.now() + 3 * 3_600_000) };
  const id = await rollouts.start([switchOf('cheap'), switchOf('dear')], { drain });
  const first = (await rollouts.until(id, ({ units }) => units.some(({ state }) => state === 'In Progress'))).units;
  const [taken, other] = first[0].operationId ? ['cheap', 'dear'] : ['dear', 'cheap'];
  const free = (name) => [1, 2].forEach((at) => rmSync(busy(`${name}-${at}`), { force: true }));
  free(other);
  await rollouts.until(id, ({ units }) => units.some(({ label, state }) => label === other && state === 'Completed'));
  free(taken);
  const { units } = await rollouts.until(id, 'Completed');
  const [earlier] = units.find(({ label }) => label === taken).earlierOperationIds;
  expect(reasonOf(await site.status(earlier.value))).toContain('a cheaper unit of its rollout could go');
  expect(marksOn(`${taken}-1`)).toEqual([]);
});

test('a request that cannot mean what it says is refused', async () => {
  const refusal = (drain, rest = {}) => expect(site.schedule(tray('wait-1'), [power], { drain, ...rest })).rejects;
  await refusal({ mode: 'soon' }).toThrow('drain: must be now or patient');
  await refusal({ mode: 'now', finishBy: new Date(Date.now() + 1e6) }).toThrow('finish_by: is for a patient drain');
  await refusal({ finishBy: new Date(1e6) }).toThrow('finish_by: it has already passed');
  await refusal({ graceSeconds: -1 }).toThrow('grace_seconds: must be from 0 to 30 days');
  await refusal({ mode: 'patient' }, { dangerSkipSafeguarding: true }).toThrow('drain: cannot be patient');
  await expect(rolloutsOf(site).start({ id: 'wait' }, { unit: 'tray' })).rejects.toThrow('has work for wait-sw');
});
