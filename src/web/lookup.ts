// What the page asks for by name: a rack's nodes, a search, and a node's history.
import type { Backend } from '../api/backend.js';
import type { FleetMapper } from '../api/fleet.js';
import { readVisits } from '../api/node-history.js';
import { orUnavailable, withTemporalDeadline } from '../api/service.js';
import type { Lookup, NodeView, NodeVisit } from '../core/fleet-page.js';
import { spansIn } from '../core/operation/spans.js';
import { nodesOf } from '../core/record/story.js';
import type { Condition } from '../core/site/fleet.js';
import type { SiteNode } from '../core/site/node.js';
import { searchNodes } from '../core/site/search.js';
import type { Topology } from '../core/site/topology.js';
import { shortenIds } from '../core/text.js';
import type { MappedNode } from '../gen/mnme/v1/maintenance.js';
import { cardOf } from './cards.js';
import { rolloutCard, unitViews } from './rollout-cards.js';
import { readVersionsView, readCalendarView } from './views.js';

const MATCHES = 50;
const RACK_NODES = 1000;
const VISITS = 10;
const REUSE = { leastMs: 2000, times: 4 };

export type Lookups = Record<'rack' | 'node' | 'versions' | 'calendar', (name: string) => Promise<object>>;

export function createLookups(backend: Backend, map: FleetMapper): Lookups {
  const inRacks = async (racks: readonly string[]): Promise<NodeView[]> =>
    (await map({ racks: [...new Set(racks)], withNodes: true }, { inHaste: true })).racks.flatMap(({ nodes }) =>
      nodes.flatMap(viewOf),
    );

  async function rack(id: string): Promise<Lookup> {
    const nodes = await inRacks([id]);
    return { nodes: nodes.slice(0, RACK_NODES), total: nodes.length };
  }

  async function viewsOf(found: readonly Pick<SiteNode, 'id' | 'rack'>[], most: number): Promise<NodeView[]> {
    const first = found.slice(0, most);
    const ids = new Set(first.map(({ id }) => id));
    return ids.size > 0 ? (await inRacks(first.map(({ rack }) => rack ?? ''))).filter(({ id }) => ids.has(id)) : [];
  }

  async function work(id: string, topology: Topology): Promise<Lookup | undefined> {
    const story = (await backend.store.load(id))?.story;
    if (story?.subject === 'rollout') return { rollout: await rolloutCard(backend, story), units: unitViews(story) };
    const nodes = story?.record.nodes.flatMap((node) => topology.nodes.get(node.id) ?? []) ?? [];
    return (
      story && {
        operation: cardOf(story, backend.gpusPerTray),
        nodes: await viewsOf(nodes, RACK_NODES),
        total: nodes.length,
      }
    );
  }

  async function node(name: string): Promise<Lookup> {
    const topology = await orUnavailable(backend.inventory.topology());
    const [id, rival] =
      /^[\da-f]{8}[\da-f-]*$/i.test(name) && !topology.nodes.has(name)
        ? await backend.store.listIds(name.toLowerCase())
        : [];
    const ofWork = id !== undefined && rival === undefined ? await work(id, topology) : undefined;
    if (ofWork) return ofWork;
    const found = searchNodes(topology, name);
    const views = await viewsOf(found, MATCHES);
    const [only] = views;
    if (only && found.length === 1) return { node: only, ...(await historyOf(backend, only.id)) };
    return { nodes: views, total: found.length };
  }

  return {
    rack: shared(backend, rack),
    node: shared(backend, node),
    versions: shared(backend, () => readVersionsView(backend)),
    calendar: shared(backend, () => readCalendarView(backend)),
  };
}

/** Pages that ask the same share an answer, and for longer if it was slow to come. */
function shared(backend: Backend, look: (name: string) => Promise<object>): (name: string) => Promise<object> {
  const answers = new Map<string, Promise<object>>();
  return (name) => {
    const known = answers.get(name);
    if (known) return known;
    const startedAt = Date.now();
    const forgetLater = (): void => {
      const keptMs = Math.max(REUSE.leastMs, REUSE.times * (Date.now() - startedAt));
      setTimeout(() => answers.delete(name), keptMs).unref();
    };
    const answer = withTemporalDeadline(backend, () => look(name));
    // An error is not kept, so that it ends with its cause.
    answer.then(forgetLater, () => answers.delete(name));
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
  const { visits, hasMore } = await readVisits(store, nodeId, VISITS);
  const shown = visits.flatMap(({ story, moments }) => {
    const node = nodesOf(story).find(({ id }) => id === nodeId);
    const card = cardOf(story, gpusPerTray);
    const lane = spansIn(node?.timeline ?? [], card.lane.at(-1)?.to ?? 0);
    return node ? { ...card, lane, moments, phase: node.phase, note: shortenIds(node.note ?? node.why) } : [];
  });
  return { visits: shown, hasMore };
}
