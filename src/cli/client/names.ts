// From what a person types to the nodes, racks and ids that the API takes.
import type { MaintenanceScope, MnmeClient, Node } from '../../client/index.js';
import { LIMITS } from '../../core/limits.js';
import { expandHostList } from '../../core/site/hostlist.js';
import { someOf } from '../../core/text.js';
import { orRefused, refused } from '../exit.js';

const ID_LENGTH = 36;

/** The nodes with these ids, host names or host lists. */
export async function findNodes(api: MnmeClient, written: readonly string[]): Promise<Node[]> {
  const lookUp = async (names: string[]): Promise<Node[]> =>
    (await api.listNodes({ names, pageSize: LIMITS.pageSize, skipUnknownNames: true })).nodes;
  const names = await expand(written, async (name) => (await lookUp([name])).length > 0);
  const nodes: Node[] = [];
  for (let from = 0; from < names.length; from += LIMITS.pageSize)
    nodes.push(...(await lookUp(names.slice(from, from + LIMITS.pageSize))));

  const ids = new Set(nodes.map(({ id }) => id));
  const hostnames = new Set(nodes.map(({ hostname }) => hostname.toLowerCase()));
  const unknown = names.filter((name) => !ids.has(name) && !hostnames.has(name.toLowerCase()));
  if (unknown.length > 0) throw refused(`no node has the id or host name ${someOf(unknown, 50)}`, 'NOT_FOUND');
  return nodes;
}

function findRacks(api: MnmeClient, written: readonly string[]): Promise<string[]> {
  return expand(written, async (rack) => (await api.listNodes({ rack, pageSize: 1 })).nodes[0]?.rack === rack);
}

/** A name such as `Rack 4` also reads as a host list, so the exact name is tried first. */
async function expand(written: readonly string[], exists: (name: string) => Promise<boolean>): Promise<string[]> {
  const lists: string[][] = [];
  for (const text of written) {
    const mayBeName = /[\s,[\]]/.test(text) && text.length <= LIMITS.nameLength;
    const names = mayBeName && (await exists(text)) ? [text] : orRefused(() => expandHostList(text));
    // An unset shell variable must not turn "these nodes" into "no filter".
    if (names.length === 0) throw refused('a node or rack name is empty');
    lists.push(names);
  }
  return [...new Set(lists.flat())];
}

/** The id of the one operation or rollout that begins with this text. */
export async function completeId(api: MnmeClient, prefix: string): Promise<string> {
  if (prefix.length >= ID_LENGTH) return prefix;
  return (await api.completeId({ prefix })).id?.value ?? prefix;
}

export function isNotFound(error: unknown): boolean {
  return error instanceof Error && 'code' in error && error.code === 5;
}

export async function scopeOf(
  api: MnmeClient,
  names: readonly string[],
  racks: readonly string[] = [],
): Promise<MaintenanceScope> {
  const nodes = await findNodes(api, names);
  const ids = (kind: Node['kind']): string[] => nodes.filter((node) => node.kind === kind).map(({ id }) => id);
  return {
    machineIds: ids('NODE_KIND_COMPUTE'),
    switchIds: ids('NODE_KIND_SWITCH'),
    powerShelfIds: ids('NODE_KIND_POWER_SHELF'),
    racks: (await findRacks(api, racks)).map((id) => ({ id })),
  };
}
