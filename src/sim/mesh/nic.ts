// What a ConnectX NIC would show in sysfs, `ibv_devinfo` and `tc`: the parts of a rank that need the hardware.
import { GID_INDEX, type SimulatedPort } from './files.js';

/** The word that follows `name` in a command. */
export function wordAfter(args: readonly string[], name: string): string | undefined {
  return args.includes(name) ? args[args.indexOf(name) + 1] : undefined;
}

/** By path under /sys/class/infiniband. */
export function sysfsEntries({ rdmaDevice, netdev, address }: SimulatedPort): [path: string, text: string][] {
  const digits = Buffer.from(address.split('.').map(Number)).toString('hex');
  const entries = {
    state: '4: ACTIVE',
    [`gids/${GID_INDEX}`]: `0000:0000:0000:0000:0000:ffff:${digits.slice(0, 4)}:${digits.slice(4)}`,
    [`gid_attrs/ndevs/${GID_INDEX}`]: netdev,
    [`gid_attrs/types/${GID_INDEX}`]: 'RoCE v2',
  };
  return Object.entries(entries).map(([name, text]) => [`${rdmaDevice}/ports/1/${name}`, `${text}\n`]);
}

export function ibvDevinfoOutput(activeMtu: number): string {
  const active = `${activeMtu} (${Math.log2(activeMtu) - 7})`;
  return `\t\tport:\t1\n\t\t\tstate:\t\t\tPORT_ACTIVE (4)\n\t\t\tmax_mtu:\t\t4096 (5)\n\t\t\tactive_mtu:\t\t${active}\n`;
}

/** The rows that `tc -j -s filter show` prints for the flower rule that these arguments of `tc filter add` make. */
export function flowerFilterRows(args: readonly string[]): Record<string, unknown>[] {
  const edit = (offset: number, val: string, mask: string): unknown => ({
    htype: 'eth',
    offset,
    cmd: 'set',
    val,
    mask,
  });
  const stats = { bytes: 0, packets: 0, drops: 0 };
  const actions = args
    .join(' ')
    .split(' action ')
    .slice(1)
    .map((text) => {
      const words = text.split(' ');
      if (words[0] === 'mirred')
        return { kind: 'mirred', mirred_action: words[2], to_dev: wordAfter(words, 'dev'), stats };
      const digits = (wordAfter(words, 'set') ?? '').replace(/^0x|:/g, '');
      const keys = words.includes('type')
        ? [edit(12, `${digits}0000`, 'ffff')]
        : [edit(0, digits.slice(0, 8), '0'), edit(4, `${digits.slice(8)}0000`, 'ffff')];
      return { kind: 'pedit', keys, stats };
    });
  const protocol = Number(wordAfter(args, 'protocol'));
  const summary = { protocol: `[${protocol}]`, pref: Number(wordAfter(args, 'pref')), kind: 'flower', chain: 0 };
  const keys = {
    dst_mac: wordAfter(args, 'dst_mac'),
    src_mac: wordAfter(args, 'src_mac'),
    eth_type: protocol.toString(16),
  };
  const options = {
    handle: Number(wordAfter(args, 'handle')),
    keys,
    skip_sw: args.includes('skip_sw'),
    in_hw: true,
    actions,
  };
  return [summary, { ...summary, options }];
}
