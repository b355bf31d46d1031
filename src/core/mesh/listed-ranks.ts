// The `ranks` of a service config: a mesh on any fabric, which mnme only watches.
import { z } from 'zod';
import type { RankLinks } from './links.js';
import { macAddress, netdevName, rdmaDeviceName, roceMtu } from './ring.js';

export const RANKS_MIN = 2;
export const RANKS_MAX = 64;
const PORTS_MAX = 16;

export const hostAddress: z.ZodIPv4 = z
  .ipv4()
  .refine((address) => address !== '0.0.0.0', "expected one host's address");

const portSchema = z.strictObject({
  netdev: netdevName,
  rdma_device: rdmaDeviceName,
  address: hostAddress,
  mac: macAddress,
  gid_index: z.int().min(0).max(255),
  mtu: z.int().min(1500).max(65535),
  roce_mtu: roceMtu,
});
export type ListedPort = z.infer<typeof portSchema>;

/** A rank learns its peers' ports from them, so only its own entry needs more than the address. */
const rankSchema = z.strictObject({
  management_address: hostAddress,
  management_netdev: netdevName.optional(),
  ports: z.array(portSchema).min(1).max(PORTS_MAX).optional(),
});
export type ListedRank = z.infer<typeof rankSchema>;

const SIZE = `expected ${RANKS_MIN} to ${RANKS_MAX} ranks`;

export const listedRanksSchema = z
  .array(rankSchema)
  .min(RANKS_MIN, SIZE)
  .max(RANKS_MAX, SIZE)
  .superRefine((ranks, context) => {
    const taken = new Set<string>();
    const claim = (scope: string, value: string | undefined, ...path: (string | number)[]): void => {
      if (taken.has(`${scope} ${value}`)) context.addIssue({ code: 'custom', path, message: `${value} is used twice` });
      taken.add(`${scope} ${value}`);
    };
    for (const [rank, { management_address, management_netdev, ports = [] }] of ranks.entries()) {
      claim('address', management_address, rank, 'management_address');
      claim(`netdev of ${rank}`, management_netdev, rank, 'management_netdev');
      for (const [index, { address, netdev }] of ports.entries()) {
        claim('address', address, rank, 'ports', index, 'address');
        claim(`netdev of ${rank}`, netdev, rank, 'ports', index, 'netdev');
      }
    }
  });

export function listedLinks({ management_netdev = '', ports = [] }: Partial<ListedRank> = {}): RankLinks {
  return {
    managementNetdev: management_netdev,
    ports: ports.map(({ rdma_device, gid_index, roce_mtu, ...port }) => ({
      ...port,
      rdmaDevice: rdma_device,
      gidIndex: gid_index,
      roceMtu: roce_mtu,
    })),
  };
}
