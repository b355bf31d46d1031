// What the page asks for by name: a rack's nodes, a search, and a node's history.
import type { Backend } from '../api/backend.js';
import type { FleetMapper } from '../api/fleet.js';
import { orUnavailable, withTemporalDeadline } from '../api/service.js';
import type { Lookup, NodeView, NodeVisit } from '../core/fleet-page.js';
import type { Result } from '../core/operation/record.js';
import { spansIn } from '../core/operation/spans.js';
import { nodesOf } from '../core/record/story.js';
import type { Condition } from '../core/site/fleet.js';
import type { SiteNode } from '../core/site/node.js';
import { shortenIds } from '../core/text.js';
import type { MappedNode } from '../gen/mnme/v1/maintenance.js';
import { cardOf, loadStories } from './cards.js';

const MATCHES = 50;
const RACK_NODES = 1000;
const VISITS = 10;
const REUSE = { leastMs: 2000, times: 4 };

export type Lookups = Record<'rack' | 'node', (name: string) => Promise<Lookup>>;

export function createLookups(backend: Backend, map: FleetMapper): Lookups {
  const inRacks = async (racks: readonly string[]): Promise<NodeView[]> =>
    (await map({ racks: [...new Set(racks)], withNodes: true })).racks.flatMap(({ nodes }) => nodes.flatMap(viewOf));

  async function rack(id: string): Promise<Lookup> {
    const nodes = await inRacks([id]);
    return { nodes: nodes.slice(0, RACK_NODES), total: nodes.length };
  }

  async function node(name: string): Promise<Lookup> {
    const { nodes, hostnames } = await orUnavailable(backend.inventory.topology());
    const word = name.toLowerCase();
    const resembles = ({ id, hostname, rack }: SiteNode): boolean =>
      `${id} ${hostname ?? ''}`.toLowerCase().includes(word) || rack?.toLowerCase() === word;
    const exact = nodes.get(name);
    const found = exact ? [exact] : (hostnames.get(word) ?? [...nodes.values()].filter(resembles));
    const first = found.slice(0, MATCHES);
    const ids = new Set(first.map(({ id }) => id));
    const views =
      ids.size > 0 ? (await inRacks(first.map(({ rack }) => rack ?? ''))).filter(({ id }) => ids.has(id)) : [];
    const [only] = views;
    if (only && found.length === 1) return { node: only, ...(await historyOf(backend, only.id)) };
    return { nodes: views, total: found.length };
  }

  return { rack: shared(backend, rack), node: shared(backend, node) };
}

/** Pages that ask the same share an answer, and for longer if it was slow to come. */
function shared(backend: Backend, look: (name: string) => Promise<Lookup>): (name: string) => Promise<Lookup> {
  const answers = new Map<string, Promise<Lookup>>();
  return (name) => {
    const known = answers.get(name);
    if (known) return known;
    const startedAt = Date.now();
    const forgetLater = (): void => {
      const keptMs = Math.max(REUSE.leastMs, REUSE.times * (Date.now() - startedAt));
      setTimeout(() => answers.delete(name), keptMs).unref();
    };
    const answer = withTemporalDeadline(backend, () => look(name)).finally(forgetLater);
    answers.set(name, answer);
    return answer;
  };
}

export function viewOf({ node, condition, notes }: MappedNode): NodeView[] {
  if (!node) return [];
  const { id, hostname, rack, nvlinkDomain: domain } = node;
  const kind = KINDS[node.kind] ?? 'node';
  return [{ id, name: hostname || shortenIds(id), kind, rack, domain, condition: condition as Condition, notes }];
}

const KINDS: Record<string, string> = {
  NODE_KIND_COMPUTE: 'tray',
  NODE_KIND_SWITCH: 'switch',
  NODE_KIND_POWER_SHELF: 'power shelf',
};

async function historyOf(
  { store, gpusPerTray }: Backend,
  nodeId: string,
): Promise<{ visits: NodeVisit[]; hasMore: boolean }> {
  const found = await store.list({ nodeIds: [nodeId] }, { limit: VISITS + 1 });
  const visits = (await loadStories(store, found.slice(0, VISITS))).flatMap((story): NodeVisit[] => {
    const node = nodesOf(story).find(({ id }) => id === nodeId);
    if (!node || story.subject !== 'operation') return [];
    const card = cardOf(story, gpusPerTray);
    const lane = spansIn(node.timeline, card.lane.at(-1)?.to ?? 0);
    return [
      {
        ...card,
        lane,
        phase: node.phase,
        note: shortenIds(node.note ?? node.why),
        results: node.results.map(describeResult),
      },
    ];
  });
  return { visits, hasMore: found.length > VISITS };
}

function describeResult({ activity, outcome, before, after, detail }: Result): NodeVisit['results'][number] {
  const versions = after && after !== before ? `, ${before || '?'} → ${after}` : '';
  return {
    text: `${activity} ${outcome}${versions}${detail ? `: ${detail}` : ''}`,
    isBad: outcome === 'failed' || outcome === 'unknown',
  };
}
