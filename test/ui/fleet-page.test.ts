import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { request } from 'undici';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { tray } from '../support/example-site.js';
import { firmware } from '../support/operator.js';
import { recipe, recipeOf } from '../support/recipes.js';
import { serve } from '../support/running.js';
import { startStack, writeSiteFile } from '../support/stack.js';
import { edit, fileGuard, fileSite } from '../system/file-site.js';
import { stringify } from 'yaml';
import { manifestFor } from '../../src/sim/site.js';
import { openBrowser, photograph, tooWideForPhone } from './browser.js';

const HOSTILE = (where) => `<img src=x onerror=alert('${where}')>`;

let site, browser, page, guard;
const complaints = [];
beforeAll(async () => {
  [site, browser] = await Promise.all([startStack({ site: fileSite(['only']), web: true }), openBrowser()]);
  guard = fileGuard(site.dir, 'only');
  ({ page } = browser);
  page.setDefaultTimeout(60_000);
  page.on('pageerror', (error) => complaints.push(error.message));
});
afterAll(() => Promise.all([browser?.close(), site?.stop()]));

const textOf = (name) => () => page.getByRole('region', { name }).innerText();
async function search(name) {
  await page.getByRole('searchbox').waitFor();
  await page.keyboard.press('/');
  await page.keyboard.type(name);
  await page.keyboard.press('Enter');
  return page.getByRole('dialog');
}

test('a host name leads, by keyboard, to its operation and on to its workflow', async () => {
  const leave = guard.set('busy r1-t2', 'job 4711');
  const id = await site.schedule({ id: 'r1-s1', kind: 'switch' }, [firmware()], { reason: 'CHG-7' });
  await site.until(id, /job 4711/);
  const asked = [];
  page.on('request', (sent) => asked.push(new URL(sent.url()).origin));
  await page.goto(site.webUrl);

  const panel = await search('GPU-r1-02');
  await expect.poll(() => panel.innerText()).toMatch(/This node: draining.*job 4711[^]*CHG-7/);
  expect(await tooWideForPhone(page)).toEqual([]);
  expect(await panel.getByRole('link', { name: /on nvsw-r1-01/ }).getAttribute('href')).toBe(
    `${site.server.uiUrl}/namespaces/default/workflows/maintenance-${id}`,
  );
  leave();
  await expect.poll(() => panel.innerText()).toContain('Completed');

  await page.keyboard.press('Escape');
  await page.getByRole('link', { name: /^r1: / }).focus();
  await page.keyboard.press('ArrowRight');
  await page.keyboard.press('Enter');
  await expect.poll(() => page.getByRole('dialog', { name: 'Rack r2' }).innerText()).toContain('gpu-r2-01');
  await page.keyboard.press('Escape');
  expect(new Set(asked)).toEqual(new Set([site.webUrl]));
});

