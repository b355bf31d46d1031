// The network objects that another tool keeps on a rank's ports: what makes each the same one, and when it is at fault.
import { z } from 'zod';
import type { FabricPort } from './links.js';
import { portOf, type Route } from './routes.js';

export interface FoundObject {
  /** Its name in messages. */
  key: string;
  /** All that decides where it sends a packet, and nothing that changes by itself. */
  settings: string;
  /** Packets that a rule for the NIC has dropped, or has forwarded in software. */
  strayPackets?: number;
}

/** A routing daemon's routes come and go with hosts that are not ours. */
const ROUTING_DAEMONS = ['babel', 'bgp', 'bird', 'eigrp', 'isis', 'ospf', 'rip', 'zebra'];

export function foundRoutes(routes: readonly Route[], ports: readonly FabricPort[]): FoundObject[] {
  return routes.flatMap((route) => {
    const { dst, table, metric, protocol = '', dev, gateway, prefsrc, metrics, nexthops } = route;
    if (!portOf(route, ports) || ROUTING_DAEMONS.includes(protocol)) return [];
    const key = [`route ${dst}`, dev && `on ${dev}`, table && `in table ${table}`].filter(Boolean).join(' ');
    return { key, settings: JSON.stringify({ gateway, prefsrc, metric, metrics, nexthops }) };
  });
}

const neighboursSchema = z.array(z.object({ dst: z.string(), dev: z.string(), lladdr: z.string().optional() }));

/** From `ip -j -4 neigh show nud permanent`. */
export function foundNeighbours(output: unknown, ports: readonly FabricPort[]): FoundObject[] {
  return neighboursSchema
    .parse(output)
    .filter(({ dev }) => ports.some(({ netdev }) => netdev === dev))
    .map(({ dst, dev, lladdr = '' }) => ({ key: `neighbour ${dst} on ${dev}`, settings: lladdr }));
}

const policySchema = z.array(z.looseObject({ priority: z.number(), table: z.string().optional() }));

/** From `ip -j -4 rule show`: the rules that choose a table with routes into the fabric. */
export function foundRoutingRules(
  output: unknown,
  routes: readonly Route[],
  ports: readonly FabricPort[],
): FoundObject[] {
  const tables = new Set(routes.flatMap((route) => (route.table && portOf(route, ports) ? route.table : [])));
  return policySchema
    .parse(output)
    .filter(({ table = '' }) => tables.has(table))
    .map((rule) => ({ key: `routing rule ${rule.priority} for table ${rule.table}`, settings: JSON.stringify(rule) }));
}

const any = z.unknown().optional();
const actionSchema = z.object({
  kind: z.string().optional(),
  keys: any,
  mirred_action: any,
  to_dev: any,
  control_action: any,
  stats: z.object({ drops: z.number().default(0), sw_packets: z.number().default(0) }).optional(),
});
const filtersSchema = z.array(
  z.object({
    pref: z.number().optional(),
    protocol: any,
    kind: any,
    chain: any,
    options: z
      .object({ handle: any, fh: any, keys: any, match: any, skip_sw: any, in_hw: any })
      .extend({ actions: z.array(actionSchema).default([]) })
      .optional(),
  }),
);

/** From `tc -j -s filter show dev NETDEV ingress`, which also prints a row without options for each preference. */
export function foundRules(output: unknown, netdev: string): FoundObject[] {
  return filtersSchema.parse(output).flatMap((row) => {
    if (!row.options) return [];
    const { skip_sw, actions } = row.options;
    // A rule that forwards nothing may well be there to drop packets.
    const forwardsInNic = skip_sw && actions.some(({ kind }) => kind === 'mirred');
    const strays = actions.map(({ stats }) => (stats ? stats.drops + stats.sw_packets : 0));
    return {
      key: `rule ${row.pref} on ${netdev}`,
      settings: JSON.stringify(row, (name, value: unknown) => (name === 'stats' ? undefined : value)),
      strayPackets: forwardsInNic ? Math.max(...strays) : undefined,
    };
  });
}

/** The first of the remembered objects that is no longer as it was. One that has been added is no fault. */
export function foundObjectFault(
  remembered: readonly FoundObject[],
  present: readonly FoundObject[],
): string | undefined {
  const exact = new Map(present.map((object) => [`${object.key} ${object.settings}`, object]));
  for (const { key, settings, strayPackets = Infinity } of remembered) {
    const object = exact.get(`${key} ${settings}`);
    if (!object) return `${key} ${present.some((other) => other.key === key) ? 'has been changed' : 'is missing'}`;
    if ((object.strayPackets ?? 0) > strayPackets) return `${key} has dropped packets, or forwarded them in software`;
  }
  return undefined;
}
