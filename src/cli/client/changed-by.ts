// `--changed-by`: the nodes that an operation or a rollout has changed, as a request's scope.
import type { MaintenanceScope, MnmeClient, Node } from '../../client/index.js';
import { LIMITS } from '../../core/limits.js';
import { scopeOf } from '../../core/request/scope.js';
import { foldIntoRacks } from '../../core/rollout/changed.js';
import type { NodeKind } from '../../core/site/node.js';
import { count, printable, someOf } from '../../core/text.js';
import { refused } from '../exit.js';
import { pages } from './api-command.js';
import { completeId } from './names.js';

const KINDS: Partial<Record<Node['kind'], NodeKind>> = {
  NODE_KIND_SWITCH: 'switch',
  NODE_KIND_POWER_SHELF: 'power_shelf',
};

export interface ChangedScope {
  scope: MaintenanceScope;
  /** Set if the scope names racks, which stand only for their nodes of these kinds. That takes a rollout. */
  kinds?: NodeKind[];
}

export async function findChangedScope(api: MnmeClient, written: string): Promise<ChangedScope> {
  const id = { value: await completeId(api, written) };
  const read = [];
  for await (const page of pages((pageToken) => api.listChangedNodes({ id, pageToken }))) read.push(page);

  const warn = (text: string): void => console.error(printable(`Warning: ${text}`));
  const [unlisted, forgotten] = [
    read.flatMap((page) => page.unlistedNodeIds),
    read.flatMap((page) => page.forgottenUnits),
  ];
  if (read.some(({ isAtWork }) => isAtWork)) warn(`${id.value} is still at work, and may yet change other nodes`);
  if (unlisted.length > 0) warn(`it changed ${someOf(unlisted, 10)}, which the inventory no longer has`);
  if (forgotten.length > 0) warn(`the record does not have what it did to ${someOf(forgotten, 10)}`);

  const byId = new Map(read.flatMap((page) => page.nodes).map((node) => [node.id, node]));
  const nodes = [...byId.values()].map(({ id, kind, rack }) => ({ id, kind: KINDS[kind] ?? 'compute', rack }));
  // An empty scope beside a --where would stand for the whole site.
  if (nodes.length === 0) throw refused(`--changed-by: ${id.value} has changed no node`, 'FAILED_PRECONDITION');
  console.error(`${id.value} changed ${count(nodes.length, 'node')}, or may have.`);
  // A rack's name also covers a node that joins it later, so racks stand in only where the ids would be too many.
  if (nodes.length <= LIMITS.nodes) return { scope: { ...scopeOf(nodes), racks: [] } };

  const sizes = read
    .flatMap((page) => page.racks)
    .map(
      ({ id, trays, switches, powerShelves }) =>
        [id, { compute: trays, switch: switches, power_shelf: powerShelves }] as const,
    );
  const { racks, kinds, rest } = foldIntoRacks(nodes, new Map(sizes));
  return { scope: { ...scopeOf(rest), racks: racks.map((id) => ({ id })) }, kinds };
}
