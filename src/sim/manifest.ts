// RMS's reading of a manifest. It shares no code with mnme's.
import { z } from 'zod';
import type { Kind, SimNode } from './fleet.js';

/** Flashed only when a filter asks for them. RMS cannot read their versions back. */
export const OPT_IN_COMPONENTS: readonly string[] = ['CX7', 'CX8', 'BF3_NIC', 'LINKX'];

const BOARD_TYPES: Record<Kind, readonly string[]> = {
  compute: ['compute node', 'compute tray', 'vrnvl72 compute node'],
  switch: ['switch tray'],
  power_shelf: ['power shelf', 'powershelf', 'compute node', 'compute tray'],
};

/** What RMS flashes on each kind of node. It passes over every other entry. */
const FLASHABLE: Record<Kind, RegExp> = {
  compute: /^(BMC|HMC|BIOS|CX7|CX8|BF3_NIC|LINKX)$/,
  switch: /^(BMC|FPGA|EROT|CPLD|BIOS|SMA)$/i,
  power_shelf: /^(LiteOn|Delta)(PMC|PSU)$/,
};

const text = z.string().nullish();
const entry = z.object({
  Component: z.string(),
  Version: text,
  Type: text,
  Locations: z.array(z.object({ Location: text, FileName: text, Type: text })),
  SubComponents: z.array(z.object({ Component: z.string(), Version: z.string() })).default([]),
});
const entries = z.array(entry).default([]);
const board = z.object({ Type: text, Components: z.object({ Firmware: entries, Software: entries }) });
const manifest = z.object({
  ProductName: z.string(),
  Milestones: z.tuple([z.object({ Name: z.string(), BoardSKUs: z.array(board) })]),
});

type Entry = z.infer<typeof entry>;

/** The boards of a manifest, and the channel that a request chose. */
export interface Manifest {
  boards: z.infer<typeof board>[];
  channel: string;
}

/** One component of one node, as a manifest offers it. */
export interface Offer {
  component: string;
  /** None if the manifest gives none, and several if it contradicts itself. */
  versions: string[];
  locations: Entry['Locations'];
}

/** Versions by component. */
export type Targets = Record<string, string>;

/** A manifest, as JSON text, that takes the firmware of trays, switches and shelves, and NVOS, to one version. */
export function manifestFor(version: string): string {
  const part = (Component: string, FileName: string, Type: string): object => ({
    Component,
    Version: version,
    Type: 'Prod',
    Locations: [{ Location: `https://firmware.example/${FileName}`, LocationType: 'https', FileName, Type }],
  });
  const boardOf = (Type: string, names: string[], Software: object[] = []): object => {
    const fileOf = (name: string): string =>
      `${Type}-${name}-${version}.${name === 'CX7' ? 'bin' : 'fwpkg'}`.replace(/[ +]/g, '-').toLowerCase();
    return { Type, Components: { Firmware: names.map((name) => part(name, fileOf(name), 'Firmware')), Software } };
  };
  const nvos = part('NVOS', `nvos-amd64-${version}.bin`, 'Binary');
  const BoardSKUs = [
    boardOf('Compute Node', ['BMC', 'HMC', 'BIOS', 'CX7']),
    boardOf('Switch Tray', ['BMC+FPGA+EROT', 'SBIOS+EROT', 'CPLD'], [nvos]),
    boardOf('Power Shelf', ['LiteOn PMC', 'LiteOn PSU', 'Delta-PMC', 'Delta-PSU']),
  ];
  return JSON.stringify({ ProductName: 'GB200-NVL72', Milestones: [{ Name: version, BoardSKUs }] });
}

/** Returns RMS's complaint if it has one. A blank channel means the only one that the manifest has. */
export function parseManifest(json: string, channel: string): Manifest | string {
  let boards: Manifest['boards'];
  try {
    boards = manifest.parse(JSON.parse(json)).Milestones[0].BoardSKUs;
  } catch {
    return 'config_json is not a firmware manifest';
  }
  const all = boards.flatMap(({ Components }) => [...Components.Firmware, ...Components.Software]);
  const [only, ...more] = new Set(channel ? [channel] : all.flatMap(({ Type }) => Type?.toLowerCase() || []));
  return only && more.length === 0 ? { boards, channel: only } : 'cannot infer the firmware type of the manifest';
}

