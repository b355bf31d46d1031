// `mnme mesh init`: a rank's service config, from the host's own addresses and RDMA devices.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { LISTED_SCHEMA } from '../../core/mesh/config-files.js';
import { addressesOf, mappedAddress, type NetworkInterface } from '../../core/mesh/links.js';
import { hostAddress, RANKS_MAX, RANKS_MIN, type ListedPort } from '../../core/mesh/listed-ranks.js';
import { clip, messageOf } from '../../core/text.js';
import { runForJson, type Host } from '../../mesh/agent/host.js';
import { RDMA_DEVICES, readActiveMtu, readGidTable, readInterfaces } from '../../mesh/agent/links.js';
import { KEY_BYTES, rankConfigFrom, readKey } from '../../mesh/protocol/config.js';
import { sign } from '../../mesh/protocol/signing.js';
import { refused } from '../exit.js';

const KEY_FILE = 'mesh.key';

export interface InitOptions {
  config: string;
  ranks: string;
  name: string;
  unit?: string;
  container?: string;
  command: string[];
  port?: string[];
}

/** Returns what to tell the operator. If it throws, it has written no file. */
export async function writeRankConfig(options: InitOptions, host: Host): Promise<string[]> {
  const { config, name } = options;
  const addresses = parseRanks(options.ranks);
  const model = await describeModel(options, host);
  if (existsSync(config)) throw new Error(`${config} exists already; move it away to write a new one`);

  const interfaces = await readInterfaces(host);
  const { rank, netdev } = findOwnRank(addresses, interfaces);
  const { ports, leftOut } = await findPorts(host, interfaces, netdev, options.port);
  const ranks = addresses.map((management_address, index) => ({
    management_address,
    ...(index === rank && { management_netdev: netdev, ports }),
  }));

  const keyFile = join(dirname(config), KEY_FILE);
  const isNewKey = !existsSync(keyFile);
  if (isNewKey && rank > 0)
    throw new Error(`this is rank ${rank}: run this on rank 0 first, and copy its ${keyFile} here`);
  mkdirSync(dirname(config), { recursive: true, mode: 0o755 });
  if (isNewKey) writeFileSync(keyFile, randomBytes(KEY_BYTES), { mode: 0o600, flag: 'wx' });
  try {
    // From the key, so that the ranks agree on it with nothing else to copy.
    const epoch = sign(readKey(keyFile, 'the key'), `epoch of ${name}`).slice(0, 32);
    const service = { schema: LISTED_SCHEMA, name, rank, key_file: KEY_FILE, epoch, ...model, ranks };
    rankConfigFrom(service, config);
    writeFileSync(config, `${JSON.stringify(service, null, 2)}\n`, { mode: 0o644, flag: 'wx' });
  } catch (error) {
    if (isNewKey) rmSync(keyFile);
    throw error;
  }
  return [
    `Wrote ${config} for rank ${rank} of ${addresses.length}, managed over ${netdev}.`,
    ...ports.map(
      (port) => `  ${port.netdev}: ${port.address}, GID ${port.gid_index} of ${port.rdma_device}, MTU ${port.mtu}`,
    ),
    ...leftOut.map((reason) => `  Left out: ${reason}.`),
    ...(isNewKey ? [`Made ${keyFile}. Copy it to every other rank, and run this same command there.`] : []),
    'Next, run: mnme mesh check',
  ];
}

function parseRanks(text: string): string[] {
  const addresses = text.split(/[\s,]+/).filter(Boolean);
  const wrong = addresses.find((address) => !hostAddress.safeParse(address).success);
  if (wrong) throw refused(`--ranks: ${clip(wrong, 64)} is not an IPv4 address`);
  if (addresses.length >= RANKS_MIN && addresses.length <= RANKS_MAX && new Set(addresses).size === addresses.length) {
    return addresses;
  }
  throw refused(`--ranks: give ${RANKS_MIN} to ${RANKS_MAX} different addresses`);
}

