// Each kind of change, in terms of the updater's calls: how to read it, and how to send it.
import { clipDetail, observeFirmware, observeNvos, type Observed } from '../core/operation/change-outcome.js';
import { activityOf, isImage, type Change } from '../core/request/activities.js';
import { imagesOf, type Work } from '../core/request/work.js';
import { findMachines } from '../core/site/aliases.js';
import type { Reading, Submission } from '../core/site/hardware.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { traysAmong } from '../drivers/guards/names.js';
import type { Keyring } from '../drivers/keyring.js';
import type { Firmware, Updater, Leave, PowerOrder } from '../drivers/updaters/updater.js';
import type { ChangeDetails } from './messages/operation.js';

export interface ChangeContext {
  updater: Updater;
  keyring: Keyring;
  topology: Topology;
  work: Work;
  fabrics: string[][];
  aliases?: ChangeDetails['aliases'];
  /** Hosts that have not shut down, whose power is to be cut. */
  hung?: readonly string[];
}

export const UNLISTED = 'it is no longer in the inventory';

/** Every node asked about has a reading. One that has left the inventory keeps its trouble to itself. */
export async function observeNodes(
  context: Omit<ChangeContext, 'keyring'>,
  change: Change,
  ids: readonly string[],
): Promise<Map<string, Reading<Observed>>> {
  const listed = findMachines(context.topology, ids, context.aliases);
  const readings = await observeListed(context, change, [...listed.values()]);
  return new Map(
    ids.map((id) => [
      id,
      readings.get(id) ?? { ok: false, error: listed.has(id) ? 'the updater says nothing of it' : UNLISTED },
    ]),
  );
}

async function observeListed(
  context: Omit<ChangeContext, 'keyring'>,
  change: Change,
  nodes: readonly SiteNode[],
): Promise<Map<string, Reading<Observed>>> {
  if (nodes.length === 0) return new Map();
  const { updater, work } = context;
  switch (change) {
    case 'firmware':
      return interpret(await updater.compareFirmware(nodes, firmwareOf(work)), (parts) =>
        observeFirmware(parts, work.firmware?.force),
      );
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
    case 'cold-reboot': {
      // Nothing that can be read tells a rack that has been rebooted from one that has not.
      const others = nodes.map(({ id }): [string, Reading<Observed>] => [
        id,
        { ok: true, value: { matches: 'unverifiable' } },
      ]);
      const trays = interpret(await updater.powerStates(traysAmong(nodes)), (state) =>
        state === 'on' ? { matches: 'partly' } : { matches: 'no', detail: `its power is ${state}` },
      );
      return new Map([...others, ...trays]);
    }
    case 'nmx':
      return byFabric<Reading<Observed>>(context, nodes, async (switches) => {
        const status = await updater.fabricStatus(switches);
        if (!status.ok && status.loginRefused) return status;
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
  const listed = findMachines(context.topology, ids, context.aliases);
  const send = callFor(context, change, [...listed.values()]);
  // A tray that we have powered off is tried for as long as it may come back.
  const unlisted: Submission = { kind: change === 'power-on' ? 'not-started' : 'refused', error: UNLISTED };
  const unanswered: Submission = { kind: 'unknown', error: "the updater's answer says nothing of this node" };
  return async () => {
    const answers = listed.size > 0 ? await send() : new Map<string, Submission>();
    return new Map(ids.map((id) => [id, answers.get(id) ?? (listed.has(id) ? unanswered : unlisted)]));
  };
}

function callFor(
  context: ChangeContext,
  change: Change,
  nodes: readonly SiteNode[],
): () => Promise<Map<string, Submission>> {
  const { updater, work, keyring } = context;
  const activity = activityOf(change);
  const sealed = isImage(activity) ? work[activity]?.sealedToken : undefined;
  const accessToken = sealed && keyring.open(sealed);
  switch (change) {
    case 'firmware':
      return () => updater.applyFirmware(nodes, { ...firmwareOf(work), accessToken });
    case 'nvos':
      return () => updater.applyNvos(nodes, { manifest: work.nvos?.manifest ?? '', accessToken });
    case 'power-off':
      return () => switchPower(context, nodes, 'off');
    case 'power-on':
      return () => switchPower(context, nodes, 'on');
    case 'cold-reboot':
      return () => updater.rebootRacks(nodes);
    case 'nmx':
      switchesOf(context, context.fabrics.flat());
      return () => byFabric(context, nodes, (switches) => updater.configureFabric(switches));
  }
}

export async function switchPower(
  { updater, hung = [] }: Pick<ChangeContext, 'updater' | 'hung'>,
  nodes: readonly SiteNode[],
  state: 'on' | 'off',
  leave?: Leave,
): Promise<Map<string, Submission>> {
  const ask = async (some: SiteNode[], order: PowerOrder): Promise<[string, Submission][]> =>
    some.length > 0 ? [...(await updater.setPower(some, order, leave))] : [];
  const [cut, others] = [nodes.filter(({ id }) => hung.includes(id)), nodes.filter(({ id }) => !hung.includes(id))];
  return new Map((await Promise.all([ask(others, state), ask(cut, 'cut')])).flat());
}

/** RMS may quote the access token in a job's error, and this worker may not be the one that sent it. */
export function scrubberOf({ work, keyring }: ChangeContext): (text: string) => string {
  return (text) => {
    try {
      const tokens = imagesOf(work).flatMap((image) => (image.sealedToken ? [keyring.open(image.sealedToken)] : []));
      return tokens
        .flatMap((token) => [token, encodeURIComponent(token)])
        .reduce((rest, token) => rest.replaceAll(token, '[secret]'), text);
    } catch {
      return "RMS's error is withheld: it may quote an access token whose key this worker lacks";
    }
  };
}

/** A fabric is configured whole or not at all. */
function switchesOf(
  { topology, aliases }: Pick<ChangeContext, 'topology' | 'aliases'>,
  fabric: readonly string[],
): SiteNode[] {
  const listed = findMachines(topology, fabric, aliases);
  const gone = fabric.find((id) => !listed.has(id));
  if (gone) throw new Error(`${gone} is no longer in the inventory`);
  return [...listed.values()];
}

export function firmwareOf({ firmware }: Work): Firmware {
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
  context: Pick<ChangeContext, 'topology' | 'fabrics' | 'aliases'>,
  nodes: readonly SiteNode[],
  act: (switches: SiteNode[]) => Promise<T>,
): Promise<Map<string, T>> {
  const asked = new Set(nodes.map(({ id }) => id));
  const answers = await Promise.all(
    context.fabrics.map(async (fabric) => {
      const members = fabric.filter((id) => asked.has(id));
      if (members.length === 0) return [];
      const answer = await act(switchesOf(context, fabric));
      return members.map((id) => [id, answer] as const);
    }),
  );
  return new Map(answers.flat());
}
