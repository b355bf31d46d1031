// The order of the work on the hardware.
import { CUTTING, FLASHING } from '../ledger/claim.js';
import type { Activity } from '../request/request.js';
import { dependentsOf } from './causes.js';
import type { Change } from './change-outcome.js';
import { resultOf, type NodeRecord, type OperationRecord } from './record.js';

/** One activity on some nodes, for which the ledger is asked once. */
export interface Stage {
  activity: Activity;
  nodes: NodeRecord[];
  /** Made in this order, each on the nodes where the one before succeeded. */
  changes: Change[];
  oneAtATime?: boolean;
}

/** Firmware, NVOS, power, NMX. Shelves are flashed one at a time and never beside other nodes, as they feed them. */
export function stagesOf(nodes: readonly NodeRecord[]): Stage[] {
  const isShelf = ({ kind }: NodeRecord): boolean => kind === 'power_shelf';
  const stages: Stage[] = [
    { activity: 'firmware', changes: ['firmware'], nodes: nodes.filter((node) => !isShelf(node)) },
    { activity: 'firmware', changes: ['firmware'], nodes: nodes.filter(isShelf), oneAtATime: true },
    { activity: 'nvos', changes: ['nvos'], nodes: [...nodes] },
    { activity: 'power', changes: ['power-off', 'power-on'], nodes: [...nodes] },
    { activity: 'nmx', changes: ['nmx'], nodes: [...nodes] },
  ];
  return stages
    .map((stage) => ({ ...stage, nodes: stage.nodes.filter((node) => isPending(node, stage.activity)) }))
    .filter((stage) => stage.nodes.length > 0);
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
  return ({ id }) => (!reached.has(id) ? 0 : hasShelf || activity === 'power' ? CUTTING : FLASHING);
}
