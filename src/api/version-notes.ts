// What a plan says of the nodes that a flash would take back, or may.
import { setTimeout as sleep } from 'node:timers/promises';
import { observeNodes } from '../app/changes.js';
import type { Observed } from '../core/operation/change-outcome.js';
import { describeVersionDoubts, UNREAD_VERSION } from '../core/operation/unordered.js';
import { appliesTo, type Work } from '../core/request/work.js';
import type { Reading } from '../core/site/hardware.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import type { Updater } from '../drivers/updaters/updater.js';

type Readings = ReadonlyMap<string, Reading<Observed>>;

const READING_MS = 5000;

/** `known` are the caller's readings of the Redfish servers. RMS is waited for only so long. */
export async function versionNotes(
  context: { updater: Updater; topology: Topology; work: Work },
  targets: readonly SiteNode[],
  known: Readings,
): Promise<string[]> {
  const { work } = context;
  const flashed = targets.filter(({ kind }) => !work.firmware?.force && appliesTo(work, 'firmware', kind));
  if (flashed.length === 0) return [];
  const ids = flashed.filter(({ updater }) => !updater).map(({ id }) => id);
  const others = await Promise.race([
    observeNodes({ ...context, fabrics: [] }, 'firmware', ids).catch(() => undefined),
    sleep(READING_MS, undefined, { ref: false }),
  ]);
  const readings = new Map([...known, ...(others ?? [])]);
  return describeVersionDoubts(
    flashed.map((node) => {
      const reading = readings.get(node.id);
      return { node, doubt: reading?.ok ? (reading.value.newer ?? reading.value.unordered) : UNREAD_VERSION };
    }),
  );
}
