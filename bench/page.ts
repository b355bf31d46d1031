// The fleet page in a real browser, on a large site with a year's record and on a small one with a day's.
import { openBrowser } from '../test/ui/browser.js';
import { latency } from './figure.js';
import { fillRecord } from './record.js';
import { withRig } from './rig.js';

function timePage(racks, operations, runs) {
  return withRig({ sim: { racks }, site: { safeguard: { pollInterval: '10s' } }, web: true }, async (rig) => {
    const { growTo, close } = await fillRecord(rig);
    await growTo(operations).finally(close);
    const { page, close: closeBrowser } = await openBrowser();
    const visit = (address, wanted) => async () => {
      await page.goto('about:blank');
      await page.goto(`${rig.webUrl}/${address}`);
      await page.locator(wanted).first().waitFor({ timeout: 120_000 });
    };
    let rack = 0;
    const history = () => visit(`#node=${rig.sim.racks[rack++].trays[0].id}`, '.moments')();
    try {
      // The first visitor waits for the site to be read.
      const cold = await latency(1, visit('', '.floor .cell'));
      return {
        cold,
        paint: await latency(3 * runs, visit('', '.floor .cell')),
        history: await latency(3 * runs, history),
      };
    } finally {
      await closeBrowser();
    }
  });
}

export async function page(runs) {
  const [small, large] = [await timePage(30, 30, runs), await timePage(3000, 20_000, runs)];
  const figure = (name, key, atMost?) => ({
    name: `${name}, 3,000 racks and a year; 30 and a day`,
    unit: 'ms',
    value: large[key],
    baseline: small[key],
    atMost,
  });
  return [
    figure("The page's first paint", 'paint', 2),
    figure('The same, for its first visitor', 'cold'),
    figure("A node's history", 'history', 2),
  ];
}
