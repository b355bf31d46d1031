// The routes that lead into the fabric, as `ip -j -4 route show table all` prints them.
import { z } from 'zod';
import type { FabricPort } from './links.js';

const hop = { dev: z.string().optional(), gateway: z.string().optional() };

export const routesSchema = z.array(
  z.object({
    ...hop,
    dst: z.string(),
    type: z.string().default('unicast'),
    table: z.string().optional(),
    metric: z.number().optional(),
    protocol: z.string().optional(),
    prefsrc: z.string().optional(),
    metrics: z.unknown().optional(),
    nexthops: z.array(z.object(hop)).optional(),
  }),
);
export type Route = z.infer<typeof routesSchema>[number];

/** The port that a route leaves by. The kernel's entries for the host's own addresses leave by none. */
export function portOf(route: Route, ports: readonly FabricPort[]): FabricPort | undefined {
  const hops = route.type === 'unicast' ? (route.nexthops ?? [route]) : [];
  return ports.find(({ netdev }) => hops.some(({ dev }) => dev === netdev));
}

/** The port from which `address` is reached. Without one, a connection would leave by the management network. */
export function portToward(
  address: string,
  routes: readonly Route[],
  ports: readonly FabricPort[],
): FabricPort | undefined {
  const ways = routes.flatMap((route) => {
    const [network = '', length = '32'] = (route.dst === 'default' ? '0.0.0.0/0' : route.dst).split('/');
    const prefixOf = (of: string): number => Math.floor(asNumber(of) / 2 ** (32 - Number(length)));
    const port = prefixOf(address) === prefixOf(network) && portOf(route, ports);
    return port ? [{ port, length: Number(length) }] : [];
  });
  return ways.sort((one, other) => other.length - one.length)[0]?.port;
}

function asNumber(address: string): number {
  return address.split('.').reduce((sum, byte) => sum * 256 + Number(byte), 0);
}
