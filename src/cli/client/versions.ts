// What a plan's targets run, and what they would.
import type { DeepPartial, MnmeClient, RequestOptions, WorkRequest } from '../../client/index.js';
import { messageOf, printable } from '../../core/text.js';
import { versionsTable } from '../views/drift.js';
import { findDrift } from './drift.js';

/** Nodes that have not answered by then are shown as unknown. */
const READING_SECONDS = 5;
const GROUPS_SHOWN = 10;

/**
 * Lines to print above a plan, of an operation or a rollout: none if its work has no image. It never rejects, and
 * waits only so long for devices. An empty scope is the whole site.
 */
export async function versionLines(
  api: MnmeClient,
  { scope, activities }: WorkRequest,
  options?: DeepPartial<RequestOptions>,
): Promise<string[]> {
  const asked = activities === 'all' ? [] : (activities ?? []);
  const images = asked.filter(({ activity }) => ['firmwareUpgrade', 'nvosUpdate'].includes(activity?.$case ?? ''));
  if (images.length === 0 && activities !== 'all') return [];
  try {
    const { where, excludeNodeIds } = options ?? {};
    const request = { scope, where, excludeNodeIds, activities: images, timeLimitSeconds: READING_SECONDS };
    const { nodes } = await findDrift(api, request);
    return [...versionsTable(nodes, GROUPS_SHOWN), ''];
  } catch (error) {
    const why = error instanceof Error && 'details' in error ? String(error.details) : messageOf(error);
    return [printable(`Versions are not shown: ${why}`), ''];
  }
}
