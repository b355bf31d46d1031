// What each activity applies to and disturbs. No trait has a default, so a new row must answer every question.
import { NODE_KINDS, type NodeKind } from '../site/node.js';

interface Traits {
  /** Its field in the API's `MaintenanceActivityConfig`. */
  field: string;
  kinds: readonly NodeKind[];
  /** A `job` must not lose its node's power. `power` is cut, so it must not come under another's job. */
  disturbs: 'job' | 'power';
  /** It acts on a fabric whole, so the inventory must know the fabric, and one failed switch stops it on the rest. */
  spansFabric: boolean;
  /** It is one job for all the nodes of a rack, so a request names whole racks, and one faulty node stops it. */
  spansRack: boolean;
  /** It installs what a manifest names. A node that runs that already is skipped, and a rollout can be taken back. */
  hasImage: boolean;
  /** Reading a node tells whether it still needs the activity. */
  leavesProof: boolean;
  needsRms: boolean;
  /** It only states what is wanted, so it may be sent again when its outcome, or that of an earlier job, is unknown. */
  isRepeatable: boolean;
  /** On these, RMS ends its job only when the result is in effect, so a read-back that differs is a failure at once. */
  settlesOn: readonly NodeKind[];
  /** Its calls to the updater, with their titles. Each is made on the nodes where the one before succeeded. */
  changes: Record<string, string>;
}

/** In the order in which they run. */
const TABLE = {
  firmware: {
    field: 'firmware_upgrade',
    kinds: NODE_KINDS,
    disturbs: 'job',
    spansFabric: false,
    spansRack: false,
    hasImage: true,
    leavesProof: true,
    needsRms: false,
    isRepeatable: false,
    settlesOn: ['compute', 'switch'],
    changes: { firmware: 'Flash firmware' },
  },
  nvos: {
    field: 'nvos_update',
    kinds: ['switch'],
    disturbs: 'job',
    spansFabric: false,
    spansRack: false,
    hasImage: true,
    leavesProof: true,
    needsRms: true,
    isRepeatable: false,
    settlesOn: ['switch'],
    changes: { nvos: 'Install NVOS' },
  },
  power: {
    field: 'power_sequence',
    kinds: ['compute'],
    disturbs: 'power',
    spansFabric: false,
    spansRack: false,
    hasImage: false,
    leavesProof: false,
    needsRms: false,
    isRepeatable: false,
    settlesOn: [],
    // A restart in one call could not be told from one that never came.
    changes: { 'power-off': 'Power off', 'power-on': 'Power on' },
  },
  'cold-reboot': {
    field: 'cold_reboot',
    kinds: NODE_KINDS,
    disturbs: 'power',
    spansFabric: false,
    spansRack: true,
    hasImage: false,
    leavesProof: false,
    needsRms: true,
    isRepeatable: false,
    settlesOn: [],
    changes: { 'cold-reboot': 'Reboot the rack from cold' },
  },
  nmx: {
    field: 'configure_nmx_cluster',
    kinds: ['switch'],
    disturbs: 'job',
    spansFabric: true,
    spansRack: false,
    hasImage: false,
    leavesProof: true,
    needsRms: true,
    isRepeatable: true,
    settlesOn: [],
    changes: { nmx: 'Configure the fabric' },
  },
} as const satisfies Record<string, Traits>;

type Table = typeof TABLE;
export type Activity = keyof Table;
export type ImageActivity = { [Name in Activity]: Table[Name]['hasImage'] extends true ? Name : never }[Activity];
/** One kind of call to the updater, which is read back by itself. */
export type Change = { [Name in Activity]: keyof Table[Name]['changes'] }[Activity];

export const TRAITS: Record<Activity, Traits> = TABLE;
export const ACTIVITIES = Object.keys(TABLE) as readonly Activity[];

export function isImage(activity: Activity): activity is ImageActivity {
  return TRAITS[activity].hasImage;
}

export function changesOf(activity: Activity): [Change, ...Change[]] {
  return Object.keys(TRAITS[activity].changes) as [Change, ...Change[]];
}

export function activityOf(change: Change): Activity {
  return ACTIVITIES.find((activity) => change in TRAITS[activity].changes) as Activity;
}

export function traitsOf(change: Change): Traits {
  return TRAITS[activityOf(change)];
}

/** Those of the nodes on which one of the activities acts together with the rest of their fabric. */
export function inFabricWork<Node extends { kind: NodeKind }>(
  activities: readonly Activity[],
  nodes: readonly Node[],
): Node[] {
  const kinds = activities.flatMap((activity) => (TRAITS[activity].spansFabric ? TRAITS[activity].kinds : []));
  return nodes.filter(({ kind }) => kinds.includes(kind));
}
