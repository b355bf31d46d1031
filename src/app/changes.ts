// Each kind of change, in terms of the updater's calls: how to read it, and how to send it.
import {
  clipDetail,
  observeFirmware,
  observeNvos,
  type Change,
  type Observed,
} from '../core/operation/change-outcome.js';
import type { Work } from '../core/request/work.js';
import type { Reading, Submission } from '../core/site/hardware.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import type { Keyring } from '../drivers/keyring.js';
import type { Firmware, Updater } from '../drivers/updaters/updater.js';

export interface ChangeContext {
  updater: Updater;
  keyring: Keyring;
  topology: Topology;
  work: Work;
  fabrics: string[][];
}

export async function observeNodes(
  context: Omit<ChangeContext, 'keyring'>,
  change: Change,
  ids: readonly string[],
): Promise<Map<string, Reading<Observed>>> {
  if (ids.length === 0) return new Map();
  const { updater, work } = context;
  const nodes = nodesOf(context, ids);
  switch (change) {
    case 'firmware':
      return interpret(await updater.compareFirmware(nodes, firmwareOf(work)), observeFirmware);
    case 'nvos':
      return interpret(await updater.nvosVersions(nodes), (build) => observeNvos(build, work.nvos?.version));
    case 'power-off':
    case 'power-on':
      return interpret(await updater.powerStates(nodes), (state) => {
        const matches = `power-${state}` === change;
        return {
          version: state,
          matches: matches ? 'fully' : 'no',
          detail: matches ? undefined : `its power is ${state}`,
        };
      });
    case 'nmx':
      return byFabric(context, ids, async (switches) => {
        const status = await updater.fabricStatus(switches);
        const value: Observed = status.ok
          ? { version: `primary ${status.value}`, matches: 'fully' }
          : { matches: 'no', detail: clipDetail(status.error) };
        return { ok: true, value };
      });
  }
}

/** Prepares the call, and returns it. Whatever can go wrong before RMS is reached goes wrong here. */
export function prepareChange(
  context: ChangeContext,
  change: Change,
  ids: readonly string[],
): () => Promise<Map<string, Submission>> {
  const { updater, work, keyring } = context;
  const nodes = nodesOf(context, ids);
  const sealed = change === 'firmware' || change === 'nvos' ? work[change]?.sealedToken : undefined;
  const accessToken = sealed && keyring.open(sealed);
  switch (change) {
    case 'firmware':
      return () => updater.applyFirmware(nodes, { ...firmwareOf(work), accessToken });
    case 'nvos':
      return () => updater.applyNvos(nodes, { manifest: work.nvos?.manifest ?? '', accessToken });
    case 'power-off':
      return () => updater.setPower(nodes, 'off');
    case 'power-on':
      return () => updater.setPower(nodes, 'on');
    case 'nmx':
      nodesOf(context, context.fabrics.flat());
      return () => byFabric(context, ids, (switches) => updater.configureFabric(switches));
  }
}

/** RMS may quote the access token in a job's error, and this worker may not be the one that sent it. */
export function scrubberOf({ work, keyring }: ChangeContext): (text: string) => string {
  return (text) => {
    try {
      const tokens = [work.firmware, work.nvos].flatMap((image) =>
        image?.sealedToken ? [keyring.open(image.sealedToken)] : [],
      );
      return tokens
        .flatMap((token) => [token, encodeURIComponent(token)])
        .reduce((rest, token) => rest.replaceAll(token, '[secret]'), text);
    } catch {
      return "RMS's error is withheld: it may quote an access token whose key this worker lacks";
    }
  };
}

export function nodesOf({ topology }: Pick<ChangeContext, 'topology'>, ids: readonly string[]): SiteNode[] {
  return ids.map((id) => {
    const node = topology.nodes.get(id);
    if (!node) throw new Error(`${id} is no longer in the inventory`);
    return node;
  });
}

function firmwareOf({ firmware }: Work): Firmware {
  return {
    manifest: firmware?.manifest ?? '',
    components: firmware?.components ?? [],
    force: firmware?.force ?? false,
  };
}

function interpret<T>(
  readings: Map<string, Reading<T>>,
  observe: (value: T) => Observed,
): Map<string, Reading<Observed>> {
  return new Map(
    [...readings].map(([id, reading]) => [id, reading.ok ? { ok: true, value: observe(reading.value) } : reading]),
  );
}

/** RMS takes a fabric whole, and its answer holds for each of the switches asked about. */
async function byFabric<T>(
  context: Pick<ChangeContext, 'topology' | 'fabrics'>,
  ids: readonly string[],
  act: (switches: SiteNode[]) => Promise<T>,
): Promise<Map<string, T>> {
  const asked = new Set(ids);
  const answers = await Promise.all(
    context.fabrics.map(async (fabric) => {
      const members = fabric.filter((id) => asked.has(id));
      if (members.length === 0) return [];
      const answer = await act(nodesOf(context, fabric));
      return members.map((id) => [id, answer] as const);
    }),
  );
  return new Map(answers.flat());
}
