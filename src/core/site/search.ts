// Finding nodes by a name as a person has it: from a page, a ticket or a prompt.
import type { SiteNode } from './node.js';
import type { Topology } from './topology.js';

export function searchNodes({ nodes, hostnames, racks }: Topology, name: string): readonly SiteNode[] {
  const word = name.toLowerCase().replace(/\.$/, '');
  const exact = nodes.get(name);
  const named = exact ? [exact] : (hostnames.get(word) ?? racks.get(name) ?? racks.get(word));
  if (named) return named;

  // A long id is shown cut short.
  const start = /^(.+?)(?:…|\.\.\.)$/.exec(name.toLowerCase())?.[1];
  const namesOf = ({ id, hostname = id }: SiteNode): string[] => [id.toLowerCase(), hostname.toLowerCase()];
  const isSame = (one: string): boolean =>
    start ? one.startsWith(start) : one.startsWith(`${word}.`) || word.startsWith(`${one}.`);
  // "r1" is no part of "r10".
  const hasPart = (one: string): boolean =>
    one
      .split(word)
      .slice(1)
      .some((rest) => !(/\d$/.test(word) && /^\d/.test(rest)) || word.length > 12);
  const all = [...nodes.values()];
  const same = all.filter((node) => namesOf(node).some(isSame));
  return same.length > 0 ? same : all.filter((node) => namesOf(node).some(hasPart));
}
