import { setTimeout as sleep } from 'node:timers/promises';
import { ScheduleAlreadyRunning, ScheduleNotFoundError, type Client } from '@temporalio/client';
import type { BaselineSite } from '../activities/baseline.js';
import type { Backend } from '../api/backend.js';
import { startBaselineRollout } from '../api/baseline-rollout.js';
import { abortBaselineRollouts, createReview } from '../app/baseline-review.js';
import { readSchedule } from '../app/baseline.js';
import { BASELINE_ID } from '../app/messages/baseline.js';
import type { SiteFile } from '../config/site-file.js';
import { REVIEW_MS } from '../core/drift/baseline.js';
import { wantedBy } from '../core/drift/wanted.js';
import { TASK_QUEUE } from '../core/names.js';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { loginHint } from '../drivers/updaters/logins.js';

const ANSWER_MS = 60_000;

export function baselineSiteOf(backend: Backend, latest: () => SiteFile): BaselineSite {
  // As the updater has them.
  const { credentials } = latest();
  return {
    loginHint: (node) => loginHint(credentials, node),
    settings: () => latest().baseline,
    wanted: () => wantedBy([], backend.workDefaults),
    review: createReview(backend, backend.workDefaults.channel),
    startRollout: (...request) => startBaselineRollout(backend, ...request),
  };
}

/**
 * Keeps the Schedule as the site file has it. A worker also reviews new requests, so that one that takes nodes back
 * stops the baseline's rollouts now and not at the next survey. Returns how to stop.
 */
export async function keepBaseline(
  temporal: Client,
  site: BaselineSite,
  { isWorker, isVerified, pollMs }: { isWorker: boolean; isVerified(): boolean; pollMs: number },
): Promise<() => void> {
  /** A server speaks only when it starts and when its own file changes, or two whose files differ would fight. */
  let applied: { everyMs?: number } | undefined;
  async function followFile(): Promise<void> {
    const everyMs = site.settings()?.everyMs;
    if (applied && applied.everyMs === everyMs) return;
    await (everyMs === undefined ? removeSchedule(temporal) : setSchedule(temporal, everyMs));
    applied = { everyMs };
  }

  let hasAborted = false;
  async function followRepairs(): Promise<void> {
    const isOff = !site.settings()?.repair;
    if (isOff && !hasAborted) await abortBaselineRollouts(temporal);
    hasAborted = isOff;
  }

  const stopped = new AbortController();
  const { signal } = stopped;
  const attempt = (work: () => Promise<unknown>): Promise<unknown> =>
    temporal
      .withDeadline(Date.now() + ANSWER_MS, async () => isVerified() && work())
      .catch((error: unknown) => signal.aborted || log.warn(`cannot keep the baseline: ${messageOf(error)}`));

  async function keep(): Promise<void> {
    while (!signal.aborted) {
      if (isWorker) await attempt(followRepairs);
      if (isWorker && site.settings()) await attempt(() => site.review(site.wanted(), { defers: true }));
      await sleep(Math.min(REVIEW_MS, Math.max(1000, pollMs)), undefined, { signal }).catch(() => undefined);
      if (!signal.aborted) await attempt(followFile);
    }
  }

  await attempt(followFile);
  void keep();
  return () => stopped.abort();
}

async function setSchedule(temporal: Client, everyMs: number): Promise<void> {
  const spec = { intervals: [{ every: everyMs }] };
  const action = {
    type: 'startWorkflow',
    workflowType: 'survey',
    workflowId: 'survey',
    taskQueue: TASK_QUEUE,
    staticSummary: "Compares every node with the site's manifests",
  } as const;
  try {
    await temporal.schedule.create({
      scheduleId: BASELINE_ID,
      spec,
      action,
      policies: { overlap: 'SKIP' },
      state: { triggerImmediately: true },
    });
  } catch (error) {
    if (!(error instanceof ScheduleAlreadyRunning)) throw error;
    const known = await readSchedule(temporal);
    if (known?.everyMs === everyMs && known.taskQueue === TASK_QUEUE) return;
    await temporal.schedule.getHandle(BASELINE_ID).update((previous) => ({ ...previous, spec, action }));
  }
}

async function removeSchedule(temporal: Client): Promise<void> {
  try {
    await temporal.schedule.getHandle(BASELINE_ID).delete();
  } catch (error) {
    if (!(error instanceof ScheduleNotFoundError)) throw error;
  }
}
