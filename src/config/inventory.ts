import { z } from 'zod';
import type { NodeKind } from '../core/site/node.js';
import { choosesTransport, endpoint, TRANSPORT, type Endpoint } from './endpoint.js';
import { duration, keys, section, text, type Path } from './values.js';

export type InventorySettings = { file: string } | { nico: NicoSettings };

export interface NicoSettings extends Endpoint {
  maxAgeMs: number;
  types: Record<NodeKind, string>;
}

export function inventorySchema(path: Path): z.ZodType<InventorySettings> {
  const types = keys({
    compute: text.default('COMPUTE_GB200_NVIDIA'),
    switch: text.default('SWITCH_GB200_NVIDIA'),
    power_shelf: text.default('POWERSHELF_GB200_LITEON'),
  });
  const nico = keys({ ...endpoint(path), maxAge: duration('1m', '0s', '1d'), types: section(types) })
    .refine(choosesTransport, TRANSPORT)
    .transform(({ address, tls, maxAge, types }) => ({ address, tls, maxAgeMs: maxAge, types }));
  return keys({ file: path.optional(), nico: nico.optional() }).transform(({ file, nico }, context) => {
    if (file && !nico) return { file };
    if (nico && !file) return { nico };
    context.addIssue('either file or nico');
    return z.NEVER;
  });
}