async function describeModel({ unit, container, command }: InitOptions, host: Host): Promise<Record<string, unknown>> {
  if ([unit, container, command[0]].filter(Boolean).length !== 1) {
    throw refused('name the model in one way: --unit, --container, or a command after --');
  }
  if (unit) return { model_unit: unit.endsWith('.service') ? unit : `${unit}.service` };
  if (!container) return { model_command: command };
  const output = await runForJson(host, ['docker', 'container', 'inspect', '--', container]);
  const [{ Id, Image }] = z.tuple([z.object({ Id: z.string(), Image: z.string() })]).parse(output);
  return { container_id: Id, container_image: Image };
}

function findOwnRank(addresses: string[], interfaces: NetworkInterface[]): { rank: number; netdev: string } {
  const [own, ...others] = interfaces.flatMap(({ ifname: netdev }) =>
    addressesOf(interfaces, netdev).flatMap((address) =>
      addresses.includes(address) ? { rank: addresses.indexOf(address), netdev } : [],
    ),
  );
  if (own && others.length === 0) return own;
  throw new Error(
    `--ranks: this host must have exactly one of the addresses, and has ${own ? others.length + 1 : 'none'}`,
  );
}

async function findPorts(
  host: Host,
  interfaces: NetworkInterface[],
  managementNetdev: string,
  wanted?: string[],
): Promise<{ ports: ListedPort[]; leftOut: string[] }> {
  const devices = await host.listSysfs(RDMA_DEVICES).catch((cause) => {
    throw new Error('this host has no RDMA devices', { cause });
  });
  const ports: ListedPort[] = [];
  const leftOut: string[] = [];
  for (const device of devices.sort()) {
    const found = await portsOfDevice(host, interfaces, device);
    if (found.length === 0) leftOut.push(`${device} has no RoCE v2 GID of an IPv4 address`);
    for (const { link, ...port } of found.filter(({ link }) => wanted?.includes(link.ifname) ?? true)) {
      if (link.ifname === managementNetdev) leftOut.push(`${link.ifname} is the management netdev`);
      else if (!link.flags.includes('LOWER_UP')) leftOut.push(`${link.ifname} has no carrier`);
      else {
        const roce_mtu = (await readActiveMtu(host, device).catch(needsVerbs)) as ListedPort['roce_mtu'];
        ports.push({
          netdev: link.ifname,
          rdma_device: device,
          ...port,
          mac: link.address ?? '',
          mtu: link.mtu,
          roce_mtu,
        });
      }
    }
  }
  const why = leftOut.map((reason) => `; ${reason}`).join('');
  const missing = wanted?.find((name) => !ports.some(({ netdev }) => netdev === name));
  if (missing) throw new Error(`--port: ${clip(missing, 64)} is not a RoCE port that is up${why}`);
  if (ports.length === 0) throw new Error(`this host has no RoCE port that is up${why}`);
  return { ports, leftOut };
}

function needsVerbs(error: unknown): never {
  throw new Error(`cannot read the RoCE MTU, for which ibv_devinfo must be installed: ${messageOf(error)}`);
}

/** One for each netdev on the device, such as a VLAN, with the first GID that an address of it has. */
async function portsOfDevice(
  host: Host,
  interfaces: NetworkInterface[],
  device: string,
): Promise<{ link: NetworkInterface; address: string; gid_index: number }[]> {
  const gids = (await readGidTable(host, device)).filter(({ type }) => type === 'RoCE v2');
  return interfaces.flatMap((link) => {
    const addresses = addressesOf(interfaces, link.ifname);
    const [first] = gids.flatMap(({ gid, netdev, index }) => {
      const address = mappedAddress(gid) ?? '';
      return netdev === link.ifname && addresses.includes(address) ? { link, address, gid_index: index } : [];
    });
    return first ?? [];
  });
}
