import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { freePort } from '../../src/drivers/free-port.js';
import { openTemporalDoors } from '../../src/server/dev/temporal-doors.js';
import { rolloutsOf } from '../rollout/support.js';
import { mnme } from '../support/cli.js';
import { tray } from '../support/example-site.js';
import { firmware } from '../support/operator.js';
import { ME } from '../support/other-user.js';
import { startStack } from '../support/stack.js';
import { fileGuard, fileSite } from '../system/file-site.js';
import { openBrowser, tooWideForPhone } from './browser.js';

let site, browser, page, uiPort, closeDoors;
beforeAll(async () => {
  [site, browser] = await Promise.all([startStack({ site: fileSite(['only']) }), openBrowser()]);
  ({ page } = browser);
  // The browser comes through the check that `mnme dev` puts before the Web UI.
  uiPort = await freePort();
  const dial = async () => connect(Number(new URL(site.server.uiUrl).port), '127.0.0.1');
  closeDoors = await openTemporalDoors({ host: '127.0.0.1', port: 0, uiPort }, dial, () => ({}));
  page.setDefaultTimeout(60_000);
});
afterAll(() => Promise.all([browser?.close(), closeDoors?.(), site?.stop()]));

const run = async (...args) => (await mnme([...args, '--api', site.apiAddress])).stdout;
const workflows = () => `http://127.0.0.1:${uiPort}/namespaces/default/workflows`;
const details = () => page.frameLocator('iframe[src*="Signals"]');
/** Opens the User Metadata tab of a workflow. */
async function readDetails(workflowId, expected) {
  await page.goto(`${workflows()}/${workflowId}`);
  await page.getByText('User Metadata').click();
  await expect.poll(() => details().locator('body').innerText()).toMatch(expected);
  return details().locator('body').innerText();
}
async function sendSignal(name) {
  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByText('Send a Signal').filter({ visible: true }).click();
  const dialog = page.getByRole('dialog', { name: 'Send a Signal' });
  await dialog.getByTestId('signal-select-button').click();
  await dialog.getByRole('option', { name }).click();
  await dialog.getByRole('button', { name: 'Submit' }).click();
}

test("a held operation is found by a host name, understood and freed in Temporal's Web UI", async () => {
  const marked = () => ['r1-t1', 'r1-t2'].filter((id) => fileGuard(site.dir, 'only').marksOn(id) > 0);
  site.sim.failAlways('r1-s1', 'firmware');
  const id = await site.schedule({ id: 'r1-s1', kind: 'switch' });
  await site.until(id, 'Held');
  const query = 'MnmeNodes="gpu-r1-02" AND MnmeState="Held"';
  await expect.poll(async () => (await site.temporal.workflow.count(query)).count).toBe(1);

  await page.goto(`${workflows()}?query=${encodeURIComponent(query)}`);
  await page.getByRole('link', { name: `maintenance-${id}` }).click();
  await sendSignal('cancel');
  await site.until(id, ({ audit }) => audit.length > 1);
  const text = await readDetails(`maintenance-${id}`, /cancel by .*: refused, it is Held/);
  expect(text).toContain('3 nodes held. r1-s1 [nvsw-r1-01]: firmware failed');
  expect(text).toContain('Also taken out of service: gpu-r1-[01-02]');
  // As it must be typed, with no dash or quote made pretty.
  expect(await details().getByRole('listitem').allInnerTexts()).toContainEqual(
    expect.stringContaining(`mnme force-release ${id} --reason`),
  );

  await site.temporal.workflow.getHandle(`maintenance-${id}`).signal('forceRelease', { nodes: ['gpu-r1-02'] });
  const ordered = await site.until(id, ({ audit }) => audit.length > 2);
  expect(ordered.audit[2]).toMatchObject({
    action: 'force-release',
    verified: false,
    dropped: '',
    values: { nodes: 'r1-t2' },
  });
  await expect.poll(marked).toEqual(['r1-t1']);
  await sendSignal('forceRelease');
  await site.until(id, 'Failed');
  expect(marked()).toEqual([]);
});

test('a stopped rollout links to its failed unit, and its report keeps the mended fault and fits a phone', async () => {
  const rollouts = rolloutsOf(site);
  site.sim.failOnce('r2-t1', 'firmware');
  const id = await rollouts.start(['r2-t1', 'r4-t1'].map(tray), {}, { reason: 'CHG-8' });
  const unit = (await rollouts.until(id, 'Held')).units[0].operationId.value;
  await readDetails(`rollout-${id}`, /Failed units\s+.*: Held, 1 node held/);
  const link = details().getByRole('listitem').getByRole('link');
  expect(await link.evaluate((anchor) => anchor.href)).toBe(`${workflows()}/maintenance-${unit}`);
  const doctor = await mnme(['doctor', '--site', site.siteFile, '--temporal', site.server.address]);
  expect(doctor.stdout).toMatch(new RegExp(`^warning +rollouts +held: ${id}`, 'm'));
  expect(await run('status', id)).toContain(`Asked for by ${ME}: CHG-8`);

  await site.retry(unit);
  await site.until(unit, 'Completed');
  await rollouts.abort(id);
  await run('report', id, '--output', join(site.dir, 'report.html'));
  await page.setContent(readFileSync(join(site.dir, 'report.html'), 'utf8'));
  for (const fold of await page.locator('details:not([open]) > summary').all()) await fold.click();
  expect(await page.locator('body').innerText()).toContain('Mended by a retry: firmware failed');
  expect(await tooWideForPhone(page)).toEqual([]);
  expect(await run('report', '--since', '30d', '--by', 'rack')).toMatch(/^r2 +1 +1 +0\.\d*[1-9]/m);
  await expect
    .poll(async () => (await site.temporal.workflow.getHandle(`rollout-${id}`).describe()).status.name)
    .toBe('CANCELLED');
});

test('a cancelled operation shows as Canceled', async () => {
  const id = await site.schedule(tray('r3-t1'), [firmware()], {
    startTime: new Date(Date.now() + 86_400_000),
    reason: 'CHG-9',
  });
  await site.cancel(id);
  const query = `ExecutionStatus="Canceled" AND WorkflowId="maintenance-${id}"`;
  await expect.poll(async () => (await site.temporal.workflow.count(query)).count).toBe(1);
  expect((await site.status(id)).audit.map(({ action }) => action)).toEqual(['schedule', 'cancel']);
  expect(await run('list', '--state', 'Cancelled')).toMatch(new RegExp(`${id}.*CHG-9`));
});
