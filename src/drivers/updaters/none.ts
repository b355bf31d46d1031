import type { SiteNode } from '../../core/site/node.js';
import type { Updater } from './updater.js';

const error = 'the site file has no rms';

const forEach =
  <T>(answer: T) =>
  async (nodes: readonly SiteNode[]): Promise<Map<string, T>> =>
    new Map(nodes.map(({ id }) => [id, answer]));
const unread = { ok: false, error, rejected: true } as const;
const refused = { kind: 'refused', error } as const;

/** Stands in where the site file names no updater. It changes nothing, and says why. */
export const NO_UPDATER: Updater = {
  version: async () => 'none',
  problemsWith: forEach(error),
  compareFirmware: forEach(unread),
  nvosVersions: forEach(unread),
  powerStates: forEach(unread),
  fabricStatus: async () => unread,
  jobs: async (ids) => new Map(ids.map((id) => [id, { state: 'lost' }])),
  applyFirmware: forEach(refused),
  applyNvos: forEach(refused),
  setPower: forEach(refused),
  configureFabric: async () => refused,
};
