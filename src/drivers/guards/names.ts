// Which of a scheduler's nodes a tray is. An inventory and a scheduler often disagree on the domain of a name.
import { isIP } from 'node:net';
import type { NodeRef } from '../../core/site/node.js';
import { count, someOf } from '../../core/text.js';
import type { Concern } from './guard.js';

/** The whole inventory, since a tray that is no part of the work may answer to the same name. */
export type ReadSite = () => Promise<Iterable<NodeRef>>;

interface Named {
  name: string;
}

export interface Match<Node> {
  tray: NodeRef;
  /** One node, unless there is an ambiguity. A release looks at them all, as our mark may be older than the doubt. */
  nodes: Node[];
  ambiguity?: string;
}

export function traysAmong<Node extends NodeRef>(refs: readonly Node[]): Node[] {
  return refs.filter(({ kind }) => kind === 'compute');
}

/** Leaves out the trays that the scheduler does not have. It reads the site only if some name is not exact. */
export async function matchTrays<Node extends Named>(
  trays: readonly NodeRef[],
  nodes: readonly Node[],
  readSite?: ReadSite,
): Promise<Match<Node>[]> {
  const index = new Map<string, Node[]>();
  for (const node of nodes) addTo(index, withoutDomain(node.name), node);
  const found = trays.map((tray) => ({ tray, nodes: candidatesFor(tray, index) }));

  const claimants = new Map<Node, NodeRef[]>();
  if (found.some(({ tray, nodes }) => nodes.some((node) => !isNamedExactly(tray, node)))) {
    const site = traysAmong([...((await readSite?.()) ?? []), ...trays]);
    for (const tray of site) for (const node of candidatesFor(tray, index)) addTo(claimants, node, tray);
  }
  return found.map((match) => settle(match, claimants)).filter(({ nodes }) => nodes.length > 0);
}

/** A scheduler that has none of the site's trays may have them all under other names, as Slurm in pods does. */
export async function objectIfBlind(nodes: readonly Named[], readSite?: ReadSite): Promise<Concern[]> {
  const trays = traysAmong([...((await readSite?.()) ?? [])]);
  if (trays.length === 0 || (await matchTrays(trays, nodes)).length > 0) return [];
  const theirs = nodes.length > 0 ? `its nodes are ${someOf(nodes.map(({ name }) => name))}` : 'it has no nodes';
  return [
    {
      detail: `it knows none of the site's ${count(trays.length, 'tray')}, so it cannot tell who uses them: ${theirs}`,
      fix: "give its nodes the trays' host names, or take the guard out of the site file if it runs nothing on them",
    },
  ];
}

/** The nodes that it is safe to mark or evict. */
export function certainNodes<Node>(matches: readonly Match<Node>[]): Node[] {
  return [...new Set(matches.flatMap(({ nodes, ambiguity }) => (ambiguity ? [] : nodes)))];
}

export function possibleNodes<Node>(matches: readonly Match<Node>[]): Node[] {
  return [...new Set(matches.flatMap(({ nodes }) => nodes))];
}

/** Its host name and then its id, as schedulers spell names. */
export function namesOf({ id, hostname = id }: NodeRef): [string, string] {
  return [plain(hostname), plain(id)];
}

export function withoutDomain(name: string): string {
  return isIP(name) ? name : plain(name).replace(/\..*/s, '');
}

function plain(name: string): string {
  return name.toLowerCase().replace(/\.$/, '');
}

/** `a` is `a.site1` and `a.site1.example.com`, but `a.site1` is not `a.site2`. */
function differOnlyByDomain(a: string, b: string): boolean {
  return a.startsWith(`${b}.`) || b.startsWith(`${a}.`);
}

function isNamedExactly(tray: NodeRef, { name }: Named): boolean {
  return namesOf(tray).includes(plain(name));
}

function candidatesFor<Node extends Named>(tray: NodeRef, index: ReadonlyMap<string, Node[]>): Node[] {
  const called = (name: string): Node[] => {
    const alike = index.get(withoutDomain(name)) ?? [];
    const exact = alike.find((node) => plain(node.name) === name);
    return exact ? [exact] : alike.filter((node) => differOnlyByDomain(name, plain(node.name)));
  };
  const [hostname, id] = namesOf(tray);
  const byHostname = called(hostname);
  if (byHostname.some(({ name }) => plain(name) === hostname)) return byHostname;
  return [...new Set([...byHostname, ...called(id)])];
}

/** A node belongs to the tray that has its exact name. Failing that, it must fit one tray only. */
function settle<Node extends Named>(match: Match<Node>, claimants: ReadonlyMap<Node, NodeRef[]>): Match<Node> {
  const { tray } = match;
  // A tray whose id or host name was edited in the inventory is not its own rival.
  const isRival = (other: NodeRef): boolean => other.id !== tray.id && namesOf(other)[0] !== namesOf(tray)[0];
  const rivalsFor = (node: Node): NodeRef[] =>
    isNamedExactly(tray, node) ? [] : (claimants.get(node) ?? []).filter(isRival);

  const nodes = match.nodes.filter((node) => !rivalsFor(node).some((rival) => isNamedExactly(rival, node)));
  const names = nodes.map(({ name }) => name);
  if (nodes.length > 1) return { tray, nodes, ambiguity: `${namesOf(tray)[0]} could be its node ${either(names)}` };
  const trays = new Set([tray, ...nodes.flatMap(rivalsFor)].map(({ id }) => id));
  if (trays.size > 1) return { tray, nodes, ambiguity: `its node ${names[0]} could be the tray ${either(trays)}` };
  return { tray, nodes };
}

function either(names: Iterable<string>): string {
  return someOf([...names].sort(), 3, ' or ');
}

export function addTo<Key, Item>(index: Map<Key, Item[]>, key: Key, item: Item): void {
  const items = index.get(key);
  if (items) items.push(item);
  else index.set(key, [item]);
}
