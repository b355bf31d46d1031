// The topology file: four ranks cabled in a ring, each with two ports of two PCI functions.
import { z } from 'zod';

export const RING_SIZE = 4;
export const DIRECTIONS = ['clockwise', 'counter_clockwise'] as const;
export type Direction = (typeof DIRECTIONS)[number];

const rankNumber = z
  .int()
  .min(0)
  .max(RING_SIZE - 1);
const pciFunction = z.literal([0, 1]);
export const netdevName: z.ZodString = z
  .string()
  .regex(/^\w[\w.-]{0,14}$/, 'expected an interface name of at most 15 characters');
export const rdmaDeviceName: z.ZodString = z.string().regex(/^\w[\w.-]{0,62}$/, 'expected an RDMA device name');
export const macAddress: z.ZodString = z
  .string()
  .toLowerCase()
  .regex(/^(?!00(:00){5})[0-9a-f][02468ace](:[0-9a-f]{2}){5}$/, 'expected a non-zero unicast MAC address');
export const roceMtu = z.literal([256, 512, 1024, 2048, 4096]);

const portSchema = z.strictObject({
  function: pciFunction,
  netdev: netdevName,
  rdma_device: rdmaDeviceName,
  ipv4_cidr: z.cidrv4().endsWith('/32', 'expected an address written with /32'),
  mac: macAddress,
  peer_rank: rankNumber,
  peer_direction: z.enum(DIRECTIONS),
  peer_function: pciFunction,
});
export type RingPort = z.infer<typeof portSchema>;

const portPair = z
  .array(portSchema)
  .length(2)
  .refine((ports) => ports[0]?.function !== ports[1]?.function, 'expected one port for each of functions 0 and 1');

const shape = z.object({
  schema: z
    .string()
    .regex(/^sparkring-.*fabric\/v1$/, 'expected a topology, such as sparkring-cx7-hardware-diagonal-fabric/v1'),
  status: z.string(),
  group_id: z.int(),
  bounded_runtime_seconds: z.int(),
  orchestration: z.record(z.string(), z.unknown()),
  roce_gid_index: z.int().min(0).max(255),
  expected_ethernet_mtu: z.int().min(1500).max(65535),
  expected_roce_mtu: roceMtu,
  standard_ether_type: z.literal(0x0800),
  marked_ether_type: z.literal(0x88b5),
  standard_udp_destination_port: z.int().min(1).max(65535),
  socket_direct_functions: z.literal(2),
  flow_label_base: z.int().min(1).max(0x3fff),
  shared_diagonal_flow_label: z.literal(true),
  endpoint_route_strategy: z
    .enum(['scope_link_permanent_final_neighbor', 'adjacent_gateway'])
    .default('scope_link_permanent_final_neighbor'),
  tc_rule_identity_overrides: z
    .record(
      z.string().regex(/^rank[0-3]-to-rank[0-3]-diagonal-(counter_)?clockwise-via-rank[0-3]-function[01]$/),
      z.strictObject({ preference: z.int().min(1).max(0xffff), handle: z.int().min(1).max(0xffffffff) }),
    )
    .default({}),
  ranks: z
    .array(
      z.strictObject({
        rank: rankNumber,
        ssh_alias: z.string().min(1).max(255),
        management_netdev: netdevName,
        ports: z.strictObject({ clockwise: portPair, counter_clockwise: portPair }),
      }),
    )
    .length(RING_SIZE),
});
export type Ring = z.infer<typeof shape>;

export const ringSchema: typeof shape = shape.superRefine((ring, context) => {
  for (const [path, message] of cablingMistakes(ring)) context.addIssue({ code: 'custom', path, message });
});

export function neighbourOf(rank: number, direction: Direction): number {
  return (rank + (direction === 'clockwise' ? 1 : RING_SIZE - 1)) % RING_SIZE;
}

export function oppositeDirection(direction: Direction): Direction {
  return direction === 'clockwise' ? 'counter_clockwise' : 'clockwise';
}

type Mistake = [path: (string | number)[], message: string];

function cablingMistakes(ring: Ring): Mistake[] {
  const mistakes: Mistake[] = [];
  const taken = new Set<string>();
  const claim = (scope: string, value: string | number, path: Mistake[0]): void => {
    if (taken.has(`${scope} ${value}`)) mistakes.push([path, `${value} is used twice`]);
    taken.add(`${scope} ${value}`);
  };

  for (const [index, { rank, ssh_alias, management_netdev, ports }] of ring.ranks.entries()) {
    claim('rank', rank, ['ranks', index, 'rank']);
    claim('alias', ssh_alias, ['ranks', index, 'ssh_alias']);
    for (const direction of DIRECTIONS) {
      for (const [position, port] of ports[direction].entries()) {
        const at = (key: string): Mistake[0] => ['ranks', index, 'ports', direction, position, key];
        claim('address', port.ipv4_cidr, at('ipv4_cidr'));
        claim('mac', port.mac, at('mac'));
        claim(`netdev of ${index}`, port.netdev, at('netdev'));
        claim(`device of ${index}`, port.rdma_device, at('rdma_device'));
        if (port.netdev === management_netdev) mistakes.push([at('netdev'), `${port.netdev} is the management netdev`]);

        const farEnd = {
          peer_rank: neighbourOf(rank, direction),
          peer_direction: oppositeDirection(direction),
          peer_function: port.function,
        };
        for (const key of ['peer_rank', 'peer_direction', 'peer_function'] as const) {
          if (port[key] !== farEnd[key]) mistakes.push([at(key), `expected ${farEnd[key]}, the far end in a ring`]);
        }
      }
    }
  }
  return mistakes;
}
