import { nodesToDrain, readsBeforeDrain, stopIfRejected, type DeviceRead } from '../../core/operation/before-drain.js';
import type { Observed } from '../../core/operation/change-outcome.js';
import { resultOf, type NodeRecord } from '../../core/operation/record.js';
import { activityOf, type Change } from '../../core/request/activities.js';
import { callToRead, runInterruptibly } from '../calls.js';
import { subjectOf } from './change-round.js';
import { OperationRun } from './run.js';

/** Reads the devices, and returns the nodes that must be drained: none if the work cannot be done, or need not be. */
export async function checkBeforeDrain(run: OperationRun): Promise<NodeRecord[]> {
  const readings = await readDevices(run);
  if (run.isStopped()) return [];
  return run.has('check-before-drain') ? run.apply(nodesToDrain, readings) : run.op.record.nodes;
}

export async function readDevices(run: OperationRun): Promise<Map<Change, Map<string, Observed | undefined>>> {
  const { nodes } = run.op.record;
  const isThorough = run.has('check-before-drain');
  const firmwareOnly: DeviceRead = {
    change: 'firmware',
    ids: nodes.filter((node) => resultOf(node, 'firmware')).map(({ id }) => id),
  };
  const readings = new Map<Change, Map<string, Observed | undefined>>();

  // One after another, so that a refused login is tried only once.
  for (const { change, ids } of isThorough
    ? readsBeforeDrain(run.op)
    : [firmwareOnly].filter(({ ids }) => ids.length > 0)) {
    const found = await runInterruptibly(run.isStopped, () =>
      callToRead('readNodes', `Read the nodes for ${activityOf(change)}`, { ...subjectOf(run, change), ids }),
    );
    if (!found) break;
    run.apply(stopIfRejected, found);
    if ('nodes' in found) readings.set(change, new Map(found.nodes.map(({ id, observed }) => [id, observed])));
  }
  return readings;
}
