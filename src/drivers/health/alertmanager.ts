// Alertmanager as a source of alerts. It is polled, so silences count and nothing stale is replayed.
import { readFileSync } from 'node:fs';
import { Agent, request } from 'undici';
import { z } from 'zod';
import { parseOrRefuse } from '../../core/refusal.js';
import type { Alert } from '../../core/site/health.js';
import type { SiteNode } from '../../core/site/node.js';
import type { Topology } from '../../core/site/topology.js';
import { clip, messageOf } from '../../core/text.js';
import { matchTrays, addTo, withoutDomain, namesOf } from '../guards/names.js';
import type { Inventory } from '../inventory/inventory.js';

export interface AlertSourceSettings {
  url: string;
  nodeLabel: string;
  match: Record<string, string>;
  token?: () => string;
  ca?: string;
}

/** By node. */
export interface SourcedAlerts {
  firing: Map<string, Alert[]>;
  /** Silenced or inhibited. They stop nothing and start nothing, and yet they have not gone. */
  silenced: Map<string, Alert[]>;
  /** Alerts for a name that is no node's, or that several have. */
  strays: string[];
}

export type AlertSource = (topology: Topology) => Promise<SourcedAlerts>;

const ANSWER_MS = 20_000;
const BYTES_MAX = 256 * 1024 * 1024;
const words = z.record(z.string(), z.string());
const answerSchema = z.array(
  z.object({
    labels: words,
    annotations: words.default({}),
    startsAt: z.coerce.date(),
    status: z.object({ state: z.string() }),
  }),
);

export function createAlertSource(sources: readonly AlertSourceSettings[]): AlertSource {
  const readers = sources.map(createReader);
  let reading: Promise<SourcedAlerts> | undefined;

  async function read(topology: Topology): Promise<SourcedAlerts> {
    const all = (await Promise.all(readers.map((reader) => reader()))).flat();
    const owners = await findOwners(new Set(all.map(({ name }) => name)), topology);
    const found: SourcedAlerts = { firing: new Map(), silenced: new Map(), strays: [] };
    for (const { name, alert, isSilenced } of all) {
      const id = owners.get(name);
      if (id !== undefined) addTo(isSilenced ? found.silenced : found.firing, id, alert);
      else if (!isSilenced) found.strays.push(clip(`${alert.id} on ${name}`, 200));
    }
    return found;
  }
  // A thousand operations that ask together share one answer.
  return (topology) => (reading ??= read(topology).finally(() => (reading = undefined)));
}

function createReader({
  url,
  nodeLabel,
  match,
  token,
  ca,
}: AlertSourceSettings): () => Promise<{ name: string; alert: Alert; isSilenced: boolean }[]> {
  const address = new URL('api/v2/alerts', url.replace(/\/?$/, '/'));
  for (const [label, value] of Object.entries(match))
    address.searchParams.append('filter', `${label}=${JSON.stringify(value)}`);
  let dispatcher: Agent | undefined;

  async function fetchAlerts(): Promise<z.infer<typeof answerSchema>> {
    dispatcher ??= new Agent({ maxResponseSize: BYTES_MAX, connect: { ca: ca && readFileSync(ca) } });
    const headers = token && { authorization: `Bearer ${token()}` };
    const { statusCode, body } = await request(address, {
      dispatcher,
      headers,
      signal: AbortSignal.timeout(ANSWER_MS),
    });
    const text = await body.text();
    if (statusCode !== 200) throw new Error(`it answered with status ${statusCode}`);
    return parseOrRefuse(answerSchema, JSON.parse(text));
  }

  return async () => {
    const listed = await fetchAlerts().catch((error: unknown) => {
      throw new Error(`cannot read Alertmanager at ${address.host}: ${clip(messageOf(error), 200)}`);
    });
    return listed.flatMap(({ labels, annotations, startsAt, status }) => {
      const { alertname: id = 'Unnamed', severity, [nodeLabel]: named } = labels;
      // One without the label is about something else than a node.
      if (!named) return [];
      const message = clip([annotations.summary, annotations.description].filter(Boolean).join(' '), 2000);
      const alert = {
        id: clip(id, 100),
        classifications: [clip(severity ?? id, 100)],
        message,
        since: startsAt.getTime(),
      };
      return { name: named.replace(/^([^:]+):\d+$/, '$1'), alert, isSilenced: status.state === 'suppressed' };
    });
  };
}

/** By the rule that matches a scheduler's names. A name that could be two nodes' is nobody's. */
async function findOwners(names: ReadonlySet<string>, { nodes }: Topology): Promise<Map<string, string>> {
  if (names.size === 0) return new Map();
  const short = new Set([...names].map(withoutDomain));
  const alike = [...nodes.values()].filter((node) => namesOf(node).some((name) => short.has(withoutDomain(name))));
  const candidates = new Map<string, SiteNode[]>();
  for (const node of alike) for (const name of new Set(namesOf(node).map(withoutDomain))) addTo(candidates, name, node);

  const owners = new Map<string, string>();
  for (const name of names) {
    const asTrays = candidates.get(withoutDomain(name))?.map((node) => ({ ...node, kind: 'compute' as const })) ?? [];
    const [match, rival] = await matchTrays(asTrays, [{ name }]);
    if (match && !rival && !match.ambiguity) owners.set(name, match.tray.id);
  }
  return owners;
}

/** A source that has nothing on a node does not vouch for it. */
export function withAlerts(inventory: Inventory, source: AlertSource): Inventory {
  return {
    ...inventory,
    async health(nodes) {
      const [listed, { firing }] = await Promise.all([inventory.health(nodes), inventory.topology().then(source)]);
      const more = nodes.flatMap(({ id }) =>
        firing.has(id) ? [[id, [...(listed.get(id) ?? []), ...(firing.get(id) ?? [])]] as [string, Alert[]]] : [],
      );
      return new Map([...listed, ...more]);
    },
  };
}
