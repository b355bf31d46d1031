import { afterAll, beforeAll, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { startStack } from '../support/stack.js';
import { openBrowser } from './browser.js';

let site, browser;
beforeAll(() => Promise.all([startStack().then((it) => (site = it)), openBrowser().then((it) => (browser = it))]));
afterAll(() => Promise.all([browser?.close(), site?.stop()]));

test("a held operation is found, understood and freed in Temporal's Web UI", async () => {
  const { page } = browser;
  page.setDefaultTimeout(60_000);
  const { switches, trays } = site.nextRack();
  const domain = [...switches, ...trays];
  const marked = () => domain.filter((node) => site.sim.marksOn(node.id).length > 0);
  site.sim.failAlways(switches[0].id, 'firmware');
  const id = await site.schedule(switches[0]);
  await site.until(id, 'Held');
  const query = 'MnmeState="Held"';
  await expect.poll(async () => (await site.temporal.workflow.count(query)).count).toBe(1);

  await page.goto(`${site.server.uiUrl}/namespaces/default/workflows?query=${encodeURIComponent(query)}`);
  await page.getByRole('link', { name: `maintenance-${id}` }).click();
  await page.getByText('User Metadata').click();
  const details = page.frameLocator('iframe[src*="Signals"]').locator('body');
  await expect
    .poll(() => details.innerText())
    .toContain(`${domain.length} nodes held. ${switches[0].id}: firmware failed`);
  // As it must be typed, with no dash or quote made pretty.
  expect(await details.innerText()).toContain(`mnme force-release ${id} --reason`);
  expect(marked()).toEqual(domain);

  await page.getByRole('button', { name: 'More Actions' }).click();
  await page.getByText('Send a Signal').filter({ visible: true }).click();
  const dialog = page.getByRole('dialog', { name: 'Send a Signal' });
  await dialog.getByTestId('signal-select-button').click();
  await dialog.getByRole('option', { name: 'forceRelease' }).click();
  await dialog.getByRole('button', { name: 'Submit' }).click();

  await expect.poll(marked).toEqual([]);
  const { audit } = await site.until(id, 'Failed');
  expect(audit.at(-1)).toMatchObject({ action: 'force-release', verified: false, dropped: '' });
  expect(checkRecord(site.sim.record)).toEqual([]);
});
