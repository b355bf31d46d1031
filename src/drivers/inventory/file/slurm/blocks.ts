// Which of the blocks and leaf switches in Slurm's topology are NVLink domains.
import { expandHostList } from '../../../../core/site/hostlist.js';
import { clip, messageOf } from '../../../../core/text.js';

const HOSTS_MAX = 250_000;

/** A block or a leaf switch, as it is written. */
export interface Written {
  kind: 'block' | 'leaf';
  name: string;
  line: number;
  nodes: string;
  /** Its topology, in a file that has several. */
  topology?: string;
}

export interface Block {
  name: string;
  line: number;
  hosts: string[];
}

export interface Domains {
  blocks: Block[];
  /** The hosts of catch-all blocks. */
  unplaced: string[];
}

/**
 * Where generators put the nodes that they could not place: topograph in `no-topology`, Soperator in `unknown` or
 * `FABRIC.unknown`, and Oracle's HPC stack in `inactive-QUEUE` or `QUEUE:inactive`.
 */
const UNPLACED =
  /(?<![a-z])(?:unknown|inactive|unassigned|unplaced|undefined|no[-_]?(?:topology|topo|domain|block|nvlink))(?![a-z])/i;
/** These count only as a whole name, and only beside other blocks: a site's one domain may well be called "default". */
const REST =
  /^(?:(?:block|switch)[-_]?)?(?:default|others?|misc|rest|none|missing|orphans?|fallback|catch[-_]?all)(?:[-_]?(?:block|switch|nodes))?$/i;

/** A leaf that shares a host with a block is no domain, but part of the network between them. */
export function domainsAmong(written: readonly Written[]): Domains {
  const filled = withHosts(written);
  if (filled.length === 0) throw new Error('it has no block or leaf switch with nodes, so it gives no NVLink domains');
  const isCatchAll = ({ name }: Block): boolean => UNPLACED.test(name) || (REST.test(name) && filled.length > 1);
  const real = filled.filter((block) => !isCatchAll(block));
  const inBlocks = new Set(real.flatMap(({ kind, hosts }) => (kind === 'block' ? hosts.map(plain) : [])));
  const domains = real.filter(
    ({ kind, hosts }) => kind === 'block' || !hosts.some((host) => inBlocks.has(plain(host))),
  );
  refuseRepeats(domains);
  return { blocks: joined(domains), unplaced: filled.filter(isCatchAll).flatMap(({ hosts }) => hosts) };
}

function plain(host: string): string {
  return host.toLowerCase();
}

/** Generators pad their lists with empty blocks, which `scontrol` prints as "(null)". */
function withHosts(written: readonly Written[]): (Written & Block)[] {
  let total = 0;
  return written.flatMap((one) =>
    inLine(one.line, () => {
      const hosts = one.nodes === '(null)' ? [] : expandHostList(one.nodes);
      if ((total += hosts.length) > HOSTS_MAX) throw new Error(`it may name at most ${HOSTS_MAX} hosts`);
      return hosts.length > 0 ? { ...one, hosts } : [];
    }),
  );
}

function refuseRepeats(blocks: readonly (Written & Block)[]): void {
  const seen = new Map<string, string>();
  for (const { name, line, hosts, topology } of blocks) {
    inLine(line, () => {
      if (seen.has(`${topology} block ${name}`)) throw new Error(`${clip(name, 60)} is defined twice`);
      seen.set(`${topology} block ${name}`, name);
      for (const host of hosts) {
        const other = seen.get(`${topology} host ${plain(host)}`);
        if (other) throw new Error(`${host} is in both ${other} and ${name}, so these are not NVLink domains`);
        seen.set(`${topology} host ${plain(host)}`, name);
      }
    });
  }
}

/** Any topology may place a job, so blocks that share a host are one domain. It has the name of the first. */
function joined(blocks: readonly (Written & Block)[]): Block[] {
  const holders = new Map<string, (Written & Block)[]>();
  for (const block of blocks) {
    for (const host of block.hosts) holders.getOrInsert(plain(host), []).push(block);
  }
  const left = new Set(blocks);
  const domains = new Map<string, Block>();
  for (const first of left) {
    const hosts = new Map(first.hosts.map((host) => [plain(host), host]));
    // A map's iterator also visits what is added on the way.
    for (const key of hosts.keys()) {
      for (const block of holders.get(key) ?? []) {
        if (left.delete(block)) for (const host of block.hosts) hosts.set(plain(host), host);
      }
    }
    // topograph numbers the blocks of each partition from the start.
    const name = domains.has(first.name) ? `${first.topology}/${first.name}` : first.name;
    domains.set(name, { name, line: first.line, hosts: [...hosts.values()] });
  }
  return [...domains.values()];
}

export function inLine<T>(line: number, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new Error(`line ${line}: ${messageOf(error)}`, { cause: error });
  }
}
