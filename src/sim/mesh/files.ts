// The files of a four-rank ring or of ranks behind a switch, with a stand-in for the marker and one for the model.
import { createHash, randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const RING: readonly number[] = [0, 1, 2, 3];
export const MANAGEMENT_NETDEV = 'enP7s7';
export const MTU = 9000;
export const GID_INDEX = 3;

export interface SimulatedPort {
  /** Ports with the same one are joined by a cable or a switch. */
  segment: string;
  netdev: string;
  rdmaDevice: string;
  address: string;
  mac: string;
}

interface RingPort extends SimulatedPort {
  clockwise: boolean;
  pciFunction: number;
}

export interface SimulatedRank {
  rank: number;
  address: string;
  ports: SimulatedPort[];
  /** Its service config. */
  config: string;
  stateDir: string;
}

export interface MeshOptions {
  folder: string;
  /** Whether the config lists the ranks, on a switched fabric that is only watched. Otherwise they are a ring of four. */
  switched?: boolean;
  addresses: string[];
  /** Keys to add to every service config. */
  service: Record<string, unknown>;
  routeStrategy?: string;
}

const MARKER = `#!/bin/sh
echo '{"attached": true, "managed": true, "lifetime_seconds": null}'
trap 'exit 0' TERM INT
while :; do sleep 3600 & wait; done
`;

/** It notes its start and a SIGTERM, so that a planned stop can be told from a kill. */
const MODEL = `#!/bin/sh
trap 'echo "terminated $$" >> "$1"; exit 0' TERM
echo "started $$" >> "$1"
while :; do sleep 3600 & wait; done
`;

export function writeMeshFiles({ folder, switched, addresses, service, routeStrategy }: MeshOptions): SimulatedRank[] {
  const write = (name: string, content: string | Buffer, mode = 0o600): string => {
    writeFileSync(join(folder, name), content, { mode });
    return join(folder, name);
  };
  const json = (name: string, value: unknown): string => write(name, `${JSON.stringify(value, null, 2)}\n`);

  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const epoch = randomBytes(16).toString('hex');
  // Every rank sees the others' markers here, as real hosts do not, so no two may share a device name.
  const suffix = (rank: number): string => `_${epoch.slice(0, 6)}r${rank}`;
  const ringPorts = RING.map((rank) => portsInRing(rank, suffix(rank)));
  const ports = switched ? addresses.map((_, rank) => portsOnSwitch(rank, suffix(rank))) : ringPorts;
  write('mesh.key', randomBytes(32));
  const model = write('model', MODEL, 0o700);
  if (!switched) {
    json('topology.json', topology(ringPorts, routeStrategy));
    json('site.json', site(addresses, write('marker', MARKER, 0o700)));
  }
  const fabric = switched
    ? { schema: 'mnme-mesh/v1', name: 'group', ranks: addresses.map((address, rank) => listed(address, ports[rank])) }
    : { schema: 'sparkring-managed-mesh/v1', site_path: 'site.json' };

  return addresses.map((address, rank) => {
    const stateDir = join(folder, `run-${rank}`);
    const config = json(`rank-${rank}.json`, {
      ...fabric,
      rank,
      key_file: 'mesh.key',
      epoch,
      state_dir: stateDir,
      marks_dir: join(folder, `lib-${rank}`),
      model_command: [model, join(folder, `model-${rank}.log`)],
      ...service,
    });
    return { rank, address, ports: ports[rank] ?? [], config, stateDir };
  });
}

export interface ModelRecord {
  starts: number;
  /** Stops by SIGTERM. A killed model leaves no word. */
  cleanStops: number;
  /** Of the latest start. */
  pid?: number;
  alive: boolean;
}

/** What the stand-in model's own log and the kernel say of it. */
export function readModelRecord(folder: string, rank: number): ModelRecord {
  const file = join(folder, `model-${rank}.log`);
  const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
  const pids = lines.filter((line) => line.startsWith('started ')).map((line) => Number(line.split(' ')[1]));
  const pid = pids.at(-1);
  const cleanStops = lines.filter((line) => line.startsWith('terminated ')).length;
  return { starts: pids.length, cleanStops, pid, alive: pid !== undefined && runs(pid, file) };
}

function runs(pid: number, argument: string): boolean {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(argument);
  } catch {
    return false;
  }
}

