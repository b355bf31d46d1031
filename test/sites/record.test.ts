// The record on a real PostgreSQL, and a rollout whose record's database is down, full or deleted half-way.

import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect } from '../../src/client/index.js';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { nodeIn, operatorOf, stateOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { testStore } from '../support/store-tests.js';
import { startPostgres } from './postgres.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres.close());

describe('on PostgreSQL', () => testStore(() => ({ url: postgres.url })));

async function dropSchemas() {
  const { rows } = await postgres.query("select nspname from pg_namespace where nspname like 'mnme%'");
  for (const { nspname } of rows) await postgres.query(`drop schema ${nspname} cascade`);
}

/** The disk is a small one that only the server's process has, and `disk` is where we see it. */
const MISHAPS = {
  'PostgreSQL is down': { begin: () => postgres.stop(), end: () => postgres.start() },
  "PostgreSQL's schema is dropped": { begin: dropSchemas },
  'the disk is full': {
    begin: (disk) => expect(() => writeFileSync(join(disk, 'filler'), Buffer.alloc(9 << 20))).toThrow(/ENOSPC/),
    end: (disk) => rmSync(join(disk, 'filler')),
  },
  'the file is deleted': { begin: (disk) => execFileSync('find', [`${disk}/`, '-mindepth', '1', '-delete']) },
};

test.for(Object.keys(MISHAPS))('when %s, work goes on, and afterwards nothing is missing', async (name) => {
  let receiver;
  const site = await startStack({
    worker: false,
    sim: { racks: 4 },
    async site({ dir }) {
      receiver = await startReceiver(dir);
      writeFileSync(join(dir, 'store.url'), postgres.url);
      const store = name.includes('PostgreSQL') ? { urlFile: 'store.url' } : {};
      return { store, notify: [receiver.entry('json', ['draining', 'completed'])] };
    },
  });
  onTestFinished(() => (receiver.close(), site.stop()));
  const data = join(site.dir, 'disk');
  mkdirSync(data);
  const node = [
    'unshare',
    '--mount',
    'sh',
    '-c',
    'mount -t tmpfs -o size=8m none "$0" && exec "$@"',
    data,
    process.execPath,
  ];
  const server = await serve(site.siteFile, site.server.address, { node, args: ['--data', data] });
  const api = connect({ address: server.address });
  onTestFinished(() => (api.close(), server.stop()));
  const [operator, rollouts, disk] = [operatorOf(api), rolloutsOf({ api }), `/proc/${server.pid}/root${data}`];

  const [urgent, ...trays] = site.sim.racks.map((rack) => rack.trays[1]);
  const letGo = site.sim.holdJob(trays[0].id);
  const id = await rollouts.start(trays);
  await expect.poll(() => receiver.json.length).toBe(1);
  await MISHAPS[name].begin(disk);
  letGo();
  const { units } = await rollouts.until(id, 'Completed');
  const own = await operator.schedule(urgent, undefined, { idempotencyToken: 'meanwhile' });
  await operator.until(own, 'Completed');
  expect(
    site.sim
      .mutations()
      .map(({ node }) => node)
      .sort(),
  ).toEqual([urgent, ...trays].map(({ id }) => id).sort());
  if (MISHAPS[name].end) expect((await mnme(['list', '--api', server.address])).stderr).toMatch(/the record/);

  await MISHAPS[name].end?.(disk);
  const ids = [own, ...units.map(({ operationId }) => operationId.value)];
  const told = [...ids.flatMap((one) => [`draining ${one}`, `completed ${one}`]), `completed ${id}`];
  await expect.poll(() => receiver.json.map(({ type, id }) => `${type} ${id}`).sort()).toEqual(told.sort());
  expect(await api.getCostReport({})).toMatchObject({
    states: { Completed: 4 },
    total: { trays: 4 },
    coverage: { behind: '' },
  });
  expect((await api.listAuditEntries()).entries.map(({ subjectId }) => subjectId)).toEqual(
    expect.arrayContaining([id, ...ids]),
  );

  // From the record alone.
  site.server.process.kill('SIGSTOP');
  const statuses = await Promise.all(ids.map(operator.status)).finally(() => site.server.process.kill('SIGCONT'));
  expect(
    statuses.map((status, at) => [stateOf(status), nodeIn(status, [urgent, ...trays][at]).activities[0].versionAfter]),
  ).toEqual(ids.map(() => ['Completed', expect.stringContaining('2.0.0')]));
});
