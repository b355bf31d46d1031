// The drill's site. Each rank is a network namespace; the switches and the cables are bridges in the drill's own.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import which from 'which';
import { MANAGEMENT_NETDEV, MTU, type SimulatedRank } from '../../../src/sim/mesh/files.js';
import { ibvDevinfoOutput, sysfsEntries } from '../../../src/sim/mesh/nic.js';

export const FOLDER = '/run/drill';
export const SWITCH_ADDRESS = '10.20.0.1';
export const addressOf = (rank: number) => `10.20.0.${11 + rank}`;
export const PORT = 'enp1s0f0np0';
export const KEPT_ROUTE = `10.72.0.9 dev ${PORT} scope link proto 82`;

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
export const plug = (rank: number, netdev: string) => `r${rank}${netdev.slice(2)}`;

export function wire(ranks: SimulatedRank[]) {
  const segments = new Set(ranks.flatMap(({ ports }) => ports.map(({ segment }) => segment)));
  const bridges = ['switch', ...segments].map((name) => `link add ${name} up type bridge`);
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
      connect(plug(rank, port.netdev), port.segment, port.netdev, MTU, port.address, `address ${port.mac}`);
    }
  }
}

/** What another tool keeps on a fabric that mnme only watches. */
export function keepFabric({ rank, ports: [first, second] }: SimulatedRank) {
  ip(
    rank,
    `route add ${KEPT_ROUTE}`,
    `neigh add 10.72.0.9 lladdr 02:5a:02:00:00:09 nud permanent dev ${PORT}`,
    `route add 10.71.0.0/24 dev ${second.netdev} table 101`,
    `rule add from ${second.address} table 101`,
  );
  const relay = `protocol 0x88b5 pref 11 u32 match u32 0 0 action mirred egress redirect dev ${second.netdev}`;
  const [program, ...args] = [...inRank(rank), 'tc', '-batch', '-'];
  const input = `qdisc add dev ${first.netdev} clsact\nfilter add dev ${first.netdev} ingress ${relay}`;
  execFileSync(program, args, { input });
}

export function moveGid({ ports: [{ rdmaDevice }] }: SimulatedRank, from: number, to: number) {
  for (const entry of ['gid_attrs/ndevs', 'gid_attrs/types', 'gids']) {
    const folder = `/sys/class/infiniband/${rdmaDevice}/ports/1/${entry}`;
    copyFileSync(`${folder}/${from}`, `${folder}/${to}`);
    if (entry === 'gids') writeFileSync(`${folder}/${from}`, '0000:0000:0000:0000:0000:0000:0000:0000\n');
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

/** The host routes, neighbours and qdiscs on the fabric that the kernel has in a rank's namespace. */
export function kernelObjects(rank: number) {
  const [program, ...args] = [...inRank(rank), 'tc', 'qdisc', 'show'];
  const lines = `${ip(rank, 'route show', 'neigh show nud permanent')}${execFileSync(program, args)}`.split('\n');
  return lines.filter((line) => /^10\.7[\d.]+ |clsact/.test(line));
}
