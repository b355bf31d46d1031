// What each rank must set up so that opposite ranks can talk through a neighbour's NIC.
import type { FabricPort, RankLinks } from './links.js';
import {
  DIRECTIONS,
  neighbourOf,
  oppositeDirection,
  RING_SIZE,
  type Direction,
  type Ring,
  type RingPort,
} from './ring.js';

/** One direction of a two-hop path: out of `from`, in and out of the middle rank, into `to`. */
export interface TwoHopPath {
  name: string;
  source: number;
  middle: number;
  from: FabricPort;
  ingress: FabricPort;
  egress: FabricPort;
  to: FabricPort;
  preference: number;
  handle: number;
}

export interface RankPlan {
  /** Routes name the middle rank as their gateway. Otherwise a permanent neighbour entry leads there. */
  viaGateway: boolean;
  /** Packets from this UDP port are the ones that the markers mark. */
  markedSourcePort: number;
  /** The paths that start here. Each needs a route and a marker. */
  outgoing: TwoHopPath[];
  /** The paths that pass through here. Each needs a qdisc and a rule. */
  forwarded: TwoHopPath[];
}

const FIRST_DYNAMIC_PORT = 49152;

export function planRank(ring: Ring, rank: number): RankPlan {
  const paths = ringPaths(ring);
  return {
    viaGateway: ring.endpoint_route_strategy === 'adjacent_gateway',
    markedSourcePort: FIRST_DYNAMIC_PORT | ring.flow_label_base,
    outgoing: paths.filter(({ source }) => source === rank),
    forwarded: paths.filter(({ middle }) => middle === rank),
  };
}

export function ringLinks(ring: Ring, rank: number): RankLinks {
  const { management_netdev, ports } = rankOf(ring, rank);
  const expected = { mtu: ring.expected_ethernet_mtu, roceMtu: ring.expected_roce_mtu, gidIndex: ring.roce_gid_index };
  return {
    managementNetdev: management_netdev,
    ports: DIRECTIONS.flatMap((direction) => ports[direction].map((port) => ({ ...fabricPort(port), ...expected }))),
  };
}

export function ringPaths(ring: Ring): TwoHopPath[] {
  return ring.ranks.flatMap(({ rank }) => DIRECTIONS.map((direction) => pathFrom(ring, rank, direction)));
}

function pathFrom(ring: Ring, source: number, direction: Direction): TwoHopPath {
  const middle = neighbourOf(source, direction);
  const destination = neighbourOf(middle, direction);
  // The two ways round the ring take one PCI function each, the same in both directions.
  const pciFunction = middle === (Math.min(source, destination) + 1) % RING_SIZE ? 0 : 1;
  const port = (rank: number, side: Direction): FabricPort => {
    const found = rankOf(ring, rank).ports[side].find((each) => each.function === pciFunction);
    if (!found) throw new Error(`rank ${rank} has no ${side} port of function ${pciFunction}`);
    return fabricPort(found);
  };

  const name = `rank${source}-to-rank${destination}-diagonal-${direction}-via-rank${middle}-function${pciFunction}`;
  const ordinal = FIRST_DYNAMIC_PORT + 4 * source + (direction === 'clockwise' ? 0 : 2) + pciFunction;
  return {
    name,
    source,
    middle,
    from: port(source, direction),
    ingress: port(middle, oppositeDirection(direction)),
    egress: port(middle, direction),
    to: port(destination, oppositeDirection(direction)),
    ...(ring.tc_rule_identity_overrides[name] ?? { preference: ordinal, handle: ordinal }),
  };
}

function rankOf(ring: Ring, rank: number): Ring['ranks'][number] {
  const found = ring.ranks.find((each) => each.rank === rank);
  if (!found) throw new Error(`the topology has no rank ${rank}`);
  return found;
}

function fabricPort({ netdev, rdma_device, ipv4_cidr, mac }: RingPort): FabricPort {
  return { netdev, rdmaDevice: rdma_device, address: ipv4_cidr.replace('/32', ''), mac };
}