test('a rollout is followed without a reload, through a failure that needs a person', async () => {
  const rollouts = rolloutsOf(site);
  await page.goto(site.webUrl);
  await page.getByRole('heading', { name: 'Nothing waits for a person' }).waitFor();
  const letGo = site.sim.holdJob('r2-t1');
  site.sim.failOnce('r2-t1', 'firmware');
  const id = await rollouts.start(['r2-t1', 'r4-t1'].map(tray));
  await expect.poll(textOf('Rollouts')).toContain('0 of 2 done');
  await page.getByRole('link', { name: 'r2: 1 updating' }).waitFor();
  letGo();

  await page.getByRole('heading', { name: '2 things need a person' }).waitFor();
  const unit = (await rollouts.get(id)).units[0].operationId.value;
  expect(await textOf('Needs a person')()).toMatch(
    new RegExp(`mnme retry ${unit}[^]*mnme schedule 'gpu-r2-01' --repairs[^]*mnme rollout resume ${id}`),
  );
  expect(await tooWideForPhone(page)).toEqual([]);
  await photograph(page, 'trouble');
  expect((await mnme(['fleet', '--api', site.apiAddress])).stdout).toMatch(new RegExp(`Held +${id} +rollout`));

  const cli = (...args) => mnme([...args, '--api', site.apiAddress]);
  expect((await cli('rollout', 'resume', id)).stderr).toContain('--past-failed-canary');
  expect((await cli('force-release', unit, '--reason', '...')).stderr).toContain('put your own words');
  expect(await textOf('Queue')()).toContain('1 unit of rollouts waits');

  await site.retry(unit, { reason: 'reseated' });
  await site.until(unit, 'Completed');
  await rollouts.resume(id);
  await expect.poll(textOf('Rollouts')).toMatch(/2 of 2 done\s+[\d.]*[1-9][\d.]* GPU-hours/);
  await page.getByRole('heading', { name: 'Nothing waits for a person' }).waitFor();

  expect(site.sim.mutations('r2-t1')).toHaveLength(2);
  const history = /closed to new work[^]*firmware failed[^]*retry by .*: reseated[^]*→ .*2\.0\.0[^]*returned after/;
  const panel = await search('gpu-r2-01.example.com');
  await expect.poll(() => panel.innerText()).toMatch(history);
  expect(await tooWideForPhone(page)).toEqual([]);
  await photograph(page, 'history');
  expect((await cli('node', 'gpu-r2-01')).stdout).toMatch(history);
  await page.keyboard.press('Escape');
  await (await search(id.slice(0, 8))).getByRole('list', { name: 'Units' }).waitFor();
  await page.keyboard.press('Escape');

  await page.setContent((await cli('report', id)).stdout);
  expect(await page.locator('body').innerText()).toMatch(
    /1\s*failed or unknown[^]*rejected image[^]*returned, out for/,
  );
});

test('versions, the calendar and the end of a rollout each have their answer', async () => {
  writeFileSync(join(site.dir, 'wanted.json'), manifestFor('2.0.0'));
  const day = (days) => new Date(Date.now() + days * 86_400_000).toISOString().replace(/\.\d+/, '');
  const more = {
    manifests: { firmware: 'wanted.json' },
    freezes: [{ from: day(3), to: day(5), reason: HOSTILE('freeze') }],
    windows: [{ days: ['sat'], from: '22:00', to: '06:00', zone: 'UTC', where: { kind: 'power_shelf' } }],
  };
  edit(site.siteFile, (text) => text + stringify(more));
  await expect.poll(async () => (await mnme(['drift', '--api', site.apiAddress])).stdout).toContain('drifted');
  const { nodes } = await site.api.listNodes({});
  const behind = nodes.filter(({ id }) => !site.sim.mutations(id).length).length;

  await page.goto('about:blank');
  await page.goto(`${site.webUrl}/#view=versions`);
  await page.getByRole('heading', { name: `${behind} of ${nodes.length} nodes were behind` }).waitFor();
  await expect.poll(() => page.locator('.cell.drifted').count()).toBe(behind);
  expect(await tooWideForPhone(page)).toEqual([]);
  await photograph(page, 'versions');

  onTestFinished(guard.set('busy r3-t1', 'job 1'));
  const rollouts = rolloutsOf(site);
  const id = await rollouts.start(['r3-t1'].map(tray));
  await page.getByRole('link', { name: 'Calendar' }).click();
  await expect.poll(textOf('Freezes')).toContain(HOSTILE('freeze'));
  expect(await textOf('Windows')()).toContain('sat 22:00 to 06:00 UTC');
  await expect.poll(textOf('Expected work')).toMatch(/rollout of[^]*Now, until/);
  expect(await tooWideForPhone(page)).toEqual([]);
  await photograph(page, 'calendar');
  await page.getByRole('link', { name: 'Now', exact: true }).click();
  await expect.poll(textOf('Rollouts')).toMatch(/Ends perhaps/);
  await expect
    .poll(async () => (await mnme(['fleet', '--api', site.apiAddress])).stdout)
    .toContain('expected to end at');
  await site.api.abortRollout({ rolloutId: { value: id } });
});

test("hostile text in a node's name, a reason and a blocker stays text", async () => {
  const id = HOSTILE('node');
  edit(join(site.dir, 'nodes.csv'), (text) => text.replace('r4-t3,', `${id},`).replace('gpu-r4-03', ''));
  onTestFinished(guard.set(`busy ${id}`, HOSTILE('blocker')));
  await site.until(await site.schedule(tray(id), [firmware()], { reason: HOSTILE('reason') }), /blocker/);
  await page.goto(site.webUrl);
  for (const where of ['node', 'reason', 'blocker']) await expect.poll(textOf('Running')).toContain(HOSTILE(where));
  const panel = await search(id);
  await expect.poll(() => panel.innerText()).toContain(HOSTILE('blocker'));
  expect(await page.locator('img').count()).toBe(1);
  expect(complaints).toEqual([]);
});

