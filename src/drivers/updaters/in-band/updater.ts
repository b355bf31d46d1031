// In-band work, as one more updater. It stands before a tray's own, and adds the site's installers to its steps.
import pMap from 'p-map';
import { readInBand, installerFor } from '../../../core/in-band/manifest.js';
import { isInBand, planInBand } from '../../../core/in-band/steps.js';
import { updatersOf } from '../../../core/redfish/manifest.js';
import type { Reading, ComponentVersion, Plan } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';
import { traysAmong } from '../../guards/names.js';
import type { Updater, Firmware } from '../updater.js';
import { HostInstaller, type InstallerSettings, type ProgramPlace } from './installer.js';
import { readVersions, InBandTray, type Recipe } from './tray.js';

export interface InBandOptions {
  /** Asked at each use, as they follow the site file. */
  installers(): { settings: readonly InstallerSettings[]; place: ProgramPlace };
  /** How long a host gets to boot, if nothing could show that it has. */
  settleMs: number;
}

const AT_ONCE = { concurrency: 64 };

export function withInBand(outside: Required<Updater>, options: InBandOptions): Updater {
  /** Nothing if it has no in-band part. A manifest that cannot be read is left for the tray's updater to refuse. */
  function recipeOf(firmware: Firmware): Recipe | undefined {
    if (!firmware.manifest.includes('"inBand"')) return undefined;
    const { parts, outside: components } = readInBand(firmware.manifest, 'the manifest', firmware.components);
    const { settings, place } = options.installers();
    const installers = parts.map((part) => new HostInstaller(installerFor(part.name, settings), part, place));
    const forms = updatersOf(firmware.manifest, 'the manifest');
    const firmwareFor = ({ updater = 'rms' }: { updater?: 'rms' | 'redfish' }): Firmware | undefined =>
      components && forms[updater] ? { ...firmware, components } : undefined;
    return { installers, firmwareFor, isForced: firmware.force };
  }

  /** Whatever is wrong with the recipe is wrong for every node. */
  async function readAll<T>(
    nodes: readonly SiteNode[],
    firmware: Firmware,
    plain: () => Promise<Map<string, Reading<T>>>,
    read: (recipe: Recipe) => Promise<Iterable<[string, Reading<T>]>>,
  ): Promise<Map<string, Reading<T>>> {
    let recipe;
    try {
      recipe = recipeOf(firmware);
      if (nodes.some(({ kind }) => kind === 'compute'))
        for (const installer of recipe?.installers ?? []) await installer.requirePrograms();
    } catch (error) {
      return new Map(nodes.map(({ id }) => [id, { ok: false, error: messageOf(error), rejected: true }]));
    }
    return recipe ? new Map(await read(recipe)) : plain();
  }

  async function compareOutside(
    nodes: readonly SiteNode[],
    { firmwareFor }: Recipe,
  ): Promise<Map<string, Reading<ComponentVersion[]>>> {
    const flashed = nodes.filter(firmwareFor);
    const firmware = flashed[0] && firmwareFor(flashed[0]);
    const none = nodes.map(({ id }): [string, Reading<ComponentVersion[]>] => [id, { ok: true, value: [] }]);
    return new Map([...none, ...(firmware ? await outside.compareFirmware(flashed, firmware) : [])]);
  }

  async function compare(nodes: readonly SiteNode[], recipe: Recipe): Promise<[string, Reading<ComponentVersion[]>][]> {
    const [firmware, inBand] = await Promise.all([
      compareOutside(nodes, recipe),
      pMap(nodes, (node) => (node.kind === 'compute' ? readVersions(recipe, node) : []), AT_ONCE),
    ]);
    return nodes.flatMap(({ id }, at) => {
      const reading = firmware.get(id);
      return reading
        ? [[id, reading.ok ? { ok: true, value: [...reading.value, ...(inBand[at] ?? [])] } : reading]]
        : [];
    });
  }

  async function plan(nodes: readonly SiteNode[], recipe: Recipe): Promise<[string, Reading<Plan>][]> {
    const trays = traysAmong(nodes);
    const flashed = trays.filter(recipe.firmwareFor);
    const firmware = flashed[0] && recipe.firmwareFor(flashed[0]);
    const plans = new Map(firmware ? await outside.steps.plan(flashed, firmware) : []);
    if (recipe.installers.length === 0) return [...plans];
    const [compared, power] = await Promise.all([compareOutside(trays, recipe), outside.powerStates(trays)]);
    const installs = recipe.installers.map(({ settings, part }) => ({ ...settings, ...part }));

    const planTray = async (node: SiteNode): Promise<[string, Reading<Plan>]> => {
      const { id } = node;
      const own = plans.get(id);
      if (own?.ok === false) return [id, own];
      const versions = await readVersions(recipe, node);
      const sight = { steps: own?.value.steps, firmware: compared.get(id), versions, power: power.get(id) };
      return [id, { ok: true, value: planInBand(installs, sight, recipe.isForced) }];
    };
    return pMap(trays, planTray, AT_ONCE);
  }

  function trayFor(node: SiteNode, firmware: Firmware): InBandTray {
    const recipe = recipeOf(firmware);
    if (!recipe) throw new Error('its manifest has no inBand');
    return new InBandTray(outside, recipe, node, options.settleMs);
  }
  /** The firmware alone, for a step that is not in band. */
  const own = (node: Pick<SiteNode, 'updater'>, firmware: Firmware): Firmware =>
    recipeOf(firmware)?.firmwareFor(node) ?? firmware;

  return {
    ...outside,
    compareFirmware: (nodes, firmware) =>
      readAll(
        nodes,
        firmware,
        () => outside.compareFirmware(nodes, firmware),
        (recipe) => compare(nodes, recipe),
      ),

    async applyFirmware(nodes, firmware) {
      try {
        firmware = own({}, firmware);
      } catch (error) {
        return new Map(nodes.map(({ id }) => [id, { kind: 'not-started', error: messageOf(error) }]));
      }
      return outside.applyFirmware(nodes, firmware);
    },

    steps: {
      plan: (nodes, firmware) =>
        readAll(
          traysAmong(nodes),
          firmware,
          () => outside.steps.plan(nodes, firmware),
          (recipe) => plan(nodes, recipe),
        ),
      snapshot: (node, firmware, step) =>
        attempt(
          () =>
            isInBand(step)
              ? trayFor(node, firmware).snapshot(step)
              : outside.steps.snapshot(node, own(node, firmware), step),
          (error) => ({ ok: false, error }),
        ),
      submit: (node, firmware, step, leave) =>
        attempt(
          () =>
            isInBand(step)
              ? trayFor(node, firmware).submit(step, leave)
              : outside.steps.submit(node, own(node, firmware), step, leave),
          (error) => ({ kind: 'not-started', error }),
        ),
      follow: (node, firmware, open) =>
        attempt(
          () =>
            isInBand(open.step)
              ? trayFor(node, firmware).follow(open)
              : outside.steps.follow(node, own(node, firmware), open),
          (detail) => ({ stage: open.stage, detail }),
        ),
    },
  };
}

/** A step's calls throw only before they have changed anything. */
async function attempt<T>(call: () => Promise<T>, failed: (error: string) => T): Promise<T> {
  try {
    return await call();
  } catch (error) {
    return failed(messageOf(error));
  }
}
