import type { SiteNode } from '../../core/site/node.js';
import type { ServerUpdater, Updater } from './updater.js';

/** Stands in for an updater that the site file does not have. It changes nothing, and answers every node with `error`. */
export function missingUpdater(error: string): Updater & ServerUpdater {
  const unread = { ok: false, error, rejected: true } as const;
  const refused = { kind: 'refused', error } as const;
  return {
    version: async () => 'none',
    problemsWith: forEach(error),
    compareFirmware: forEach(unread),
    nvosVersions: forEach(unread),
    powerStates: forEach(unread),
    fabricStatus: async () => unread,
    jobs: async (ids) => new Map(ids.map((id) => [id, { state: 'lost' }])),
    applyFirmware: forEach(refused),
    applyNvos: forEach(refused),
    restorePasswords: forEach(refused),
    setPower: forEach(refused),
    rebootRacks: forEach(refused),
    configureFabric: async () => refused,
    steps: {
      plan: forEach(unread),
      snapshot: async () => unread,
      submit: async () => refused,
      follow: async (_node, _firmware, { stage }) => ({ stage, detail: error }),
    },
  };
}

function forEach<T>(answer: T): (nodes: readonly SiteNode[]) => Promise<Map<string, T>> {
  return async (nodes) => new Map(nodes.map(({ id }) => [id, answer]));
}
