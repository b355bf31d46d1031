// NVLink domains from Slurm's topology.conf: each block, or each leaf switch of a tree, is one.
import { expandHostList } from '../../../core/site/hostlist.js';
import type { SiteNode } from '../../../core/site/node.js';
import { clip, messageOf, someOf } from '../../../core/text.js';
import type { Entry } from './consistency.js';
import { RowError } from './table.js';

const HOSTS_MAX = 250_000;

export interface Block {
  name: string;
  line: number;
  hosts: string[];
}

export function parseTopology(text: string): Block[] {
  const blocks: Block[] = [];
  const seen = new Map<string, string>();
  const names = new Set<string>();
  for (const [line, words] of logicalLines(text)) {
    try {
      const block = blockIn(words);
      if (!block) continue;
      if (names.has(block.name)) throw new Error(`${block.name} is defined twice`);
      names.add(block.name);
      for (const host of block.hosts) {
        const other = seen.get(host.toLowerCase());
        if (other) throw new Error(`${host} is in both ${other} and ${block.name}, so these are not NVLink domains`);
        if (seen.set(host.toLowerCase(), block.name).size > HOSTS_MAX)
          throw new Error(`it may name at most ${HOSTS_MAX} hosts`);
      }
      blocks.push({ ...block, line });
    } catch (error) {
      throw new Error(`line ${line}: ${messageOf(error)}`, { cause: error });
    }
  }
  if (blocks.length === 0) throw new Error('it has no BlockName or SwitchName line with Nodes');
  return blocks;
}

/** Without comments, and with a line that ends in a backslash joined to the next. */
function logicalLines(text: string): [line: number, text: string][] {
  const lines: [number, string][] = [];
  let goesOn = false;
  for (const [at, written] of text.split('\n').entries()) {
    const line = written
      .replace(/#.*/, '')
      .replace(/\p{Cf}/gu, '')
      .trimEnd();
    const last = lines.at(-1);
    if (goesOn && last) last[1] += line.replace(/\\$/, '');
    else lines.push([at + 1, line.replace(/\\$/, '')]);
    goesOn = line.endsWith('\\');
  }
  return lines.filter(([, line]) => line.trim() !== '');
}

/** The rest are in what `scontrol show topology` prints. */
const KEYS = [
  'blockname',
  'switchname',
  'nodes',
  'switches',
  'blocksizes',
  'linkspeed',
  'level',
  'blockindex',
  'blocksize',
];

function blockIn(line: string): Omit<Block, 'line'> | undefined {
  const values = new Map<string, string>();
  let rest = line.trim();
  while (rest) {
    const [pair, key = '', quoted, bare] = /^(\w+)\s*=\s*(?:"([^"]*)"|([^\s"]+))\s*/.exec(rest) ?? [];
    if (!pair || !KEYS.includes(key.toLowerCase()))
      throw new Error(
        `"${clip(rest, 40)}" is not understood; expected BlockName=NAME Nodes=LIST or SwitchName=NAME Nodes=LIST`,
      );
    if (values.has(key.toLowerCase())) throw new Error(`${key} is given twice`);
    values.set(key.toLowerCase(), quoted ?? bare ?? '');
    rest = rest.slice(pair.length);
  }
  const [name, nodes] = [values.get('blockname') ?? values.get('switchname'), values.get('nodes')];
  if (values.has('switches') || (!name && nodes === undefined)) return undefined;
  if (nodes === undefined) throw new Error(`${clip(name ?? '', 40)} has no Nodes; list them, or remove the line`);
  if (!name) throw new Error('it has Nodes, and no BlockName or SwitchName');
  return { name, hosts: expandHostList(nodes) };
}

/**
 * Gives each tray its block's domain. A block keeps the table's name for it, if the table has one. Switches stay
 * without one unless the table has it, and so belong to every domain of their rack.
 */
export function placeInDomains(entries: readonly Entry[], blocks: readonly Block[]): void {
  const trays = traysByName(entries);
  const blockOf = new Map<string, string>();
  const placed = new Set<Entry>();
  for (const { name, line, hosts } of blocks) {
    const members = hosts.flatMap((host) => trays.get(host.toLowerCase()) ?? []);
    // Such as a leaf of login nodes.
    if (members.length === 0) continue;
    const where = `${name} (line ${line} of the topology)`;
    const strangers = hosts.filter((host) => !trays.has(host.toLowerCase()));
    if (strangers.length > 0)
      throw new Error(
        `${where} has ${someOf(strangers)}, which the table lacks as compute trays, so work on its switch would miss them`,
      );

    const first = members.find(({ node }) => node.domain);
    const domain = first?.node.domain ?? name;
    const other = members.find(({ node }) => node.domain && node.domain !== domain);
    if (other)
      throw new RowError(
        other.row,
        `nvlink_domain is "${other.node.domain}" here and "${domain}" in row ${first?.row}, but both are in ${where}`,
      );
    if (blockOf.has(domain))
      throw new RowError(
        first?.row ?? members[0]?.row ?? 0,
        `nvlink_domain "${domain}" is split between ${blockOf.get(domain)} and ${where}`,
      );
    blockOf.set(domain, name);
    for (const member of members) {
      member.node.domain = domain;
      placed.add(member);
    }
  }
  if (placed.size === 0) throw new Error('the topology names none of its compute trays, by host name or id');
  refuseStrayDomains(entries, placed);
}

/** The table may name a domain only on its switches, and then work on one would reach none of the topology's trays. */
function refuseStrayDomains(entries: readonly Entry[], placed: ReadonlySet<Entry>): void {
  const withTrays = new Set(entries.flatMap(({ node }) => (node.kind === 'compute' ? (node.domain ?? []) : [])));
  const racks = new Set([...placed].map(({ node }) => node.rack));
  const stray = entries.find(
    ({ node }) => node.kind === 'switch' && node.domain && !withTrays.has(node.domain) && racks.has(node.rack),
  );
  if (stray)
    throw new RowError(
      stray.row,
      `nvlink_domain "${stray.node.domain}" has no tray; use the topology's name for it, or leave it empty`,
    );
}

/** Slurm knows a node by its host name, perhaps without the domain, or else by its id. */
function traysByName(entries: readonly Entry[]): Map<string, Entry> {
  const trays = entries.filter(({ node }) => node.kind === 'compute');
  const under = (nameOf: (node: SiteNode) => string | undefined): [string, Entry][] => {
    const found = new Map<string, Entry | undefined>();
    for (const entry of trays) {
      const name = nameOf(entry.node)?.toLowerCase();
      if (name) found.set(name, found.has(name) ? undefined : entry);
    }
    return [...found].flatMap(([name, entry]) => (entry ? [[name, entry]] : []));
  };
  return new Map([
    ...under(({ id }) => id),
    ...under(({ hostname }) => hostname?.split('.')[0]),
    ...under(({ hostname }) => hostname),
  ]);
}
