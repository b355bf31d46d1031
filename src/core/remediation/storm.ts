// A storm is not many faults: it is a bad detector, a bad job or a bad switch, and restarts would mend none of them.
import prettyMs from 'pretty-ms';
import type { SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import { count, someOf } from '../text.js';
import type { RemediationSettings } from './rules.js';

export interface Storm {
  why: string;
  ids: string[];
}

/** `recent` are the nodes whose faults are new, or have got a first remedy within `withinMs`. */
export function findStorm(
  { nodes, withinMs }: RemediationSettings['storm'],
  { domains }: Pick<Topology, 'domains'>,
  recent: readonly Pick<SiteNode, 'id' | 'kind' | 'domain'>[],
): Storm | undefined {
  if (recent.length > nodes)
    return {
      why: `${count(recent.length, 'node')} failed within ${prettyMs(withinMs)}, and storm.nodes is ${nodes}`,
      ids: recent.map(({ id }) => id),
    };
  const trays = recent.filter(({ kind, domain }) => kind === 'compute' && domain !== undefined);
  const failing = [...new Set(trays.map(({ domain = '' }) => domain))].filter((name) => {
    const failed = trays.filter(({ domain }) => domain === name).length;
    return failed > 1 && failed > (domains.get(name)?.filter(({ kind }) => kind === 'compute').length ?? 0) / 2;
  });
  if (failing.length === 0) return undefined;
  return {
    why: `most trays of the NVLink domain ${someOf(failing)} failed together`,
    ids: trays.flatMap(({ id, domain = '' }) => (failing.includes(domain) ? id : [])),
  };
}
