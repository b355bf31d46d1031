// Which of a unit's nodes need the work, for a rollout and for its plan.
import { describeVersionDoubts, UNREAD_VERSION } from '../core/operation/unordered.js';
import { Refusal } from '../core/refusal.js';
import { ACTIVITIES, changesOf, inFabricWork, TRAITS } from '../core/request/activities.js';
import { fabricsOf } from '../core/request/plan-work.js';
import { activitiesOf, appliesTo, type Work } from '../core/request/work.js';
import { hasImage, stillToDo } from '../core/rollout/units.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import type { Updater } from '../drivers/updaters/updater.js';
import { observeNodes } from './changes.js';

/**
 * Only proof lets a node off: one whose version cannot be read needs the work. `newer` says why each that would go back
 * to an older version is left alone, and `unordered` names those that may go back. It throws if RMS cannot be reached, or
 * if a device refuses the login.
 */
export async function nodesNeedingWork(
  updater: Updater,
  topology: Topology,
  work: Work,
  targets: readonly SiteNode[],
): Promise<{ left: SiteNode[]; matching: SiteNode[]; newer: string[]; unordered: string[] }> {
  const imaged = targets.filter((node) => hasImage(work, node));
  const fabrics = fabricsOf(topology, inFabricWork(activitiesOf(work), imaged));
  const differing = new Set<string>();
  const newer = new Map<string, string>();
  const doubts = new Map<string, string | undefined>();
  // One after another, so that a refused login is tried only once.
  for (const activity of ACTIVITIES.filter((one) => TRAITS[one].leavesProof)) {
    const [change] = changesOf(activity);
    const ids = imaged.filter(({ kind }) => appliesTo(work, activity, kind)).map(({ id }) => id);
    const isForced = change === 'firmware' && work.firmware?.force;
    const readings = await observeNodes({ updater, topology, work, fabrics }, change, isForced ? [] : ids);
    for (const id of ids) {
      const reading = readings.get(id);
      if (reading && !reading.ok && reading.loginRefused)
        throw new Refusal('FAILED_PRECONDITION', `${id} refused the login: ${reading.error}`);
      if (reading?.ok && reading.value.newer) newer.set(id, `${id}: ${reading.value.newer}`);
      if (change === 'firmware' && !isForced) doubts.set(id, reading?.ok ? reading.value.unordered : UNREAD_VERSION);
      if (!reading?.ok || reading.value.matches !== 'fully') differing.add(id);
    }
  }
  for (const id of newer.keys()) differing.delete(id);
  const unordered = describeVersionDoubts(imaged.map((node) => ({ node, doubt: doubts.get(node.id) })));
  const left = stillToDo(work, targets, differing);
  const toDo = new Set(left);
  const matching = targets.filter((node) => !toDo.has(node) && !newer.has(node.id));
  return { left, matching, newer: [...newer.values()], unordered };
}