test("hostile text in an alert, a version and an installer's output stays text", async ({ onTestFinished }) => {
  const say = (where) => ['echo', HOSTILE(where)];
  const other = await startStack({
    web: true,
    site({ dir }) {
      writeFileSync(join(dir, 'recipe.json'), recipeOf({ driver: '2' }));
      const install = ['sh', '-c', 'echo "$0"; exit 1', HOSTILE('output')];
      return {
        installers: [{ name: 'driver', install, version: say('version') }],
        manifests: { firmware: 'recipe.json' },
      };
    },
  });
  onTestFinished(other.stop);
  const [failing, sick] = other.nextRack().trays;
  other.sim.raiseAlert(sick.id, { id: HOSTILE('alert') });
  await other.until(await other.schedule(failing, [recipe({ driver: '2' })]), 'Held');
  await mnme(['drift', '--api', other.apiAddress]);
  await page.goto(other.webUrl);
  await expect.poll(textOf('Needs a person')).toContain(HOSTILE('output'));
  await expect.poll(textOf('Unhealthy nodes')).toContain(HOSTILE('alert'));
  await page.getByRole('link', { name: 'Versions' }).click();
  await expect.poll(textOf('Parts')).toContain(HOSTILE('version'));
  expect([await page.locator('img').count(), complaints]).toEqual([1, []]);

  other.sim.stopNico();
  await page.getByRole('link', { name: 'Now', exact: true }).click();
  await expect.poll(() => page.locator('.totals').innerText()).toMatch(/Trays serving\s+\? of/);
});

test('ten pages share one reading', async () => {
  const readings = new Set<number>();
  const look = async () => {
    const { fleet, readAt } = await (await fetch(`${site.webUrl}/overview`)).json();
    if (fleet) readings.add(readAt);
  };
  await expect.poll(() => Promise.all(Array.from({ length: 10 }, look)).then(() => readings.size)).toBeGreaterThan(2);
  const times = [...readings].sort();
  // The server rests this long between readings, however many ask.
  for (const [at, time] of times.slice(1).entries()) expect(time - times[at]).toBeGreaterThanOrEqual(1490);
});

test('in plaintext it is served on loopback only, to its own name only', async () => {
  const { statusCode, body } = await request(`${site.webUrl}/overview`, { headers: { host: 'other.example' } });
  expect([statusCode, await body.text()]).toEqual([403, 'the fleet page answers only to 127.0.0.1 and localhost']);
  const open = await mnme(['serve', '--site', site.siteFile, '--temporal', site.server.address, '--web', '0.0.0.0:0']);
  expect(open.stderr).toContain('plaintext is served on loopback only');
});

test('3,000 racks are a square each, and the page says when it has lost the server', async () => {
  const rows = Array.from({ length: 3000 * 18 }, (_, at) => `t${at},compute,r${Math.floor(at / 18)},,gpu-${at}`);
  writeFileSync(join(site.dir, 'large.csv'), ['id,kind,rack,nvlink_domain,hostname', ...rows].join('\n'));
  const file = writeSiteFile(site.dir, site.sim, { inventory: { nico: undefined, file: 'large.csv' }, guards: [] });
  const large = await serve(file, site.server.address, { args: ['--namespace', 'large', '--web', '127.0.0.1:0'] });
  onTestFinished(() => large.stop());
  await page.goto(JSON.parse(large.found[0]).web);
  await expect.poll(() => page.locator('.tiles a').count()).toBe(3000);
  expect(await page.locator('body *').count()).toBeLessThan(4000);
  expect(await tooWideForPhone(page)).toEqual([]);
  const panel = await search('gpu-53999');
  await expect.poll(() => panel.innerText()).toContain('rack r2999');
  await page.keyboard.press('Escape');

  await large.stop();
  await expect.poll(() => page.getByRole('alert').innerText()).toMatch(/^Lost the server.*as it was at/);
  expect(await page.title()).toContain('Not live');
});
