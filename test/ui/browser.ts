import { chromium } from 'playwright-core';
import { findChromium } from './install.js';

/** A page in headless Chromium that can reach loopback only. */
export async function openBrowser() {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-proxy-server',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 }, serviceWorkers: 'block' });
  await page.route(
    ({ hostname }) => hostname !== '127.0.0.1',
    (route) => route.abort(),
  );
  return { page, close: () => browser.close() };
}

/** The elements that reach past the right edge of a phone's screen. */
export async function tooWideForPhone(page) {
  const before = page.viewportSize();
  await page.setViewportSize({ width: 390, height: 844 });
  const wide = await page.evaluate(`[
    ...(document.documentElement.scrollWidth > 390 ? ['the page'] : []),
    ...[...document.body.querySelectorAll('*')]
      .filter((element) => element.getBoundingClientRect().right > 391 && !element.closest('.lane, .name'))
      .map((element) => element.outerHTML.slice(0, 80)),
  ]`);
  await page.setViewportSize(before);
  return wide;
}

/** With `SCREENSHOTS=FOLDER`, in light and dark, and at a phone's width. */
export async function photograph(page, name) {
  const [folder, before] = [process.env.SCREENSHOTS, page.viewportSize()];
  for (const [colorScheme, width] of folder
    ? [
        ['light', 1400],
        ['dark', 1400],
        ['dark', 390],
      ]
    : []) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    await page.screenshot({ path: `${folder}/${name}-${colorScheme}-${width}.png` });
  }
  await page.setViewportSize(before);
}
