// The order of the work on the hardware.
import { CUTTING, FLASHING } from '../ledger/claim.js';
import { ACTIVITIES, changesOf, TRAITS, type Activity, type Change } from '../request/activities.js';
import { dependentsOf } from './causes.js';
import { resultOf, type NodeRecord, type OperationRecord } from './record.js';

/** One activity on some nodes, for which the ledger is asked once. */
export interface Stage {
  activity: Activity;
  nodes: NodeRecord[];
  /** Made in this order, each on the nodes where the one before succeeded. */
  changes: Change[];
  oneAtATime?: boolean;
}

/** Shelves are worked on one at a time and never beside other nodes, as they feed them. */
export function stagesOf(nodes: readonly NodeRecord[]): Stage[] {
  const isShelf = ({ kind }: NodeRecord): boolean => kind === 'power_shelf';
  return ACTIVITIES.flatMap((activity): Stage[] => {
    const pending = nodes.filter((node) => isPending(node, activity));
    const changes = changesOf(activity);
    if (TRAITS[activity].spansRack) return [{ activity, changes, nodes: pending }];
    return [
      { activity, changes, nodes: pending.filter((node) => !isShelf(node)) },
      { activity, changes, nodes: pending.filter(isShelf), oneAtATime: true },
    ];
  }).filter((stage) => stage.nodes.length > 0);
}

export function batchesOf({ nodes, oneAtATime }: Stage): NodeRecord[][] {
  return oneAtATime ? nodes.map((node) => [node]) : [nodes];
}

function isPending(node: NodeRecord, activity: Activity): boolean {
  return resultOf(node, activity)?.outcome === 'pending';
}

/** What the stage does to each node, as the ledger's flags. A shelf's flash may cut the power of all that it feeds. */
export function flagsFor(record: OperationRecord, { activity, nodes }: Stage): (node: NodeRecord) => number {
  const hasShelf = nodes.some(({ kind }) => kind === 'power_shelf');
  const reached = new Set(hasShelf ? dependentsOf(record, nodes).keys() : nodes.map(({ id }) => id));
  const flag = hasShelf ? CUTTING : { job: FLASHING, power: CUTTING }[TRAITS[activity].disturbs];
  return ({ id }) => (reached.has(id) ? flag : 0);
}
