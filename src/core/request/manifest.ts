import { z } from 'zod';
import { problemsIn, Refusal } from '../refusal.js';
import type { NodeKind } from '../site/node.js';
import { messageOf } from '../text.js';

const KIND_OF_BOARD: ReadonlyMap<string, NodeKind> = new Map([
  ['compute node', 'compute'],
  ['compute tray', 'compute'],
  ['switch tray', 'switch'],
  ['power shelf', 'power_shelf'],
]);

/** Some releases list these under a compute board, and RMS takes them from there. */
const SHELF_COMPONENT = /lite-?on|delta/i;

const components = z.array(z.object({ Component: z.string(), Version: z.string().nullish() })).nullish();
const board = z.object({
  Type: z.string(),
  Components: z.object({ Firmware: components, Software: components }).nullish(),
});
const manifestSchema = z.object({
  ProductName: z.string(),
  Milestones: z.array(z.object({ Name: z.string(), BoardSKUs: z.array(board) })).length(1, 'RMS takes exactly one'),
});

/** The little that mnme needs to know of a manifest. RMS reads the rest. */
export interface ManifestOutline {
  name: string;
  firmwareKinds: NodeKind[];
  hasNvos: boolean;
  nvosVersion?: string;
}

/** RMS accepts a broken manifest and fails later, with the nodes already drained. So look before accepting. */
export function outlineManifest(text: string, field: string): ManifestOutline {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    // The parser quotes the text around the fault, and a manifest's URLs may hold credentials.
    const position = /position (\d+)/.exec(messageOf(error))?.[1];
    throw new Refusal(
      'INVALID_ARGUMENT',
      `${field}: the manifest is not JSON${position ? ` (at character ${position})` : ''}`,
    );
  }
  const parsed = manifestSchema.safeParse(json);
  if (!parsed.success) throw new Refusal('INVALID_ARGUMENT', `${field}: not a manifest: ${problemsIn(parsed.error)}`);

  const { ProductName, Milestones } = parsed.data;
  const boards = Milestones.flatMap((milestone) => milestone.BoardSKUs);
  const kinds = boards.flatMap(({ Type, Components }) => {
    const kind = KIND_OF_BOARD.get(Type.trim().toLowerCase());
    return (Components?.Firmware ?? []).flatMap(({ Component }) =>
      kind === 'compute' && SHELF_COMPONENT.test(Component) ? 'power_shelf' : (kind ?? []),
    );
  });
  const nvos = boards
    .flatMap(({ Components }) => Components?.Software ?? [])
    .find(({ Component }) => Component.toUpperCase() === 'NVOS');
  return {
    name: `${ProductName} ${Milestones[0]?.Name}`,
    firmwareKinds: [...new Set(kinds)],
    hasNvos: nvos !== undefined,
    nvosVersion: nvos?.Version ?? undefined,
  };
}
