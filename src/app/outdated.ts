// Which of a unit's nodes need the work, for a rollout and for its plan.
import { fabricsOf } from '../core/request/plan-work.js';
import { appliesTo, type Work } from '../core/request/work.js';
import { hasImage, stillToDo } from '../core/rollout/units.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import type { Updater } from '../drivers/updaters/updater.js';
import { observeNodes } from './changes.js';

/** Only proof lets a node off: one whose version cannot be read needs the work. It throws if RMS cannot be reached. */
export async function nodesNeedingWork(
  updater: Updater,
  topology: Topology,
  work: Work,
  targets: readonly SiteNode[],
): Promise<SiteNode[]> {
  const imaged = targets.filter((node) => hasImage(work, node));
  const fabrics = fabricsOf(
    topology,
    imaged.filter(({ kind }) => appliesTo(work, 'nmx', kind)),
  );
  const differing = await Promise.all(
    (['firmware', 'nvos', 'nmx'] as const).map(async (change) => {
      const ids = imaged.filter(({ kind }) => appliesTo(work, change, kind)).map(({ id }) => id);
      if (change === 'firmware' && work.firmware?.force) return ids;
      const readings = await observeNodes({ updater, topology, work, fabrics }, change, ids);
      return ids.filter((id) => {
        const reading = readings.get(id);
        return !reading?.ok || reading.value.matches !== 'fully';
      });
    }),
  );
  return stillToDo(work, targets, new Set(differing.flat()));
}
