// Keeps this process on Temporal's clock, shows the others what it runs on, and tells people of a broken site file.
import type { Client } from '@temporalio/client';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Outbox } from '../activities/notices/outbox.js';
import { createReporter, readClock, REPORT_MS } from '../app/processes.js';
import type { LatestSiteFile } from '../config/live-site-file.js';
import {
  CLOCK_OFF_MS,
  digestsOf,
  inForce,
  keysThatDiffer,
  noticeOfBrokenFile,
  tinyDigest,
  type ProcessReport,
} from '../core/site/processes.js';
import { clip, messageOf, someOf } from '../core/text.js';
import { hostAheadMs, siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';

const LOOK_MS = 500;
/** An editor may save a file in several steps. */
const BROKEN_TOLD_AFTER_MS = 2000;
const FAREWELL_MS = 2000;

export interface Reporting {
  path: string;
  atStart: LatestSiteFile;
  latest(): LatestSiteFile;
  isWorker: boolean;
  isVerified(): boolean;
  outbox: Outbox;
}

function reportOf({ atStart, latest, isWorker, isVerified }: Reporting): ProcessReport {
  const { written, broken, checks } = latest();
  const running = inForce(atStart.written, written);
  const aheadMs = hostAheadMs();
  return {
    name: `process ${process.pid} on ${clip(hostname(), 80)}`,
    settings: digestsOf(running),
    checks: isWorker ? checks.map(({ name }) => tinyDigest(name)) : undefined,
    pending: someOf(keysThatDiffer(running, written), 10) || undefined,
    broken: broken?.why,
    isUnverified: !isVerified() || undefined,
    // Coarse, so that a report does not change with every tick.
    aheadMs:
      Math.abs(aheadMs) > CLOCK_OFF_MS
        ? Math.sign(aheadMs) * Math.max(61, Math.round(Math.abs(aheadMs) / 1000)) * 1000
        : 0,
  };
}

/** Returns how to stop. */
export async function keepReporting(temporal: Client, reporting: Reporting): Promise<() => Promise<unknown>> {
  const show = createReporter(temporal);
  const stopped = new AbortController();
  const { signal } = stopped;

  let shown = { text: '', at: 0 };
  async function report(): Promise<void> {
    const isSame = JSON.stringify(reportOf(reporting)) === shown.text;
    if (isSame && performance.now() - shown.at < REPORT_MS) return;
    // The steady clock stands still while a host is suspended, which looks like a jump of the host's.
    await readClock(temporal);
    const fresh = reportOf(reporting);
    if (!signal.aborted) await show(fresh);
    shown = { text: JSON.stringify(fresh), at: performance.now() };
  }

  let brokenSince: number | undefined;
  async function tellIfBroken(): Promise<void> {
    const { broken } = reporting.latest();
    brokenSince = broken && (brokenSince ?? siteTime());
    if (broken && brokenSince && siteTime() - brokenSince >= BROKEN_TOLD_AFTER_MS)
      await reporting.outbox.post(
        noticeOfBrokenFile(reporting.path, broken.why, broken.edition || String(brokenSince), brokenSince),
      );
  }

  async function repeat(what: string, work: () => Promise<void>): Promise<void> {
    for (let restMs = LOOK_MS; await sleep(restMs, true, { signal, ref: false }).catch(() => false);) {
      restMs = await work().then(
        () => LOOK_MS,
        (error: unknown) => (signal.aborted || log.warn(`cannot ${what}: ${messageOf(error)}`), REPORT_MS / 2),
      );
    }
  }

  await report();
  void repeat("read Temporal's clock, or report to it", report);
  void repeat('tell of the broken site file', tellIfBroken);
  return () => {
    stopped.abort();
    return Promise.race([show().catch(() => undefined), sleep(FAREWELL_MS, undefined, { ref: false })]);
  };
}
