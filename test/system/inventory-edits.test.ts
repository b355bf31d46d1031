// The inventory file is edited while operations run.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { mnme } from '../support/cli.js';
import { tray } from '../support/example-site.js';
import { firmware, nodeIn, power } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { edit, fileGuard, fileSite } from './file-site.js';

let site, guard;
beforeAll(async () => {
  site = await startStack({ site: fileSite(['only']) });
  guard = fileGuard(site.dir, 'only');
});
afterAll(() => site.stop());

const editInventory = (change) => edit(join(site.dir, 'nodes.csv'), change);
const run = (...args) => mnme([...args, '--api', site.apiAddress]);

test('a tray that gets another id in mid-flash is still one machine', async ({ onTestFinished }) => {
  const letGo = site.sim.holdJob('r1-t1');
  const flash = await site.schedule(tray('r1-t1'));
  await site.until(flash, /waiting for RMS/);
  onTestFinished(editInventory((text) => text.replace('r1-t1,', 'renamed,')));

  const restart = (await run('schedule', 'gpu-r1-01', '--power', '--yes')).stdout.trim();
  await site.until(restart, new RegExp(`waiting for operation ${flash}`));
  expect(site.sim.mutations().map(({ kind }) => kind)).toEqual(['firmware']);
  letGo();
  for (const id of [flash, restart]) await site.until(id, 'Completed');
  expect([guard.marksOn('r1-t1'), guard.marksOn('renamed')]).toEqual([0, 0]);
});

test('a drain outlasts an inventory that cannot be read for a while', async () => {
  const leave = guard.set('busy r1-t2');
  const id = await site.schedule(tray('r1-t2'));
  await site.until(id, /a job/);
  const undo = editInventory((text) => text.replace(',compute,', ',comp'));
  leave();
  try {
    await site.until(id, /waiting to go on/, 20_000);
    expect(guard.marksOn('r1-t2')).toBe(1);
  } finally {
    undo();
  }
  await site.until(id, 'Completed');
});

test('a tray that leaves the inventory in mid-flash takes no other with it', async ({ onTestFinished }) => {
  const letGo = site.sim.holdJob('r4-t1');
  const id = await site.schedule([tray('r4-t1'), tray('r4-t3')], [firmware(), power]);
  await site.until(id, /waiting for RMS to finish 1 node/);
  onTestFinished(editInventory((text) => text.replace(/^r4-t3,.*\n/m, '')));
  letGo();
  const status = await site.until(id, 'Held');
  expect(site.sim.mutations('r4-t1').map(({ kind }) => kind)).toEqual(['firmware', 'power-off', 'power-on']);
  expect([guard.marksOn('r4-t1'), nodeIn(status, tray('r4-t3')).phase]).toEqual([0, 'NODE_PHASE_HELD']);
});

test('an exact name is tried before it is read as a host list', async ({ onTestFinished }) => {
  onTestFinished(editInventory((text) => text.replaceAll(',r3,', ',Rack 4,').replace('r1-p1,', 'Shelf 1,')));
  const planned = async (...args) =>
    JSON.parse((await run('plan', ...args, '--json')).stdout).nodes.map(({ node }) => node);
  expect(await planned('--rack', 'Rack 4', '--power')).toContainEqual(expect.objectContaining({ id: 'r3-t1' }));
  expect(await planned('Shelf 1', '--firmware', 'examples/firmware.json')).toContainEqual(
    expect.objectContaining({ id: 'Shelf 1' }),
  );
  expect((await planned('r1-t3 r1-t4', '--power')).map(({ id }) => id)).toEqual(['r1-t3', 'r1-t4']);
});

test('unknown names are all counted', async () => {
  expect((await run('plan', 'n[1-3000]', '--power')).stderr).toContain('n50 and 2950 more');
});
