import { z } from 'zod';
import { NODE_KINDS, type NodeKind } from '../core/site/node.js';
import { BMC_COLUMNS, COLUMNS, NETBOX_COLUMNS, type TableOptions } from '../drivers/inventory/file/columns.js';
import { column } from './calendar.js';
import { choosesTransport, endpoint, TRANSPORT, type Endpoint } from './endpoint.js';
import { duration, flag, keys, section, text, wholeNumber, type Path } from './values.js';

const TYPE = 'The type of that kind.';
const FALLBACK = 'The value for rows that give none.';

/** `absent`: the site is only a mesh, and its nodes are its ranks. */
export type InventorySettings =
  { file: string; labels?: string[]; table?: TableOptions } | { nico: NicoSettings } | { absent: true };

export interface NicoSettings extends Endpoint {
  maxAgeMs: number;
  hostnames?: boolean;
  types: Record<NodeKind, string>;
}

export function inventorySchema(path: Path): z.ZodType<InventorySettings> {
  const types = keys({
    compute: text.default('COMPUTE_GB200_NVIDIA').describe(TYPE),
    switch: text.default('SWITCH_GB200_NVIDIA').describe(TYPE),
    power_shelf: text.default('POWERSHELF_GB200_LITEON').describe(TYPE),
  });
  const nico = keys({
    ...endpoint(path),
    maxAge: duration('1m', '0s', '1d').describe('How old the topology may be.'),
    hostnames: flag
      .optional()
      .meta({ default: false })
      .describe("Takes NICo's free-text names for host names; change it only while no work is open."),
    types: section(types).describe("RMS's names for the hardware."),
  })
    .refine(choosesTransport, TRANSPORT)
    .transform(({ address, tls, maxAge, hostnames, types }) => ({ address, tls, maxAgeMs: maxAge, hostnames, types }));
  const given = keys({
    file: path.optional().describe('The path of the [inventory file](site-file.md#the-inventory-file).'),
    nico: nico.optional().describe('How to reach NICo.'),
    labels: z
      .array(column, 'a list')
      .max(32, 'at most 32 items')
      .optional()
      .describe('More columns to read as labels.'),
    ...tableKeys(path),
  }).transform(({ file, nico, labels, ...table }, context) => {
    const [tableKey] = Object.keys(table);
    if (file && !nico) return { file, labels, ...(tableKey && { table }) };
    if (nico && !file && !labels && !tableKey) return { nico };
    context.addIssue(
      nico && !file ? `${tableKey ?? 'labels'} only beside a file, as NICo has none` : 'either file or nico',
    );
    return z.NEVER;
  });
  return given.optional().transform((settings) => settings ?? { absent: true });
}

type TableKey = 'columns' | 'kinds' | 'types' | 'topology';

function tableKeys(path: Path): { [Key in TableKey]: z.ZodOptional<z.ZodType<TableOptions[Key]>> } {
  const columns = [...COLUMNS, ...BMC_COLUMNS, ...NETBOX_COLUMNS];
  const ours = `what the title is read as: ignore, or one or a list of ${columns.join(', ')}`;
  const name = z.enum(columns);
  const readAs = z
    .union([z.literal('ignore'), name, z.array(name).min(1)], ours)
    .transform((names) => (names === 'ignore' ? [] : [names].flat()));
  const server = keys({
    kind: z.literal('compute').describe('Must be `compute`.'),
    updater: z.enum(['rms', 'redfish']).optional().describe(FALLBACK),
    gpus: wholeNumber(0, 1000).optional().describe(FALLBACK),
  });
  const role = z.union(
    [z.enum([...NODE_KINDS, 'ignore']), server],
    'compute, switch, power_shelf or ignore, or a compute role such as { kind: compute, updater: redfish, gpus: 8 }',
  );
  const mapOf = <Value>(value: z.ZodType<Value>, what: string): z.ZodType<Record<string, Value>> =>
    z.record(text, value, what).refine((map) => Object.keys(map).length <= 200, 'at most 200 entries');
  return {
    columns: mapOf(readAs, 'titles with their columns, such as Role: kind')
      .optional()
      .describe("Maps [your table's titles](your-files.md) to mnme's columns, or to `ignore`."),
    kinds: mapOf(role, 'roles with their kinds, such as GPU Tray: compute')
      .optional()
      .describe('Maps roles to kinds, or to the keys below; rows of other roles are left out.'),
    types: keys({
      compute: text.optional().describe(TYPE),
      switch: text.optional().describe(TYPE),
      power_shelf: text.optional().describe(TYPE),
    })
      .optional()
      .describe("RMS's names for the hardware of rows without a `type`."),
    topology: path.optional().describe("Slurm's topology file, which gives trays their NVLink domains."),
  };
}

/** A site needs an inventory and an updater, unless it is only a mesh. */
export function requireSources(
  {
    inventory,
    rms,
    redfish,
    guards,
  }: { inventory: InventorySettings; rms?: unknown; redfish?: unknown; guards: readonly { kind: string }[] },
  context: z.RefinementCtx,
): void {
  if (!rms && !redfish && guards.length > 0 && guards.every(({ kind }) => kind === 'mesh')) return;
  const missing = (key: string, message: string): void =>
    context.addIssue({ code: 'invalid_type', expected: 'object', path: [key], message });
  if ('absent' in inventory) missing('inventory', 'either file or nico');
  if (!rms && !redfish) missing('rms', "RMS's address, or a redfish section for servers without RMS");
}
