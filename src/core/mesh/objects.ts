// The routes, neighbours, qdiscs and rules of a rank: the commands that make them, and how to tell that they are ours.
import { z } from 'zod';
import type { RankPlan, TwoHopPath } from './plan.js';

export type Argv = [program: string, ...args: string[]];

/** An exact object may still be at `fault`: it is ours to remove, but it is not doing its job. */
export type ObjectReading = { state: 'absent' } | { state: 'conflicting' } | { state: 'exact'; fault?: string };

export interface NetworkObject {
  /** Its name in the journal and in messages. */
  key: string;
  add: Argv;
  remove: Argv;
  show: Argv;
  /** Judges the JSON that `show` printed. */
  read(output: unknown): ObjectReading;
  /** Commands that list what would be destroyed along with it. */
  dependants?: Argv[];
}

/** In the order in which they are added. */
export function networkObjects({ outgoing, forwarded, viaGateway }: RankPlan): NetworkObject[] {
  return [
    ...outgoing.flatMap((path) => (viaGateway ? [route(path, path.ingress.address)] : [route(path), neighbour(path)])),
    ...forwarded.map(qdisc),
    ...forwarded.map(rule),
  ];
}

/** Names and addresses in a plan hold no spaces, so a command can be written as it would be typed. */
function argv(program: string, words: string): Argv {
  return [program, ...words.split(' ')];
}

const rowsSchema = z.array(z.record(z.string(), z.unknown()));
type Row = z.infer<typeof rowsSchema>[number];

function judge(rows: Row[], exact: z.ZodType, faultOf?: (row: Row) => string | undefined): ObjectReading {
  const [row, ...others] = rows;
  if (!row) return { state: 'absent' };
  if (others.length > 0 || !exact.safeParse(row).success) return { state: 'conflicting' };
  return { state: 'exact', fault: faultOf?.(row) };
}

const missing = z.undefined().optional();
const macOf = (mac: string): z.ZodType => z.string().toLowerCase().pipe(z.literal(mac));

function route({ from, to }: TwoHopPath, gateway?: string): NetworkObject {
  const way = gateway ? `via ${gateway} dev ${from.netdev}` : `dev ${from.netdev} scope link`;
  const spec = `${to.address}/32 ${way} src ${from.address}`;
  const exact = z.object({
    dev: z.literal(from.netdev),
    prefsrc: z.literal(from.address),
    type: z.literal('unicast').optional(),
    multipath: missing,
    nexthops: missing,
    ...(gateway ? { gateway: z.literal(gateway) } : { gateway: missing, scope: z.literal('link') }),
  });
  return {
    key: `route ${to.address}`,
    add: argv('ip', `route add ${spec}`),
    remove: argv('ip', `route del ${spec}`),
    show: argv('ip', `-j -4 route show exact ${to.address}/32`),
    read: (output) =>
      judge(rowsSchema.parse(output), exact, ({ flags }) =>
        Array.isArray(flags) && flags.includes('linkdown') ? 'leads to a link that is down' : undefined,
      ),
  };
}

function neighbour({ from, ingress, to }: TwoHopPath): NetworkObject {
  const exact = z.object({ lladdr: macOf(ingress.mac), state: z.tuple([z.literal('PERMANENT')]) });
  return {
    key: `neighbour ${to.address} on ${from.netdev}`,
    add: argv('ip', `neigh add ${to.address} lladdr ${ingress.mac} nud permanent dev ${from.netdev}`),
    remove: argv('ip', `neigh del ${to.address} dev ${from.netdev}`),
    show: argv('ip', `-j neigh show to ${to.address} dev ${from.netdev}`),
    read: (output) => judge(rowsSchema.parse(output), exact),
  };
}

