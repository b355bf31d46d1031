import { createHash } from 'node:crypto';
import { v5 as uuidFrom } from 'uuid';
import type { HealthReportEntry } from '../gen/nico/forge.js';

export type Kind = 'compute' | 'switch' | 'power_shelf';

export const FACTORY_VERSION = '1.0.0';

const COMPONENTS: Record<Kind, readonly string[]> = {
  compute: ['BMC', 'HMC', 'BIOS'],
  switch: ['BMC', 'BIOS', 'CPLD'],
  power_shelf: ['PMC', 'PSU'],
};

export interface SimNode {
  /** By installer: what its host runs, and what it will after a restart. */
  software?: Record<string, string>;
  staged?: Record<string, string>;
  isBooting?: boolean;
  /** The report that goes away after so many more restarts. */
  cure?: { restartsLeft: number; source: string };
  readonly id: string;
  /** Such as gpu-r1-01. A node that only RMS has heard of has none. */
  readonly hostname?: string;
  readonly kind: Kind;
  readonly rack: string;
  /** Its position in the whole site, from which its addresses derive. */
  readonly serial: number;
  domain?: string;
  /** The first word of the names of a shelf's components. */
  shelfVendor?: 'LiteOn' | 'Delta';

  /** The components that have been flashed. The others are at the factory's version. */
  flashed?: Record<string, string>;
  nvos: string;
  power: 'on' | 'off';
  /** It runs an image that does not boot. */
  hung?: boolean;
  fabric?: { topology: string; primary: boolean };
  /** The flash under way. It belongs to the device, so it outlives RMS. */
  flash?: { activating: boolean; lostPower: boolean };

  /** NICo's state: a display string for a tray, a lifecycle name for the others. */
  state: string;
  /** By source. */
  reports?: Map<string, HealthReportEntry>;
  /** The id of the tenant's instance. */
  tenant?: string;
  /** A tenant takes this tray whenever NICo allows it. */
  inDemand: boolean;
}

export interface SimRack {
  readonly id: string;
  readonly trays: SimNode[];
  readonly switches: SimNode[];
  readonly shelves: SimNode[];
  readonly nodes: SimNode[];
  state: string;
}

export interface FleetOptions {
  /** Named r1, r2 and so on. Two by default. */
  racks?: number;
  /** An NVL72 by default: 18 trays, 9 switches, 8 shelves. */
  shape?: { trays?: number; switches?: number; shelves?: number };
  /** Racks whose halves are two domains. */
  splitRacks?: readonly string[];
  /** Each list of racks is one domain. */
  joinedRacks?: readonly (readonly string[])[];
  /** The share of trays that tenants occupy, spread evenly from each rack's first tray. Half by default. */
  tenancy?: number;
}

export interface Fleet {
  nodes: Map<string, SimNode>;
  racks: Map<string, SimRack>;
  domains: Map<string, Set<SimNode>>;
}

const ID_PREFIXES: Record<Kind, string> = { compute: 'fm100ht', switch: 'sw100ns', power_shelf: 'ps100rs' };
const NAME_PREFIXES: Record<Kind, string> = { compute: 'gpu', switch: 'nvsw', power_shelf: 'shelf' };

export function buildFleet({ racks = 2, shape, splitRacks, joinedRacks, tenancy = 0.5 }: FleetOptions): Fleet {
  const fleet: Fleet = { nodes: new Map(), racks: new Map(), domains: new Map() };
  for (let number = 1; number <= racks; number++) {
    const id = `r${number}`;
    const trays = addNodes(fleet, id, 'compute', shape?.trays ?? 18);
    const switches = addNodes(fleet, id, 'switch', shape?.switches ?? 9);
    const shelves = addNodes(fleet, id, 'power_shelf', shape?.shelves ?? 8);
    fleet.racks.set(id, { id, trays, switches, shelves, nodes: [...trays, ...switches, ...shelves], state: 'ready' });

    const first = domainId(joinedRacks?.find((joined) => joined.includes(id))?.[0] ?? id);
    const second = splitRacks?.includes(id) ? domainId(`${id}, second half`) : first;
    for (const members of [trays, switches]) {
      members.forEach((node, slot) => joinDomain(fleet, node, slot < members.length / 2 ? first : second));
    }
    trays.forEach((tray, slot) => (tray.inDemand = Math.ceil((slot + 1) * tenancy) > Math.ceil(slot * tenancy)));
  }
  return fleet;
}

export function newNode(id: string, kind: Kind, rack: string, serial: number): SimNode {
  const state = kind === 'compute' ? 'Ready' : 'ready';
  const shelfVendor = kind === 'power_shelf' ? 'LiteOn' : undefined;
  return { id, kind, rack, serial, shelfVendor, state, nvos: FACTORY_VERSION, power: 'on', inDemand: false };
}

export function joinDomain({ domains }: Fleet, node: SimNode, domain: string): void {
  if (node.domain !== undefined) domains.get(node.domain)?.delete(node);
  node.domain = domain;
  domains.set(domain, (domains.get(domain) ?? new Set<SimNode>()).add(node));
}

/** What work on this node physically disturbs, the node included. */
export function disturbedBy({ racks, domains }: Fleet, node: SimNode): SimNode[] {
  const powered = node.kind === 'power_shelf' ? (racks.get(node.rack)?.nodes ?? []) : [node];
  const fabrics = new Set(powered.filter(({ kind }) => kind === 'switch').map(({ domain }) => domain ?? ''));
  return [...new Set([...powered, ...[...fabrics].flatMap((domain) => [...(domains.get(domain) ?? [])])])];
}

export function componentsOf({ kind, shelfVendor }: SimNode): string[] {
  return COMPONENTS[kind].map((name) => `${shelfVendor ?? ''}${name}`);
}

export function installedVersion(node: SimNode, component: string): string {
  return node.flashed?.[component] ?? FACTORY_VERSION;
}

/** From the range that is set aside for benchmarks. Nothing ever dials them. */
export function addressOf({ serial }: SimNode, port: 'bmc' | 'host'): { ip: string; mac: string } {
  const bytes = [(serial >> 16) & 255, (serial >> 8) & 255, serial & 255];
  const hex = bytes.map((byte) => byte.toString(16).padStart(2, '0'));
  const network = port === 'bmc' ? 1 : 2;
  return { ip: `2001:2:0:${network}::${hex[0]}:${hex[1]}${hex[2]}`, mac: `02:00:0${network}:${hex.join(':')}` };
}

function addNodes(fleet: Fleet, rack: string, kind: Kind, amount: number): SimNode[] {
  return Array.from({ length: amount }, (_, slot) => {
    const hash = createHash('sha256').update(`${rack}/${kind}/${slot}`).digest('hex');
    // Base 32 of 256 bits, padded on the right to 260.
    const id = ID_PREFIXES[kind] + BigInt(`0x${hash}0`).toString(32).padStart(52, '0');
    const hostname = `${NAME_PREFIXES[kind]}-${rack}-${String(slot + 1).padStart(2, '0')}`;
    const node = { ...newNode(id, kind, rack, fleet.nodes.size + 1), hostname };
    fleet.nodes.set(id, node);
    return node;
  });
}

function domainId(name: string): string {
  return uuidFrom(name, uuidFrom.DNS);
}
