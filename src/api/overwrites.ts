// Requests for a node keep their order, unless the older one steps aside. It may then run last, and undo the newer one.
import pMap from 'p-map';
import { inputOf } from '../app/runs.js';
import { workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { nameOf } from '../core/operation/record.js';
import { wouldOverwrite } from '../core/request/overwrite.js';
import { imagesOf } from '../core/request/work.js';
import { someOf } from '../core/text.js';
import type { Backend } from './backend.js';

/** Of those that wait for the same nodes, so many of the newest are read. */
const READ_MAX = 50;

export async function findOverwrites(
  { store, temporal }: Backend,
  { impact, work }: OperationInput,
): Promise<string[]> {
  if (imagesOf(work).length === 0) return [];
  const targets = new Set(impact.filter(({ target }) => target).map(({ id }) => id));
  const near = await store.list({ state: 'Scheduled', nodeIds: [...targets] }, { limit: READ_MAX });
  const waiting = await pMap(near, ({ id }) => inputOf<OperationInput>(temporal, workflowIdOf(id)), { concurrency: 8 });
  return waiting.flatMap((other) => {
    const common = other.impact.filter(({ id, target }) => target && targets.has(id));
    if (common.length === 0 || !wouldOverwrite(other.work, work)) return [];
    return `operation ${other.id} is waiting, and would overwrite this image on ${someOf(common.map(nameOf))} if it runs later; "mnme cancel ${other.id}" ends it`;
  });
}