/** No filter selects the default components, and an empty one selects all. Returns RMS's complaint if it has one. */
export function firmwareOffers(parsed: Manifest, node: SimNode, filter?: readonly string[]): Offer[] | string {
  const offers = new Map<string, Offer>();
  const matched = new Set<string>();
  for (const found of entriesFor(parsed, node.kind, 'Firmware')) {
    for (const component of found.Component.replace(/[ -]/g, '').replace('SBIOS', 'BIOS').split('+')) {
      if (!FLASHABLE[node.kind].test(component) || !component.startsWith(node.shelfVendor ?? '')) continue;
      const names = [component, found.Component].map((name) => name.toLowerCase());
      const askers = filter?.filter((name) => names.includes(name.toLowerCase())) ?? [];
      if (filter ? filter.length > 0 && askers.length === 0 : OPT_IN_COMPONENTS.includes(component)) continue;
      if (!found.Type) return `Type is required for component ${found.Component}`;
      for (const name of askers) matched.add(name);
      const earlier = offers.get(component);
      offers.set(component, {
        component,
        versions: [...new Set([...(earlier?.versions ?? []), ...versionsOf(found, component)])],
        locations: [...(earlier?.locations ?? []), ...found.Locations],
      });
    }
  }
  const stray = filter?.find((name) => !matched.has(name));
  if (stray) return `component ${stray} has no matching manifest entry for ${node.kind}`;
  return offers.size > 0 ? [...offers.values()] : `no firmware components found for ${node.kind}`;
}

/** What a flash writes, or RMS's complaint. A component with no version gets one that no manifest names. */
export function firmwareTargets(offers: readonly Offer[], untypedIsPayload: boolean): Targets | string {
  const isPayload = ({ Location, Type }: Offer['locations'][number]): boolean =>
    Boolean(Location?.trim()) && (Type ? /^(firmware|binary)$/i.test(Type) : untypedIsPayload);
  const empty = offers.find(({ locations }) => !locations.some(isPayload));
  if (empty) return `no eligible firmware payload for ${empty.component}`;
  return Object.fromEntries(offers.map(({ component, versions }) => [component, versions[0] ?? 'unnamed']));
}

export function nvosTargets(parsed: Manifest, kind: Kind): Targets | string {
  const nvos = entriesFor(parsed, kind, 'Software').find(({ Component }) => Component.toUpperCase() === 'NVOS');
  if (kind !== 'switch' || !nvos) return 'expected one NVOS image; found 0';
  const hasImage = nvos.Locations.some(({ Location, FileName }) => Location && /\.bin$/i.test(FileName ?? Location));
  return hasImage ? { NVOS: nvos.Version ?? 'unnamed' } : 'Locations must include an NVOS .bin image location';
}

function entriesFor({ boards, channel }: Manifest, kind: Kind, list: 'Firmware' | 'Software'): Entry[] {
  return boards
    .filter(({ Type }) => BOARD_TYPES[kind].includes(Type?.trim().toLowerCase() ?? ''))
    .flatMap(({ Components }) => Components[list])
    .filter(({ Type }) => !Type || Type.trim().toLowerCase() === channel);
}

/** Pieces take the place of the entry's own version. The simulated devices have one version for each component. */
function versionsOf({ Component, Version, SubComponents }: Entry, component: string): string[] {
  if (SubComponents.length === 0) return Version?.trim() ? [Version] : [];
  const own = SubComponents.filter((piece) => Component === component || piece.Component.endsWith(component));
  const repeated = own.filter((piece, at) => own.some((other, to) => to !== at && other.Component === piece.Component));
  return (repeated.length > 0 ? repeated : own.slice(0, 1)).map((piece) => piece.Version);
}