function qdisc({ ingress: { netdev } }: TwoHopPath): NetworkObject {
  const onIngress = ({ kind, handle }: Row): boolean => kind === 'clsact' || kind === 'ingress' || handle === 'ffff:';
  const exact = z.object({ kind: z.literal('clsact') });
  return {
    key: `qdisc on ${netdev}`,
    add: argv('tc', `qdisc add dev ${netdev} clsact`),
    remove: argv('tc', `qdisc del dev ${netdev} clsact`),
    show: argv('tc', `-j qdisc show dev ${netdev}`),
    read: (output) => judge(rowsSchema.parse(output).filter(onIngress), exact),
    dependants: ['ingress', 'egress'].map((side) => argv('tc', `-j filter show dev ${netdev} ${side}`)),
  };
}

/** tc prints some numbers as integers and some as hex strings, depending on its version. */
function numberOf(value: number): z.ZodType {
  return z.unknown().refine((found) => (typeof found === 'string' ? parseInt(found, 16) : found) === value);
}

function rule(path: TwoHopPath): NetworkObject {
  const { from, ingress, egress, to, preference, handle } = path;
  const place = `dev ${ingress.netdev} ingress protocol 0x88b5 pref ${preference} handle ${handle} flower`;
  const actions = [
    'action pedit ex munge eth type set 0x0800 pipe',
    `action pedit ex munge eth dst set ${to.mac} pipe`,
    `action mirred egress redirect dev ${egress.netdev}`,
  ];
  const hasOurHandle = z.object({ options: z.object({ handle: numberOf(handle) }) });
  // tc also prints a summary row, without options, for each preference.
  const inOurPlace = (row: Row): boolean =>
    row.options !== undefined && (row.pref === preference || hasOurHandle.safeParse(row).success);
  const exact = exactRule(path);
  return {
    key: `rule ${preference} on ${ingress.netdev}`,
    add: argv('tc', `filter add ${place} skip_sw src_mac ${from.mac} dst_mac ${ingress.mac} ${actions.join(' ')}`),
    remove: argv('tc', `filter del ${place}`),
    show: argv('tc', `-j -s filter show dev ${ingress.netdev} ingress`),
    read: (output) => judge(rowsSchema.parse(output).filter(inOurPlace), exact, offloadFault),
  };
}

function exactRule({ from, ingress, egress, to, preference, handle }: TwoHopPath): z.ZodType {
  const edit = (offset: number, val: number, mask: number): z.ZodType =>
    z.object({
      htype: z.literal('eth'),
      cmd: z.literal('set'),
      offset: z.literal(offset),
      val: numberOf(val),
      mask: numberOf(mask),
    });
  const pedit = (first: z.ZodType, ...rest: z.ZodType[]): z.ZodType =>
    z.object({ kind: z.literal('pedit'), keys: z.tuple([first, ...rest]) });
  const digits = to.mac.replaceAll(':', '');
  return z.object({
    pref: z.literal(preference),
    options: z.object({
      handle: numberOf(handle),
      skip_sw: z.literal(true),
      keys: z.object({ src_mac: macOf(from.mac), dst_mac: macOf(ingress.mac), eth_type: numberOf(0x88b5) }),
      actions: z.tuple([
        pedit(edit(12, 0x08000000, 0xffff)),
        pedit(edit(0, parseInt(digits.slice(0, 8), 16), 0), edit(4, parseInt(`${digits.slice(8)}0000`, 16), 0xffff)),
        z.object({ kind: z.literal('mirred'), mirred_action: z.literal('redirect'), to_dev: z.literal(egress.netdev) }),
      ]),
    }),
  });
}

const countersSchema = z.object({
  in_hw: z.boolean().optional(),
  actions: z.array(z.object({ stats: z.object({ drops: z.number(), sw_packets: z.number() }).partial().optional() })),
});

function offloadFault(row: Row): string | undefined {
  const { in_hw, actions } = countersSchema.parse(row.options);
  if (!in_hw) return 'is not offloaded to the NIC';
  if (actions.some(({ stats }) => stats?.drops === undefined)) return 'shows no counters';
  if (actions.some(({ stats }) => stats?.drops)) return 'has dropped packets';
  if (actions.some(({ stats }) => stats?.sw_packets)) return 'has forwarded packets in software';
  return undefined;
}
