export const NODE_KINDS = ['compute', 'switch', 'power_shelf'] as const;
export type NodeKind = (typeof NODE_KINDS)[number];

/** As much of a node as a guard, or the price of a drain, needs. */
export interface NodeRef {
  id: string;
  kind: NodeKind;
  hostname?: string;
  /** Where the inventory or a scheduler says. Otherwise a tray has the site's gpusPerTray. */
  gpus?: number;
}

/** A node as the inventory describes it. */
export interface SiteNode extends NodeRef {
  rack?: string;
  /** Its NVLink domain. */
  domain?: string;
  /** RMS's name for the hardware, such as COMPUTE_GB200_NVIDIA. */
  type?: string;
  bmcIp?: string;
  bmcMac?: string;
  bmcPort?: number;
  /** The SHA-256 of its BMC's certificate, in lower-case hexadecimal. */
  bmcSha256?: string;
  /** Its BMC's entry in credentials.logins. Without one, credentials.bmc. */
  login?: string;
  /** Without one, RMS. */
  updater?: 'redfish';
  /** A switch's NVOS address, or a tray's host address. */
  hostIp?: string;
  hostMac?: string;
  /** Shared-fate groups: work on one member disturbs them all. */
  groups: string[];
  /** The inventory's other columns that the site file names. One that is empty for this node is left out. */
  labels?: Record<string, string>;
  /** For a power shelf that does not feed just its own rack: the racks and nodes that it feeds. */
  feeds?: string[];
}

export function isHostname(name: string): boolean {
  return /^\w[\w.-]{0,252}$/.test(name);
}

export function gpusIn(nodes: readonly NodeRef[], gpusPerTray: number): number {
  return nodes.reduce((sum, { kind, gpus = gpusPerTray }) => (kind === 'compute' ? sum + gpus : sum), 0);
}