/** Each of two rails has a /24 of its own. */
function portsOnSwitch(rank: number, deviceSuffix: string): SimulatedPort[] {
  return ['p1s0f0', 'P2p1s0f0'].map((slot, rail) => ({
    segment: `rail${rail}`,
    netdev: `en${slot}np0`,
    rdmaDevice: `roce${slot}${deviceSuffix}`,
    address: `10.7${rail}.0.${rank + 1}`,
    mac: `02:5a:00:${rank.toString(16).padStart(2, '0')}:00:0${rail}`,
  }));
}

function listed(management_address: string, ports: SimulatedPort[] = []): unknown {
  const expected = { gid_index: GID_INDEX, mtu: MTU, roce_mtu: 4096 };
  return {
    management_address,
    management_netdev: MANAGEMENT_NETDEV,
    ports: ports.map(({ netdev, rdmaDevice, address, mac }) => ({
      netdev,
      rdma_device: rdmaDevice,
      address,
      mac,
      ...expected,
    })),
  };
}

/** Cable N joins rank N to the next, and each of its two PCI functions has a /24 of its own. */
function portsInRing(rank: number, deviceSuffix: string): RingPort[] {
  return [true, false].flatMap((clockwise) =>
    [0, 1].map((pciFunction) => {
      const side = clockwise ? 0 : 1;
      const slot = `${pciFunction ? 'P2' : ''}p1s0f${side}`;
      const cable = clockwise ? rank : (rank + 3) % 4;
      return {
        segment: `cable${cable}f${pciFunction}`,
        clockwise,
        pciFunction,
        netdev: `en${slot}np${side}`,
        rdmaDevice: `roce${slot}${deviceSuffix}`,
        address: `10.7${pciFunction}.${cable}.${side + 1}`,
        mac: `02:5a:00:0${rank}:0${side}:0${pciFunction}`,
      };
    }),
  );
}

function topology(ports: RingPort[][], routeStrategy?: string): unknown {
  const side = (rank: number, clockwise: boolean): unknown =>
    ports[rank]
      ?.filter((port) => port.clockwise === clockwise)
      .map(({ pciFunction, netdev, rdmaDevice, address, mac }) => ({
        function: pciFunction,
        netdev,
        rdma_device: rdmaDevice,
        ipv4_cidr: `${address}/32`,
        mac,
        peer_rank: (rank + (clockwise ? 1 : 3)) % 4,
        peer_direction: clockwise ? 'counter_clockwise' : 'clockwise',
        peer_function: pciFunction,
      }));
  return {
    schema: 'sparkring-cx7-hardware-diagonal-fabric/v1',
    status: 'research-only',
    group_id: 1,
    bounded_runtime_seconds: 7200,
    orchestration: {},
    roce_gid_index: GID_INDEX,
    expected_ethernet_mtu: MTU,
    expected_roce_mtu: 4096,
    standard_ether_type: 0x0800,
    marked_ether_type: 0x88b5,
    standard_udp_destination_port: 4791,
    socket_direct_functions: 2,
    flow_label_base: 16383,
    shared_diagonal_flow_label: true,
    endpoint_route_strategy: routeStrategy,
    ranks: RING.map((rank) => ({
      rank,
      ssh_alias: `ring-r${rank}`,
      management_netdev: MANAGEMENT_NETDEV,
      ports: { clockwise: side(rank, true), counter_clockwise: side(rank, false) },
    })),
  };
}

function site(addresses: string[], marker: string): unknown {
  return {
    schema: 'sparkring-glm53-mtp3-mesh-site/v1',
    topology_file: 'topology.json',
    management_addresses: addresses,
    container_prefix: 'ring',
    marker_binary: marker,
    marker_binary_sha256: createHash('sha256').update(MARKER).digest('hex'),
    model_roots: RING.map(() => '/srv/models'),
    cache_roots: RING.map(() => '/srv/cache'),
    bundle_root: '/opt/bundle',
    state_root: '/run/ring',
  };
}
