import { Refusal } from '../core/refusal.js';
import type { SiteNode } from '../core/site/node.js';
import { someOf } from '../core/text.js';
import type { Updater } from '../drivers/updaters/updater.js';

export async function checkUpdater(updater: Updater, targets: readonly SiteNode[]): Promise<void> {
  const problems = [...(await updater.problemsWith(targets))].map(([id, problem]) => `${id}: ${problem}`);
  if (problems.length > 0) throw new Refusal('FAILED_PRECONDITION', someOf(problems, 2, '; '));
  // Work on servers alone does not wait for an RMS that is away.
  if (targets.some((node) => node.updater !== 'redfish')) await updater.version();
}
