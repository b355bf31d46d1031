// Reads the host's links: the management address, and each fabric port's netdev, RDMA port and GID.
import {
  activeMtuFault,
  activeMtuIn,
  addressesOf,
  describeMovedGid,
  gidFault,
  interfacesSchema,
  linkFault,
  portStateFault,
  type CheckedPort,
  type GidEntry,
  type ManagementIdentity,
  type NetworkInterface,
} from '../../core/mesh/links.js';
import { routesSchema, type Route } from '../../core/mesh/routes.js';
import { messageOf } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import { runForJson, type Host } from './host.js';

export const RDMA_DEVICES = '/sys/class/infiniband';
const GID_TABLE_SIZE = 256;

export async function readInterfaces(host: Host): Promise<NetworkInterface[]> {
  return interfacesSchema.parse(await runForJson(host, ['ip', '-j', 'addr', 'show']));
}

export async function readRoutes(host: Host): Promise<Route[]> {
  return routesSchema.parse(await runForJson(host, ['ip', '-j', '-4', 'route', 'show', 'table', 'all']));
}

/** Throws unless the rank's management address is on its netdev. */
export function managementIdentity(
  interfaces: readonly NetworkInterface[],
  { address, links: { managementNetdev: netdev } }: RankConfig,
): ManagementIdentity {
  const known = addressesOf(interfaces, netdev);
  if (known.includes(address)) return { netdev, address, known };
  throw new Error(`the management address ${address} is absent from ${netdev}`);
}

/** What is wrong with the port, if anything is. A `full` check also asks the verbs library. */
export async function portFault(
  host: Host,
  interfaces: readonly NetworkInterface[],
  port: CheckedPort,
  full: boolean,
): Promise<string | undefined> {
  const { rdmaDevice, gidIndex } = port;
  const fault = linkFault(interfaces, port) ?? portStateFault(await readEntry(host, rdmaDevice, 'state'), port);
  if (fault) return fault;

  const wrongGid = await readGid(host, rdmaDevice, gidIndex).then((entry) => gidFault(entry, port), messageOf);
  if (wrongGid) {
    const movedTo = (await readGidTable(host, rdmaDevice)).find((entry) => !gidFault(entry, port))?.index;
    const hasMoved = movedTo !== undefined && movedTo !== gidIndex;
    return hasMoved ? describeMovedGid(interfaces, port, gidIndex, movedTo) : wrongGid;
  }
  return full ? activeMtuFault(await readActiveMtu(host, rdmaDevice), port) : undefined;
}

export async function readActiveMtu(host: Host, rdmaDevice: string): Promise<number | undefined> {
  return activeMtuIn(await host.run(['ibv_devinfo', '-d', rdmaDevice, '-i', '1']));
}

/** The entries that can be read. They are read side by side, because a model is not stopped until that is over. */
export async function readGidTable(host: Host, rdmaDevice: string): Promise<GidEntry[]> {
  const reads = Array.from({ length: GID_TABLE_SIZE }, (_, index) => readGid(host, rdmaDevice, index).catch(() => []));
  return (await Promise.all(reads)).flat();
}

async function readEntry(host: Host, rdmaDevice: string, name: string): Promise<string> {
  return (await host.readSysfs(`${RDMA_DEVICES}/${rdmaDevice}/ports/1/${name}`)).trim();
}

async function readGid(host: Host, rdmaDevice: string, index: number): Promise<GidEntry> {
  const gid = await readEntry(host, rdmaDevice, `gids/${index}`);
  // The attributes of an unused entry cannot be read.
  if (/^[0:]+$/.test(gid)) return { index, gid };
  const attribute = (name: string): Promise<string> => readEntry(host, rdmaDevice, `gid_attrs/${name}/${index}`);
  return { index, gid, netdev: await attribute('ndevs'), type: await attribute('types') };
}
