// Judges what the kernel says of a rank's interfaces and RDMA ports.
import { z } from 'zod';

export interface FabricPort {
  netdev: string;
  rdmaDevice: string;
  address: string;
  mac: string;
}

/** One of the rank's own ports, with all that is expected of it. */
export interface CheckedPort extends FabricPort {
  mtu: number;
  roceMtu: number;
  gidIndex: number;
}

export interface RankLinks {
  managementNetdev: string;
  ports: CheckedPort[];
}

/** The output of `ip -j addr show`. */
export const interfacesSchema = z.array(
  z.object({
    ifname: z.string(),
    flags: z.array(z.string()),
    mtu: z.number(),
    address: z.string().optional(),
    addr_info: z
      .array(z.object({ family: z.string(), local: z.string(), prefixlen: z.number() }).partial())
      .default([]),
  }),
);
export type NetworkInterface = z.infer<typeof interfacesSchema>[number];

/** What start-up saw on the management netdev, which is what a later loss is compared with. */
export interface ManagementIdentity {
  netdev: string;
  address: string;
  /** Every IPv4 address that the netdev had, ours included. */
  known: string[];
}

export type ManagementReading = { state: 'present' } | { state: 'absent' | 'mismatch'; detail: string };

export function addressesOf(interfaces: readonly NetworkInterface[], netdev: string): string[] {
  const entries = interfaces.find(({ ifname }) => ifname === netdev)?.addr_info ?? [];
  return entries.flatMap(({ family, local }) => (family === 'inet' && local ? [local] : []));
}

/** An address that has gone is an outage. One that has moved or been replaced means that the host was reconfigured. */
export function judgeManagementAddress(
  interfaces: readonly NetworkInterface[],
  identity: ManagementIdentity,
): ManagementReading {
  const { netdev, address, known } = identity;
  const present = addressesOf(interfaces, netdev);
  if (present.includes(address)) return { state: 'present' };

  const elsewhere = interfaces.find(({ ifname }) => addressesOf(interfaces, ifname).includes(address));
  if (elsewhere) return { state: 'mismatch', detail: `${address} is on ${elsewhere.ifname}, not on ${netdev}` };
  // A DHCP client that gets no answer may give itself a link-local address. That is part of the outage.
  const stranger = present.find((other) => !known.includes(other) && !other.startsWith('169.254.'));
  if (stranger) return { state: 'mismatch', detail: `${netdev} has ${stranger} in place of ${address}` };
  return { state: 'absent', detail: `${address} is absent from ${netdev}` };
}

export function linkFault(
  interfaces: readonly NetworkInterface[],
  { netdev, mac, address, mtu }: CheckedPort,
): string | undefined {
  const link = interfaces.find(({ ifname }) => ifname === netdev);
  if (!link) return `${netdev} does not exist`;
  if (!link.flags.includes('UP')) return `${netdev} is down`;
  if (!link.flags.includes('LOWER_UP')) return `${netdev} has no carrier`;
  if (link.mtu !== mtu) return `${netdev} has MTU ${link.mtu}, not ${mtu}`;
  if (link.address?.toLowerCase() !== mac) return `${netdev} has MAC ${link.address}, not ${mac}`;
  if (!addressesOf(interfaces, netdev).includes(address)) return `${netdev} lacks the address ${address}`;
  return undefined;
}

/** Judges the sysfs entry `state` of an RDMA port. */
export function portStateFault(state: string, { rdmaDevice }: FabricPort): string | undefined {
  return state.endsWith(': ACTIVE') ? undefined : `the port of ${rdmaDevice} is not active (${state})`;
}

/** One entry of an RDMA port's GID table. An unused one has no attributes. */
export interface GidEntry {
  index: number;
  gid: string;
  netdev?: string;
  type?: string;
}

export function gidFault({ index, gid, netdev, type }: GidEntry, port: FabricPort): string | undefined {
  const slot = `GID ${index} of ${port.rdmaDevice}`;
  if (mappedAddress(gid) !== port.address) return `${slot} is ${gid}, not ::ffff:${port.address}`;
  if (netdev !== port.netdev) return `${slot} belongs to ${netdev ?? 'no netdev'}, not ${port.netdev}`;
  if (type !== 'RoCE v2') return `${slot} is ${type ?? 'of no type'}, not RoCE v2`;
  return undefined;
}

/** The kernel gives an address the first free entries of the table, so adding it again fills the gap. */
export function describeMovedGid(
  interfaces: readonly NetworkInterface[],
  { rdmaDevice, netdev, address }: FabricPort,
  from: number,
  to: number,
): string {
  const entries = interfaces.find(({ ifname }) => ifname === netdev)?.addr_info;
  const target = `${address}/${entries?.find(({ local }) => local === address)?.prefixlen ?? 'PREFIX'} dev ${netdev}`;
  const cure = `with the model stopped, run "ip addr del ${target}; ip addr add ${target}"`;
  return `the GID of ${rdmaDevice} has moved from index ${from} to index ${to}; to put it back, ${cure}`;
}

/** Whether a fault, as this rank or a peer words it, is one that no waiting mends. */
export function isMovedGid(fault: string): boolean {
  return /the GID of \S+ has moved/.test(fault);
}

/** The IPv4 address inside an IPv4-mapped IPv6 one, written in full or shortened. */
export function mappedAddress(gid: string): string | undefined {
  const [, rest] = /^(?:::|(?:0{1,4}:){5})ffff:(.+)$/i.exec(gid) ?? [];
  if (!rest?.includes(':')) return rest;
  const groups = rest.split(':').map((group) => parseInt(group, 16));
  return groups.flatMap((group) => [group >> 8, group & 0xff]).join('.');
}

/** From the output of `ibv_devinfo`. */
export function activeMtuIn(output: string): number | undefined {
  const [found, ...others] = output.matchAll(/^\s*active_mtu:\s+(\d+) \(\d+\)\s*$/gm);
  return found && others.length === 0 ? Number(found[1]) : undefined;
}

export function activeMtuFault(active: number | undefined, { rdmaDevice, roceMtu }: CheckedPort): string | undefined {
  return active === roceMtu ? undefined : `${rdmaDevice} has active MTU ${active ?? 'unknown'}, not ${roceMtu}`;
}
