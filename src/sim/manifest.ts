import { z } from 'zod';
import { COMPONENTS, type Kind } from './fleet.js';

/** Flashed only when a filter asks for them. RMS cannot read their versions back. */
export const OPT_IN_COMPONENTS: readonly string[] = ['CX7', 'CX8', 'BF3_NIC', 'LINKX'];

const BOARD_TYPES: Record<Kind, readonly string[]> = {
  compute: ['Compute Node', 'Compute Tray'],
  switch: ['Switch Tray'],
  power_shelf: ['Power Shelf'],
};

const entries = z.array(z.object({ Component: z.string(), Version: z.string() })).default([]);
const board = z.object({ Type: z.string(), Components: z.object({ Firmware: entries, Software: entries }) });
const manifest = z.object({
  ProductName: z.string(),
  Milestones: z.tuple([z.object({ Name: z.string(), BoardSKUs: z.array(board) })]),
});

export type Manifest = z.infer<typeof manifest>;

/** Versions by component. */
export type Targets = Record<string, string>;

/** A manifest, as JSON text, that takes the firmware of trays, switches and shelves, and NVOS, to one version. */
export function manifestFor(version: string): string {
  const entry = (Component: string, FileName: string): object => ({
    Component,
    Version: version,
    Type: 'Prod',
    Locations: [{ Location: `https://firmware.example/${FileName}`, LocationType: 'https', FileName }],
  });
  const boardOf = (kind: Kind, optIn: string[], Software: object[]): object => ({
    Type: BOARD_TYPES[kind][0],
    Components: {
      Firmware: [...COMPONENTS[kind], ...optIn].map((name) => entry(name, `${kind}-${name}-${version}.fwpkg`)),
      Software,
    },
  });
  const BoardSKUs = [
    boardOf('compute', ['CX7'], []),
    boardOf('switch', [], [entry('NVOS', `nvos-amd64-${version}.bin`)]),
    boardOf('power_shelf', [], []),
  ];
  return JSON.stringify({ ProductName: 'GB200-NVL72', Milestones: [{ Name: version, BoardSKUs }] });
}

export function parseManifest(text: string): Manifest | undefined {
  try {
    return manifest.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** No filter selects the default components, and an empty one selects all. */
export function firmwareTargets(parsed: Manifest, kind: Kind, filter?: readonly string[]): Targets {
  return targets(parsed, kind, 'Firmware', (name) =>
    filter ? filter.length === 0 || filter.includes(name) : !OPT_IN_COMPONENTS.includes(name),
  );
}

export function nvosTargets(parsed: Manifest, kind: Kind): Targets {
  return targets(parsed, kind, 'Software', (name) => name === 'NVOS');
}

function targets(
  parsed: Manifest,
  kind: Kind,
  list: 'Firmware' | 'Software',
  wanted: (name: string) => boolean,
): Targets {
  const boards = parsed.Milestones[0].BoardSKUs.filter(({ Type }) => BOARD_TYPES[kind].includes(Type));
  const chosen = boards.flatMap(({ Components }) => Components[list]).filter(({ Component }) => wanted(Component));
  return Object.fromEntries(chosen.map(({ Component, Version }) => [Component, Version]));
}
