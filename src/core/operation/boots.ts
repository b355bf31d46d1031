// A tray that a change restarts is back only when its guards have seen it boot (P11).
import { shortHash } from '../hash.js';
import { reportsOn, type GuardAnswer } from '../site/guarding.js';
import { UNKNOWN_HEALTH } from '../site/health.js';
import { hasUnknownJob } from './causes.js';
import type { ChangeTask } from './change.js';
import type { NodeRecord } from './record.js';

/** A guard that has lost sight of a node may never see another boot, and says by itself that the node is not back. */
const LOST_SIGHT = [UNKNOWN_HEALTH.id, 'NotReady', 'NotResponding'];

/** The boots that the guards last saw of a node, in a small form. */
export function bootsOf(id: string, answers: readonly GuardAnswer[]): string | undefined {
  const boots = reportsOn(id, answers).flatMap(({ boot, alerts }) =>
    boot && !alerts.some((alert) => LOST_SIGHT.includes(alert.id)) ? shortHash(boot) : [],
  );
  return boots.join(' ') || undefined;
}

/** A scheduler takes minutes to miss a node, so one that has not booted yet would look healthy. */
export function notBootedSince(oldBoots: string | undefined, id: string, answers: readonly GuardAnswer[]): string[] {
  if (!oldBoots) return [];
  const telling = reportsOn(id, answers).filter(({ boot, isAsleep }) => boot || isAsleep);
  const behind = telling.filter(({ boot }) => boot && oldBoots.includes(shortHash(boot)));
  if (behind.length > 0) return behind.map(({ guard }) => `${guard} has not seen it boot since its restart`);
  return telling.length < oldBoots.split(' ').length ? ['a guard that knew its last boot reports no new one'] : [];
}

/** RMS restarts each tray that it flashes, or whose rack it reboots. */
export function expectBoot({ change, before, earlierBoots }: ChangeTask, node: NodeRecord): void {
  const { boots } = before.get(node.id) ?? {};
  if ((change !== 'firmware' && change !== 'cold-reboot') || !boots) return;
  // Whether an earlier flash with an unknown outcome restarted it is unknown too, and this one settles that.
  earlierBoots.set(node, hasUnknownJob(node) ? undefined : node.oldBoots);
  node.oldBoots = boots;
}

/** The flash did not start, failed, or was skipped. */
export function expectNoBoot({ earlierBoots }: ChangeTask, node: NodeRecord): void {
  if (earlierBoots.has(node)) node.oldBoots = earlierBoots.get(node);
  earlierBoots.delete(node);
}
