import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { mnme } from '../support/cli.js';
import { exampleSite, tray } from '../support/example-site.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';

let site;
beforeAll(async () => {
  site = await startStack({ site: exampleSite });
  // As a program written for 0.1.0, it does not list its marks.
  const program = readFileSync(join(site.dir, 'guard'), 'utf8');
  expect(program).toContain(', operations }');
  writeFileSync(join(site.dir, 'guard'), program.replace(', operations }', ' }'));
});
afterAll(() => site?.stop());

const where = () => ['--site', site.siteFile, '--temporal', site.server.address];
const markOf = (node, id) => join(site.dir, '.mnme/marks', node, id);

test("a program's stray mark is found and removed, and the mark that a repair relies on is not", async () => {
  site.sim.failOnce('r1-t1', 'firmware');
  const failed = await site.schedule(tray('r1-t1'));
  await site.until(failed, 'Held');
  const letGo = site.sim.holdJob('r1-t1');
  const repair = await site.schedule(tray('r1-t1'), [firmware()], {
    repairs: [{ value: failed }],
    dangerSkipSafeguarding: true,
  });
  await site.until(failed, 'Failed');
  mkdirSync(dirname(markOf('r1-t2', failed)), { recursive: true });
  writeFileSync(markOf('r1-t2', failed), '');

  const { findings } = JSON.parse((await mnme(['doctor', ...where(), '--json'])).stdout);
  expect(findings.filter(({ check }) => check === 'stray marks').map(({ detail }) => detail)).toEqual([
    `operation ${failed} is not open, and still marks r1-t2 [gpu-r1-02] in command`,
  ]);

  expect(await mnme(['unmark', failed, ...where(), '--namespace', 'temporal-system'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no ledger'),
  });
  expect(await mnme(['unmark', failed, ...where()])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('its marks stay on r1-t1'),
  });
  expect(['r1-t1', 'r1-t2'].map((node) => existsSync(markOf(node, failed)))).toEqual([true, false]);
  letGo();
  await site.until(repair, 'Completed');
});
