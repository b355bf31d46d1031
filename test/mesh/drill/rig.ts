// The drill's site. Each rank is a network namespace; the switch and the cables are bridges in the drill's own.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import which from 'which';
import { MANAGEMENT_NETDEV, MTU, type SimulatedPort, type SimulatedRank } from '../../../src/sim/mesh/files.js';
import { ibvDevinfoOutput, sysfsEntries } from '../../../src/sim/mesh/nic.js';

export const FOLDER = '/run/drill';
export const SWITCH_ADDRESS = '10.20.0.1';
export const ADDRESSES = ['10.20.0.11', '10.20.0.12', '10.20.0.13', '10.20.0.14'];

export const readJson = (file: string) => JSON.parse(readFileSync(file, 'utf8'));
export const inRank = (rank: number) => ['nsenter', `--net=/run/netns/rank${rank}`];

/** Runs `ip` commands in a rank's namespace, or with no rank in the drill's own. */
export function ip(rank: number | undefined, ...commands: string[]) {
  const [program, ...args] = [...(rank === undefined ? [] : inRank(rank)), 'ip', '-batch', '-'];
  return execFileSync(program, args, { input: commands.join('\n'), encoding: 'utf8' });
}

export function mountScratch() {
  for (const place of ['/run', '/sys/class']) execFileSync('mount', ['-t', 'tmpfs', '-o', 'mode=755', 'drill', place]);
}

/** The end of a rank's port that lies in the drill's namespace. Taking it down takes the port's carrier away. */
export function plug(rank: number, { clockwise, pciFunction }: Pick<SimulatedPort, 'clockwise' | 'pciFunction'>) {
  return `r${rank}${clockwise ? 'cw' : 'ccw'}${pciFunction}`;
}

export function wire(ranks: SimulatedRank[]) {
  const cables = ranks.flatMap(({ rank }) => [`cable${rank}f0`, `cable${rank}f1`]);
  const bridges = ['switch', ...cables].map((name) => `link add ${name} up type bridge`);
  ip(undefined, 'link set lo up', ...bridges, `addr add ${SWITCH_ADDRESS}/24 dev switch`);

  for (const { rank, address, ports } of ranks) {
    ip(undefined, `netns add rank${rank}`);
    const connect = (end: string, bridge: string, netdev: string, mtu: number, local: string, settings = '') => {
      const far = `name ${netdev} mtu ${mtu} ${settings} netns rank${rank}`;
      ip(undefined, `link add ${end} mtu ${mtu} master ${bridge} up type veth peer ${far}`);
      ip(rank, `addr add ${local}/24 dev ${netdev}`, `link set ${netdev} up`);
    };
    ip(rank, 'link set lo up');
    connect(`uplink${rank}`, 'switch', MANAGEMENT_NETDEV, 1500, address);
    for (const port of ports) {
      const cable = `cable${port.clockwise ? rank : (rank + 3) % 4}f${port.pciFunction}`;
      connect(plug(rank, port), cable, port.netdev, MTU, port.address, `address ${port.mac}`);
    }
  }
}

function write(path: string, text: string, mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
}

/** Stands in for what needs a ConnectX NIC: sysfs, `ibv_devinfo` and offloaded rules. Returns the rank's PATH. */
export function fakeNic({ rank, ports }: SimulatedRank) {
  const bin = join(FOLDER, `nic-${rank}`);
  const nic = new URL('../../../dist/sim/mesh/nic.js', import.meta.url);
  for (const [path, text] of ports.flatMap(sysfsEntries)) write(join('/sys/class/infiniband', path), text);
  write(join(bin, 'ibv_devinfo'), `#!/bin/sh\nprintf '%s' '${ibvDevinfoOutput(4096)}'\n`, 0o755);
  write(
    join(bin, 'flower.mjs'),
    `import { flowerFilterRows } from ${JSON.stringify(nic)};\nconsole.log(JSON.stringify(flowerFilterRows(process.argv.slice(2))));`,
  );
  write(
    join(bin, 'tc'),
    `#!/bin/sh
for word; do [ "$last" = dev ] && rule="${bin}/rule-$word" && break; last=$word; done
case "$*" in
  "filter add "*) exec "${process.execPath}" ${bin}/flower.mjs "$@" > "$rule" ;;
  "filter del "*) exec rm "$rule" ;;
  *" filter show "*" ingress") [ -e "$rule" ] && exec cat "$rule" ;;
esac
exec "${which.sync('tc')}" "$@"
`,
    0o755,
  );
  return `${bin}:${process.env.PATH}`;
}

/** The routes, neighbours and qdiscs of ours that the kernel has in a rank's namespace. */
export function kernelObjects(rank: number) {
  const [program, ...args] = [...inRank(rank), 'tc', 'qdisc', 'show'];
  const lines = `${ip(rank, 'route show', 'neigh show nud permanent')}${execFileSync(program, args)}`.split('\n');
  return lines.filter((line) => /^10\.7[\d.]+ |clsact/.test(line));
}
