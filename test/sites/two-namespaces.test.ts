// One site served by several mnmes that know nothing of each other. Each tray is in one scheduler only.
import { randomUUID } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test, vi } from 'vitest';
import { Closers } from '../../src/server/closers.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { mnme } from '../support/cli.js';
import { writeDomains } from '../support/domains.js';
import { eventually } from '../support/eventually.js';
import { tray } from '../support/example-site.js';
import { serveAgain } from '../support/namespace.js';
import { firmware, power, reasonOf, scopeOf, stateOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startKubernetes } from './kubernetes.js';
import { startSlurm } from './slurm.js';

const TRAYS = 8;
const namesIn = (scheduler) => Array.from({ length: TRAYS }, (_, at) => `${scheduler}-${at + 1}`);
const SKIP = { dangerSkipSafeguarding: true };
const closers = new Closers();
let cluster, slurm, site, staging, namesake;

beforeAll(async () => {
  closers.add((cluster = await startKubernetes()).stop);
  closers.add((slurm = await startSlurm(namesIn('slurm'))).stop);
  await Promise.all(namesIn('kubernetes').map((name) => cluster.addNode(name)));
  site = await startStack({
    site: ({ dir }) => ({
      inventory: writeDomains(dir, ['slurm', 'kubernetes'], TRAYS),
      guards: [{ kind: 'kubernetes', kubeconfig: cluster.kubeconfig }, slurm.guard],
      safeguard: { pollInterval: '2s' },
    }),
  });
  closers.add(site.stop);
  closers.add((staging = await serveAgain(site, { namespace: 'staging' })).stop);
  mkdirSync(join(site.dir, 'second'));
  const second = await startEmbeddedTemporal({ dataDir: join(site.dir, 'second') });
  closers.add(() => (second.process.kill('SIGKILL'), second.stop()));
  closers.add((namesake = await serveAgain(site, { temporal: second.address })).stop);
}, 300_000);
afterAll(() => closers.close());
vi.setConfig({ testTimeout: 400_000, maxConcurrency: 4 });

const until = (who, id, wanted) => who.until(id, wanted, 200_000);

const SCHEDULERS = {
  slurm: {
    closeByHand: (name) => slurm.run('scontrol', 'update', `nodename=${name}`, 'state=drain', 'reason=fan'),
    mark: (name, owner) =>
      slurm.run('scontrol', 'update', `nodename=${name}`, 'state=drain', `reason=mnme v1: ${owner}`),
    recordOf: (name) => slurm.run('scontrol', 'show', 'node', name),
  },
  kubernetes: {
    closeByHand: (name) => cluster.kubectl('cordon', name),
    mark: (name, owner) =>
      cluster.kubectl('annotate', 'node', name, `mnme/guard={"version":1,"operations":["${owner}"],"cordoned":false}`),
    recordOf: async (name) => JSON.stringify((await cluster.get('node', name)).metadata.annotations ?? {}),
  },
};

describe.concurrent.each(Object.entries(SCHEDULERS))('in %s', (scheduler, { closeByHand, mark, recordOf }) => {
  const unused = namesIn(scheduler);

  test.for([
    ['another namespace', {}],
    ['a namespace of the same name on another server, with the same token', { isNamesake: true }],
    ['one whose request has every bypass', { second: { ...SKIP, dangerSkipConflictExclusion: true, reason: 'haste' } }],
    ['another namespace, when the flash skips safeguarding', { first: SKIP }],
    ['another namespace, when a person had closed the node', { byHand: true }],
  ])('the power is not cut in a flash by %s', async ([, { isNamesake, first, second, byHand }], { expect }) => {
    const name = unused.shift();
    const other = isNamesake ? namesake : staging;
    const token = isNamesake ? { idempotencyToken: name } : {};
    if (byHand) await closeByHand(name);
    const letGo = site.sim.holdJob(name);
    const flash = await site.schedule(tray(name), [firmware()], { ...first, ...token });
    await until(site, flash, () => site.sim.mutations(name).length > 0);

    const restart = await other.schedule(tray(name), [power], { ...second, ...token });
    const waiting = await until(
      other,
      restart,
      (now) => /namespace/.test(reasonOf(now)) || site.sim.mutations(name)[1],
    );
    expect(site.sim.mutations(name)).toHaveLength(1);
    expect(reasonOf(waiting)).toMatch(new RegExp(`${flash} of another namespace, default\\.\\w+, has marked ${name}`));
    expect(stateOf(waiting)).toBe('Scheduled');

    await other.cancel(restart);
    letGo();
    await until(site, flash, 'Completed');
    expect(await recordOf(name)).not.toContain('mnme');
  });

  test('of two that ask at the same moment, one flashes and the other follows it', async ({ expect }) => {
    const name = unused.shift();
    const letGo = site.sim.holdJob(name);
    const both = [site, staging];
    const startTime = new Date(Date.now() + 8000);
    const ids = await Promise.all(
      both.map((who) => who.schedule(tray(name), [firmware('2.0.0', { forceUpdate: true })], { startTime })),
    );
    const statuses = () => Promise.all(both.map((who, at) => who.status(ids[at])));
    await vi.waitFor(
      async () => {
        expect(site.sim.mutations(name)).not.toEqual([]);
        expect((await statuses()).map(reasonOf).join()).toMatch(/waiting to start: .* of another namespace/);
      },
      { timeout: 200_000, interval: 500 },
    );
    expect(site.sim.mutations(name)).toHaveLength(1);
    letGo();
    for (const [at, who] of both.entries()) await until(who, ids[at], 'Completed');
    expect(await recordOf(name)).not.toContain('mnme');
  });

  test("plan and doctor name another namespace's mark, and unmark removes it only with its flag", async ({
    expect,
  }) => {
    const [name, theirs] = [unused.shift(), randomUUID()];
    await mark(name, `${theirs}@lost.0a1b2c3d`);
    const id = await staging.schedule(tray(name));
    await until(staging, id, /another namespace, lost\.0a1b2c3d.*--other-namespace/);
    const request = { scope: scopeOf(tray(name)), activities: [power] };
    expect((await site.api.planMultiNodeMaintenance({ request })).blockers.join()).toContain(theirs);
    const { findings } = JSON.parse((await mnme(['doctor', ...staging.where, '--json'])).stdout);
    const { fix } = findings.find(({ detail }) => detail.includes(theirs));

    const refused = await mnme(['unmark', theirs, ...staging.where]);
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('--other-namespace') });
    expect([await recordOf(name), site.sim.mutations(name)]).toEqual([expect.stringContaining(theirs), []]);
    expect(await mnme(fix.split(' ').slice(1))).toMatchObject({ code: 0 });
    await until(staging, id, 'Completed');
  });

  test('an older mark of an operation that nobody here has heard of is a holder too', async ({ expect }) => {
    const [name, unknown] = [unused.shift(), randomUUID()];
    await mark(name, unknown);
    const id = await staging.schedule(tray(name));
    await until(staging, id, new RegExp(`${unknown}, which this namespace has never heard of`));
    expect(site.sim.mutations(name)).toEqual([]);
    expect(await mnme(['unmark', unknown, ...staging.where])).toMatchObject({ code: 0 });
    await until(staging, id, 'Completed');
    await eventually(async () => expect(await recordOf(name)).not.toContain('mnme'));
  });
});
