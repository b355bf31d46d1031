import { connect, type AddressInfo, type Server, type Socket, type TcpNetConnectOpts } from 'node:net';
import { MANAGEMENT_NETDEV, MTU, type SimulatedRank } from './files.js';
import { flowerFilterRows, ibvDevinfoOutput, sysfsEntries, wordAfter } from './nic.js';

type Row = Record<string, unknown>;

export interface SimulatedLink {
  mtu: number;
  mac: string;
  carrier: boolean;
  addresses: string[];
}

/** A port on the fabric. What listens at its address really listens on its host's loopback address. */
interface FabricEnd {
  segment: string;
  host: string;
  works(): boolean;
  server?: Server;
}

/** The management switch, and the fabric beside it. Connections through them are real ones, on loopback. */
export class SimulatedSwitch {
  up = true;
  /** Addresses that their hosts have lost. */
  readonly unreachable = new Set<string>();
  /** By address. */
  readonly fabric = new Map<string, FabricEnd>();
  fabricCarriesTcp = true;

  readonly dial = (options: TcpNetConnectOpts): Socket => {
    const ends = [options.localAddress ?? '', options.host ?? ''];
    const [from, to] = ends.map((address) => this.fabric.get(address));
    if (to) {
      const isJoined = this.fabricCarriesTcp && from?.segment === to.segment && from.works() && to.works();
      const listener = to.server?.address() as AddressInfo | null | undefined;
      if (isJoined && listener) return connect({ host: to.host, port: listener.port, localAddress: from.host });
    } else if (this.up && !ends.some((address) => this.unreachable.has(address))) return connect(options);
    // Failing the look-up fails the connection as the kernel would, and sends nothing anywhere.
    const error = new Error(`connect EHOSTUNREACH ${options.host}`);
    return connect({
      ...options,
      host: 'unreachable',
      lookup: (_host, _options, done) => setImmediate(done, error, ''),
    });
  };
}

/** One rank's kernel and NIC, as `ip`, `tc`, `ibv_devinfo` and sysfs show them. A fault is a change to its fields. */
export class SimulatedHost {
  readonly links = new Map<string, SimulatedLink>();
  /** By path under /sys/class/infiniband. */
  readonly sysfs: Map<string, string>;
  /** Keyed as "route 10.70.1.2/32", "neigh 10.70.1.2", "qdisc DEV" and "filter DEV". */
  readonly objects = new Map<string, Row[]>();
  /** Every command that changed something. */
  readonly changes: string[] = [];
  activeMtu = 4096;
  readonly dial: SimulatedSwitch['dial'];

  constructor(
    readonly spec: SimulatedRank,
    private readonly network: SimulatedSwitch,
  ) {
    const mac = `02:5a:01:00:00:${spec.rank.toString(16).padStart(2, '0')}`;
    this.links.set(MANAGEMENT_NETDEV, { mtu: 1500, mac, carrier: true, addresses: [spec.address] });
    for (const { netdev, mac, address, segment } of spec.ports) {
      this.links.set(netdev, { mtu: MTU, mac, carrier: true, addresses: [address] });
      network.fabric.set(address, {
        segment,
        host: spec.address,
        works: () => this.links.get(netdev)?.carrier === true,
      });
    }
    this.sysfs = new Map(spec.ports.flatMap(sysfsEntries));
    this.dial = network.dial;
  }

  link(netdev: string): SimulatedLink {
    const link = this.links.get(netdev);
    if (!link) throw new Error(`Cannot find device "${netdev}"`);
    return link;
  }

  dropAddress(): void {
    this.link(MANAGEMENT_NETDEV).addresses = [];
    this.network.unreachable.add(this.spec.address);
  }

  restoreAddress(): void {
    this.link(MANAGEMENT_NETDEV).addresses = [this.spec.address];
    this.network.unreachable.delete(this.spec.address);
  }

  async readSysfs(path: string): Promise<string> {
    const text = this.sysfs.get(path.replace('/sys/class/infiniband/', ''));
    if (text === undefined) throw new Error(`cannot read ${path}: ENOENT`);
    return text;
  }

  async listSysfs(): Promise<string[]> {
    return [...new Set([...this.sysfs.keys()].map((path) => path.replace(/\/.*/, '')))];
  }

  listen(server: Server, address: string, port: number): void {
    const end = this.network.fabric.get(address);
    if (end) end.server = server;
    server.listen(end ? 0 : port, this.spec.address);
  }

  async run(argv: readonly string[]): Promise<string> {
    const [program, ...words] = argv.filter((word) => !['-j', '-4', '-s'].includes(word));
    if (program === 'ibv_devinfo') return ibvDevinfoOutput(this.activeMtu);
    if (program !== 'ip' && program !== 'tc') throw new Error(`${program} could not be started (ENOENT)`);
    const [kind = '', verb, ...args] = words;
    if (kind === 'addr') return JSON.stringify(this.interfaces());
    if (kind === 'rule') return JSON.stringify([{ priority: 32766, src: 'all', table: 'main' }]);
    if (args.join(' ') === 'table all') return JSON.stringify([...this.subnetRoutes(), ...this.everyRow('route')]);
    if (args.join(' ') === 'nud permanent') return JSON.stringify(this.everyRow('neigh'));

    const key = `${kind} ${program === 'tc' ? wordAfter(args, 'dev') : args.find((word) => /^\d/.test(word))}`;
    if (verb === 'show') return JSON.stringify(args.includes('egress') ? [] : (this.objects.get(key) ?? []));
    if (this.objects.has(key) === (verb === 'add')) {
      throw new Error(`${program} exited with code 2: ${verb === 'add' ? 'File exists' : 'No such file or directory'}`);
    }
    if (verb === 'add') this.objects.set(key, rowsOf(kind, args));
    else this.objects.delete(key);
    this.changes.push(argv.join(' '));
    return '';
  }

  private everyRow(kind: string): Row[] {
    return [...this.objects].flatMap(([key, rows]) => (key.startsWith(kind) ? rows : []));
  }

  private subnetRoutes(): Row[] {
    return [...this.links].flatMap(([dev, { addresses }]) =>
      addresses.map((prefsrc) => ({ dst: prefsrc.replace(/\d+$/, '0/24'), dev, protocol: 'kernel', prefsrc })),
    );
  }

  private interfaces(): Row[] {
    return [...this.links].map(([ifname, { mtu, mac, carrier, addresses }]) => ({
      ifname,
      flags: ['BROADCAST', 'MULTICAST', 'UP', carrier ? 'LOWER_UP' : 'NO-CARRIER'],
      mtu,
      address: mac,
      addr_info: addresses.map((local) => ({ family: 'inet', local, prefixlen: 24 })),
    }));
  }
}

function rowsOf(kind: string, args: string[]): Row[] {
  const dst = args[0]?.replace('/32', '');
  if (kind === 'filter') return flowerFilterRows(args);
  if (kind === 'qdisc') return [{ kind: args.at(-1), handle: 'ffff:', parent: 'ffff:fff1', options: {} }];
  if (kind === 'neigh')
    return [
      {
        dst,
        dev: wordAfter(args, 'dev'),
        lladdr: wordAfter(args, 'lladdr'),
        state: [wordAfter(args, 'nud')?.toUpperCase()],
      },
    ];
  const [gateway, dev, scope, prefsrc] = ['via', 'dev', 'scope', 'src'].map((name) => wordAfter(args, name));
  return [{ dst, gateway, dev, scope, prefsrc, flags: [] }];
}
