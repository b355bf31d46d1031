import { z } from 'zod';
import { NODE_KINDS, type NodeKind } from '../core/site/node.js';
import { BMC_COLUMNS, COLUMNS, NETBOX_COLUMNS, type TableOptions } from '../drivers/inventory/file/columns.js';
import { column } from './calendar.js';
import { choosesTransport, endpoint, TRANSPORT, type Endpoint } from './endpoint.js';
import { duration, flag, keys, section, text, wholeNumber, type Path } from './values.js';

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
    compute: text.default('COMPUTE_GB200_NVIDIA'),
    switch: text.default('SWITCH_GB200_NVIDIA'),
    power_shelf: text.default('POWERSHELF_GB200_LITEON'),
  });
  const nico = keys({
    ...endpoint(path),
    maxAge: duration('1m', '0s', '1d'),
    hostnames: flag.optional(),
    types: section(types),
  })
    .refine(choosesTransport, TRANSPORT)
    .transform(({ address, tls, maxAge, hostnames, types }) => ({ address, tls, maxAgeMs: maxAge, hostnames, types }));
  const given = keys({
    file: path.optional(),
    nico: nico.optional(),
    labels: z.array(column, 'a list').max(32, 'at most 32 items').optional(),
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
    kind: z.literal('compute'),
    updater: z.enum(['rms', 'redfish']).optional(),
    gpus: wholeNumber(0, 1000).optional(),
  });
  const role = z.union(
    [z.enum([...NODE_KINDS, 'ignore']), server],
    'compute, switch, power_shelf or ignore, or a compute role such as { kind: compute, updater: redfish, gpus: 8 }',
  );
  const mapOf = <Value>(value: z.ZodType<Value>, what: string): z.ZodType<Record<string, Value>> =>
    z.record(text, value, what).refine((map) => Object.keys(map).length <= 200, 'at most 200 entries');
  return {
    columns: mapOf(readAs, 'titles with their columns, such as Role: kind').optional(),
    kinds: mapOf(role, 'roles with their kinds, such as GPU Tray: compute').optional(),
    types: keys({ compute: text.optional(), switch: text.optional(), power_shelf: text.optional() }).optional(),
    topology: path.optional(),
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
