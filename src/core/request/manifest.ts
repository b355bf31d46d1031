// A manifest in RMS's format, read by RMS's rules.
import { z } from 'zod';
import { problemsIn, Refusal } from '../refusal.js';
import type { NodeKind } from '../site/node.js';
import { messageOf, someOf } from '../text.js';
import { partOf, type Part } from './manifest-parts.js';

const KIND_OF_BOARD: ReadonlyMap<string, NodeKind> = new Map([
  ['compute node', 'compute'],
  ['compute tray', 'compute'],
  ['vrnvl72 compute node', 'compute'],
  ['switch tray', 'switch'],
  ['power shelf', 'power_shelf'],
  ['powershelf', 'power_shelf'],
]);

const optionalText = z
  .string()
  .nullish()
  .transform((text) => text?.trim() ?? '');
const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const location = z.object({ Location: optionalText, FileName: optionalText, Type: optionalText });
const entry = z.object({
  Component: z.string(),
  Version: optionalText,
  Type: optionalText,
  Locations: listOf(location),
  SubComponents: listOf(z.object({ Component: z.string(), Version: optionalText, SKUID: optionalText })),
});
const board = z.object({
  Type: optionalText,
  Components: z.object({ Firmware: listOf(entry), Software: listOf(entry) }).nullish(),
});
const manifestSchema = z.object({
  ProductName: z.string(),
  Milestones: z.array(z.object({ Name: z.string(), BoardSKUs: z.array(board) })).length(1, 'RMS takes exactly one'),
});

type Entry = z.infer<typeof entry>;
type Location = z.infer<typeof location>;

/** What mnme needs to know of a manifest, in one channel. RMS reads the rest. */
export interface ManifestOutline {
  name: string;
  /** Empty if the manifest names none. */
  channel: string;
  parts: Part[];
  firmwareKinds: NodeKind[];
  /** `problem`: why RMS could not install it. */
  nvos?: { version?: string; problem?: string };
}

/** RMS accepts a broken manifest and fails later, with the nodes already drained. So look before accepting. */
export function outlineManifest(text: string, field: string, siteChannel?: string): ManifestOutline {
  const parsed = manifestSchema.safeParse(parseManifestJson(text, field));
  if (!parsed.success) throw new Refusal('INVALID_ARGUMENT', `${field}: not a manifest: ${problemsIn(parsed.error)}`);

  const { ProductName, Milestones } = parsed.data;
  const boards = Milestones.flatMap((milestone) => milestone.BoardSKUs).map(({ Type, Components }) => ({
    kind: KIND_OF_BOARD.get(Type.toLowerCase()),
    firmware: Components?.Firmware ?? [],
    software: Components?.Software ?? [],
  }));
  const entries = boards.flatMap(({ firmware, software }) => [...firmware, ...software]);
  const channel = chooseChannel(entries, field, siteChannel);
  const isInChannel = ({ Type }: Entry): boolean => Type === '' || Type.toLowerCase() === channel;

  const parts = boards.flatMap(({ kind, firmware }) =>
    kind ? firmware.filter(isInChannel).map((found) => describe(found, kind, ProductName)) : [],
  );
  const nvos = boards
    .flatMap(({ kind, software }) => (kind === 'switch' ? software.filter(isInChannel) : []))
    .find(({ Component }) => Component.toUpperCase() === 'NVOS');
  return {
    name: `${ProductName} ${Milestones[0]?.Name}`,
    channel,
    parts,
    firmwareKinds: [...new Set(parts.map(({ kind }) => kind))],
    nvos: nvos && { version: nvos.Version || undefined, problem: nvosProblem(nvos) },
  };
}

export function parseManifestJson(text: string, field: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser quotes the text around the fault, and a manifest's URLs may hold credentials.
    const position = /position (\d+)/.exec(messageOf(error))?.[1];
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${field}: the manifest is not JSON${position ? ` (at character ${position})` : ''}`,
    );
  }
}

/** The site's channel. A site that names none gets production images, or else the only channel that there is. */
function chooseChannel(entries: readonly Entry[], field: string, siteChannel: string | undefined): string {
  const channels = [...new Set(entries.map(({ Type }) => Type.toLowerCase()))].filter(Boolean).sort();
  const wanted = siteChannel ?? 'prod';
  if (channels.includes(wanted)) return wanted;
  if (siteChannel === undefined && channels.length <= 1) return channels[0] ?? '';
  const problem = siteChannel
    ? `the site's rms.channel is ${siteChannel}, and the manifest has ${someOf(channels) || 'no channel'}`
    : `the manifest has the channels ${someOf(channels)}; choose one with rms.channel in the site file`;
  throw new Refusal('INVALID_ARGUMENT', `${field}: ${problem}`);
}

function describe({ Component, Version, Locations, SubComponents }: Entry, board: NodeKind, product: string): Part {
  const mayBeUntyped = product.toUpperCase() === 'VR-NVL72' && Component.toUpperCase() === 'BMC';
  const isPayload = (found: Location): boolean => {
    const file = fileNameOf(found);
    if (found.Location === '' || /_recovery.*\.fwpkg$/.test(file)) return false;
    return /^(firmware|binary)$/i.test(found.Type) || (mayBeUntyped && found.Type === '' && file.endsWith('.fwpkg'));
  };
  const pieces = SubComponents.filter((piece) => piece.Version !== '');
  const versions = (pieces.length > 0 ? pieces : [{ Component, Version, SKUID: '' }])
    .filter((piece) => piece.Version !== '')
    .map((piece) => ({ piece: `${piece.Component} ${piece.SKUID}`, version: piece.Version }));
  return partOf(Component, board, { hasPayload: Locations.some(isPayload), versions });
}

function nvosProblem({ Locations }: Entry): string | undefined {
  const files = Locations.flatMap((found) => (found.Location ? fileNameOf(found) : []));
  const ranks = files
    .filter((file) => file.endsWith('.bin'))
    .map((file) => 2 * Number(file.includes('nvos')) + Number(file.includes('amd64')))
    .sort((a, b) => b - a);
  if (ranks.length === 0)
    return 'the manifest gives RMS nothing to download for NVOS: it needs a Location of a .bin file';
  return ranks[0] === ranks[1] ? 'the manifest has several .bin files for NVOS, and RMS would not choose' : undefined;
}

function fileNameOf({ FileName, Location }: Location): string {
  return (FileName || (Location.split(/[?#]/)[0]?.split('/').at(-1) ?? '')).toLowerCase();
}
