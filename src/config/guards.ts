import { z } from 'zod';
import { RING_SIZE } from '../core/mesh/ring.js';
import { duration, flag, keys, text, type Path } from './values.js';

export type GuardSettings =
  | { kind: 'command'; run: string[]; timeoutMs: number }
  | { kind: 'nico'; evictionWipesHosts: boolean }
  | { kind: 'kubernetes'; kubeconfig?: string; context?: string }
  | { kind: 'slurm'; conf?: string; binDir?: string }
  | { kind: 'mesh'; config: string; nodes: string[] };

export function guardSchema(path: Path): z.ZodType<GuardSettings> {
  const RUN = 'a list of the program and its arguments, such as [./guard]';
  const run = z.array(text, RUN).min(1, RUN).max(100, 'at most 100 items');
  const RANKS = `a list of ${RING_SIZE} different node ids, in rank order`;
  const ranks = z
    .array(text, RANKS)
    .refine((ids) => ids.length === RING_SIZE && new Set(ids).size === RING_SIZE, RANKS);
  return z
    .discriminatedUnion(
      'kind',
      [
        keys({ kind: z.literal('command'), run, timeout: duration('30s', '100ms', '10m') }),
        keys({ kind: z.literal('nico'), evictionWipesHosts: flag.default(false) }),
        keys({ kind: z.literal('kubernetes'), kubeconfig: path.optional(), context: text.optional() }),
        keys({ kind: z.literal('slurm'), conf: path.optional(), binDir: path.optional() }),
        keys({ kind: z.literal('mesh'), config: path, nodes: ranks }),
      ],
      'a guard whose kind is command, nico, kubernetes, slurm or mesh, in lower case',
    )
    .transform((guard) =>
      guard.kind === 'command' ? { kind: guard.kind, run: guard.run, timeoutMs: guard.timeout } : guard,
    );
}
