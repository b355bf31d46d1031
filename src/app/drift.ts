// Reading many nodes' versions, for `mnme drift`, for plans and for the baseline.
import { pMapIterable } from 'p-map';
import { judgeDrift, nvosPart, type NodeDrift, type Readings } from '../core/drift/compare.js';
import { isFor, passedOverOn, type Wanted } from '../core/drift/wanted.js';
import type { Reading } from '../core/site/hardware.js';
import type { SiteNode } from '../core/site/node.js';
import { messageOf } from '../core/text.js';
import type { Updater } from '../drivers/updaters/updater.js';

const BATCH_NODES = 64;
/** A slow batch holds up no other until this many are done behind it. */
const PACE = { concurrency: 4, backpressure: 64 };

/**
 * Yields every node once, a batch at a time. Whatever goes wrong makes nodes unknown, and never ends the reading. Once
 * `stop` is aborted no device is asked or waited for.
 */
export function readDrift(
  updater: Updater,
  wanted: Wanted,
  nodes: readonly SiteNode[],
  stop: AbortSignal,
): AsyncIterable<NodeDrift[]> {
  const read = async (batch: SiteNode[]): Promise<NodeDrift[]> => {
    const { manifest = '', components = [] } = wanted.firmware ?? {};
    const firmware = await readEach(
      batch.filter((node) => isFor(wanted.firmware, node)),
      (asked) => updater.compareFirmware(asked, { manifest, components, force: false }),
      stop,
    );
    // A second try of a refused login would bring the account nearer to its lock.
    const nvos = await readEach(
      batch.filter((node) => isFor(wanted.nvos, node) && !refusedLogin(firmware.get(node.id))),
      (asked) => updater.nvosVersions(asked),
      stop,
    );
    return batch.map((node) => {
      const [parts, build] = [firmware.get(node.id), nvos.get(node.id)];
      const readings: Readings = {
        ...(parts && { firmware: parts }),
        ...(build && {
          nvos: build.ok ? { ok: true, value: [nvosPart(build.value, wanted.nvos?.versions[0]?.version)] } : build,
        }),
      };
      const loginRefused = [parts, build].some(refusedLogin);
      return { node, ...judgeDrift(readings, passedOverOn(wanted, node)), ...(loginRefused && { loginRefused }) };
    });
  };
  return pMapIterable(batchesOf(nodes), read, PACE);
}

/** RMS takes a call for each rack. Servers go apart, so that an RMS that is away costs them nothing. */
function* batchesOf(nodes: readonly SiteNode[]): Generator<SiteNode[]> {
  const byRack = nodes.toSorted(({ rack: a = '' }, { rack: b = '' }) => Number(a > b) - Number(a < b));
  for (const alike of [byRack.filter(({ updater }) => !updater), byRack.filter(({ updater }) => updater)]) {
    for (let from = 0; from < alike.length; from += BATCH_NODES) yield alike.slice(from, from + BATCH_NODES);
  }
}

async function readEach<T>(
  nodes: readonly SiteNode[],
  ask: (nodes: readonly SiteNode[]) => Promise<Map<string, Reading<T>>>,
  stop: AbortSignal,
): Promise<Map<string, Reading<T>>> {
  let error = 'the updater says nothing of it';
  let answers: Map<string, Reading<T>> | undefined;
  try {
    if (nodes.length > 0) answers = await unlessStopped(() => ask(nodes), stop);
  } catch (thrown) {
    error = messageOf(thrown);
  }
  return new Map(nodes.map(({ id }) => [id, answers?.get(id) ?? { ok: false, error }]));
}

function unlessStopped<T>(work: () => Promise<T>, stop: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(new Error('it was not read in time'));
    if (stop.aborted) return giveUp();
    stop.addEventListener('abort', giveUp);
    void work()
      .then(resolve, reject)
      .finally(() => stop.removeEventListener('abort', giveUp));
  });
}

function refusedLogin(reading: Reading<unknown> | undefined): boolean {
  return reading?.ok === false && Boolean(reading.loginRefused);
}
