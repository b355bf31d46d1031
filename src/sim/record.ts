import type { Kind } from './fleet.js';

export type MutationKind =
  | 'firmware'
  | 'nvos'
  | 'power-off'
  | 'power-on'
  | 'power-cycle'
  | 'fabric'
  | 'bmc-reset'
  | 'aux-cycle'
  | 'install'
  | 'power-cut'
  | 'cold-reboot';

/** RMS or a BMC began to change a device. A job that finds nothing to do, or that cannot get its image, makes none. */
export interface Mutation {
  type: 'mutation';
  kind: MutationKind;
  node: string;
  nodeKind: Kind;
  rack: string;
  /** The image's version, or the fabric's topology. */
  version?: string;
  /** Absent for power, which takes no time. */
  jobId?: string;
  /** On a BMC: the parts of the image that it wrote, or that it was to activate. */
  image?: string;
  /** A power action that the device did not carry out. */
  isRefused?: boolean;
  /** The operations whose marks were on the node. */
  operations: string[];
  /** The disturbed nodes that had a tenant. */
  inUse: string[];
  /** The disturbed nodes that lacked the operation's mark. Empty for a node that NICo does not know. */
  unmarked: string[];
}

export type Happening =
  | Mutation
  /** A mark is lifted by another tool, and removed by mnme. */
  | { type: 'mark-placed' | 'mark-removed' | 'mark-lifted'; node: string; nodeKind: Kind; operation: string }
  /** A client of NICo removed or overwrote a report that is not one of mnme's marks. */
  | { type: 'foreign-report-removed'; node: string; source: string }
  | { type: 'tenant-arrived' | 'tenant-left' | 'tenant-evicted'; node: string }
  /** The device finished, whether or not RMS still remembers the job. */
  | { type: 'job-ended'; node: string; jobId: string; outcome: 'completed' | 'unchanged' | 'failed' };

/** `at` is in milliseconds since the epoch. */
export type SiteEvent = Happening & { at: number };
