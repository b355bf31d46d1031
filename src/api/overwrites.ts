// Requests for a node keep their order, unless the older one steps aside. It may then run last, and undo the newer one.
import pMap from 'p-map';
import { ANY_RACK, STATE_KEY } from '../app/messages/listing.js';
import { inputOf } from '../app/runs.js';
import type { OperationInput } from '../core/operation/input.js';
import { nameOf } from '../core/operation/record.js';
import { wouldOverwrite } from '../core/request/overwrite.js';
import { imagesOf } from '../core/request/work.js';
import { racksOf } from '../core/site/impact.js';
import { someOf } from '../core/text.js';
import type { Backend } from './backend.js';
import { listRuns } from './visibility.js';

/** Of the newest thousand that wait, so many in the same racks are read. */
const READ_MAX = 50;

export async function findOverwrites(backend: Backend, { impact, work }: OperationInput): Promise<string[]> {
  if (imagesOf(work).length === 0) return [];
  const targets = new Set(impact.filter(({ target }) => target).map(({ id }) => id));
  const racks = new Set([ANY_RACK, ...racksOf(impact)]);
  const query = `WorkflowType = 'maintenance' AND ExecutionStatus = 'Running' AND ${STATE_KEY.name} = 'Scheduled'`;
  const { runs } = await listRuns(backend, query, { pageSize: 1000, pageToken: '' });
  const near = runs.filter((run) => run.racks.some((rack) => racks.has(rack))).slice(0, READ_MAX);
  const waiting = await pMap(near, ({ workflowId }) => inputOf<OperationInput>(backend.temporal, workflowId), {
    concurrency: 8,
  });
  return waiting.flatMap((other) => {
    const common = other.impact.filter(({ id, target }) => target && targets.has(id));
    if (common.length === 0 || !wouldOverwrite(other.work, work)) return [];
    return `operation ${other.id} is waiting, and would overwrite this image on ${someOf(common.map(nameOf))} if it runs later; "mnme cancel ${other.id}" ends it`;
  });
}
