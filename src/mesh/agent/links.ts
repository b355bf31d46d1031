// Reads the host's links: the management address, and each fabric port's netdev, RDMA port and GID.
import {
  activeMtuFault,
  addressesOf,
  describeMovedGid,
  gidFault,
  interfacesSchema,
  linkFault,
  portStateFault,
  type GidEntry,
  type ManagementIdentity,
  type NetworkInterface,
} from '../../core/mesh/links.js';
import type { FabricPort, RankPlan } from '../../core/mesh/plan.js';
import { messageOf } from '../../core/text.js';
import type { RankConfig } from '../protocol/config.js';
import { runForJson, type Host } from './host.js';

const GID_TABLE_SIZE = 256;

export async function readInterfaces(host: Host): Promise<NetworkInterface[]> {
  return interfacesSchema.parse(await runForJson(host, ['ip', '-j', 'addr', 'show']));
}

/** Throws unless the rank's management address is on its netdev. */
export function managementIdentity(
  interfaces: readonly NetworkInterface[],
  { address, plan }: RankConfig,
): ManagementIdentity {
  const known = addressesOf(interfaces, plan.managementNetdev);
  if (known.includes(address)) return { netdev: plan.managementNetdev, address, known };
  throw new Error(`the management address ${address} is absent from ${plan.managementNetdev}`);
}

/** What is wrong with the port, if anything is. A `full` check also asks the verbs library. */
export async function portFault(
  host: Host,
  interfaces: readonly NetworkInterface[],
  port: FabricPort,
  plan: RankPlan,
  full: boolean,
): Promise<string | undefined> {
  const fault = linkFault(interfaces, port, plan) ?? portStateFault(await readEntry(host, port, 'state'), port);
  if (fault) return fault;

  const wrongGid = await readGid(host, port, plan.gidIndex).then((entry) => gidFault(entry, port), messageOf);
  if (wrongGid) {
    const movedTo = await findGid(host, port);
    const hasMoved = movedTo !== undefined && movedTo !== plan.gidIndex;
    return hasMoved ? describeMovedGid(interfaces, port, plan.gidIndex, movedTo) : wrongGid;
  }
  return full
    ? activeMtuFault(await host.run(['ibv_devinfo', '-d', port.rdmaDevice, '-i', '1']), port, plan)
    : undefined;
}

async function readEntry(host: Host, { rdmaDevice }: FabricPort, name: string): Promise<string> {
  return (await host.readSysfs(`/sys/class/infiniband/${rdmaDevice}/ports/1/${name}`)).trim();
}

async function readGid(host: Host, port: FabricPort, index: number): Promise<GidEntry> {
  const gid = await readEntry(host, port, `gids/${index}`);
  // The attributes of an unused entry cannot be read.
  if (/^[0:]+$/.test(gid)) return { index, gid };
  const attribute = (name: string): Promise<string> => readEntry(host, port, `gid_attrs/${name}/${index}`);
  return { index, gid, netdev: await attribute('ndevs'), type: await attribute('types') };
}

/** The entries are read side by side, because the model is not stopped until the search is over. */
async function findGid(host: Host, port: FabricPort): Promise<number | undefined> {
  const reads = Array.from({ length: GID_TABLE_SIZE }, (_, index) => readGid(host, port, index).catch(() => undefined));
  return (await Promise.all(reads)).find((entry) => entry && !gidFault(entry, port))?.index;
}
