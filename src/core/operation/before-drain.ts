// What can be learnt from the devices before anyone is asked to leave them.
import { ACTIVITIES, changesOf, isImage, type Activity, type Change } from '../request/activities.js';
import { namesIn } from '../request/request.js';
import { isWithoutUpdater, type Work } from '../request/work.js';
import { dependentsOf, recordResult } from './causes.js';
import { clipDetail, type Observed } from './change-outcome.js';
import { leaveAlone, type NodeReading, type Readings } from './change.js';
import { requestStop, type Operation } from './operation.js';
import { expectToEmpty } from './patience.js';
import type { NodeRecord, Result } from './record.js';
import { tiedTo } from './together.js';

export interface DeviceRead {
  change: Change;
  ids: string[];
}

/** Every image is compared, and every other target is read once, which tries its login. */
export function readsBeforeDrain({ record }: Operation): DeviceRead[] {
  const isRead = (node: NodeRecord, activity: Activity): boolean => {
    const pending = node.results.filter(({ outcome }) => outcome === 'pending').map(({ activity }) => activity);
    return isImage(activity) ? pending.includes(activity) : pending[0] === activity;
  };
  return ACTIVITIES.map((activity) => ({
    change: changesOf(activity)[0],
    ids: record.nodes.filter((node) => isRead(node, activity)).map(({ id }) => id),
  })).filter(({ ids }) => ids.length > 0);
}

/** Why the node's steps cannot be planned. That is no matter for one that needs no image. */
export function faultInPlan({ firmware }: Work, { observed, plan }: NodeReading): string | undefined {
  const needsImage = firmware?.force || (observed?.matches !== 'fully' && !observed?.newer);
  return needsImage && plan?.ok === false ? plan.error : undefined;
}

/** An updater would fail such work only later, with the nodes drained. */
export function stopIfRejected(op: Operation, found: Readings): void {
  for (const reading of 'nodes' in found ? found.nodes : []) {
    const { id, by, rejection, loginRefused } = reading;
    const why = rejection ?? faultInPlan(op.input.work, reading);
    if (!why) continue;
    const what = by ? `${id} cannot take this work` : `RMS rejects the manifest for ${id}`;
    return requestStop(
      op,
      'failed',
      `${loginRefused ? `${id} refused the login, which is not tried again` : what}: ${why}`,
    );
  }
}

/**
 * Settles the targets that need no drain: those that would go back to an older version, and those whose only work is an
 * image that they run already. Returns the nodes that the other work still needs.
 */
export function nodesToDrain(
  op: Operation,
  readings: ReadonlyMap<Change, ReadonlyMap<string, Observed | undefined>>,
): NodeRecord[] {
  const { record, input } = op;
  const { repairs, dangerSkipConflictExclusion, extraSafeguardNodes } = input.request;
  // Beside another job, or after a failed one, a version that matches proves nothing.
  const isSoleHolder = repairs.length === 0 && !dangerSkipConflictExclusion;
  const isPending = ({ outcome }: Result): boolean => outcome === 'pending';

  for (const node of record.nodes) {
    const observed = ({ activity }: Result): Observed | undefined =>
      isImage(activity) && !(activity === 'firmware' && input.work.firmware?.force)
        ? readings.get(changesOf(activity)[0])?.get(node.id)
        : undefined;
    const pending = node.results.filter(isPending);
    const newer = readings.get('firmware')?.get(node.id)?.newer;
    const isCurrent = isSoleHolder && pending.every((result) => observed(result)?.matches === 'fully');
    if (newer)
      for (const one of tiedTo(op, node))
        leaveAlone(op, one, one === node ? newer : clipDetail(`${node.id} is ${newer}`));
    for (const result of isCurrent ? pending : []) {
      const { version } = observed(result) ?? {};
      recordResult(node, input.work, {
        ...result,
        outcome: 'succeeded',
        before: version,
        after: version,
        detail: 'already up to date',
      });
    }
  }
  if (!isSoleHolder || isWithoutUpdater(input.work)) return record.nodes;

  const working = record.nodes.filter(({ results }) => results.some(isPending));
  if (working.length === 0) return [];
  const settled = record.nodes.filter(
    ({ results }) => results.some(({ outcome }) => outcome !== 'skipped') && !results.some(isPending),
  );
  const extraNames = new Set(namesIn(extraSafeguardNodes));
  const extras = record.nodes.filter(({ id, rack }) => extraNames.has(id) || extraNames.has(rack ?? ''));
  const [spared, needed] = [dependentsOf(record, settled), dependentsOf(record, [...working, ...extras])];
  return record.nodes.filter(({ id }) => needed.has(id) || !spared.has(id));
}

/** Notes what `nodesToDrain` would return. Work that holds no node yet can prove nothing, so this settles no target. */
export function foreseeDrain(op: Operation, readings: Parameters<typeof nodesToDrain>[1]): void {
  const record = JSON.parse(JSON.stringify(op.record)) as Operation['record'];
  expectToEmpty(op, nodesToDrain({ ...op, record, effects: [] }, readings));
}
