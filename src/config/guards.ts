import { z } from 'zod';
import { RANKS_MAX, RANKS_MIN } from '../core/mesh/listed-ranks.js';
import { parseSelector, type PodFilter } from '../drivers/guards/kubernetes/pod-filter.js';
import type { Warn } from '../drivers/guards/slurm/warning.js';
import { commandLine, duration, flag, keys, text, type Path } from './values.js';

export type GuardSettings =
  | { kind: 'command'; run: string[]; timeoutMs: number; books?: boolean; steers?: boolean }
  | { kind: 'nico'; evictionWipesHosts: boolean }
  | {
      kind: 'kubernetes';
      kubeconfig?: string;
      context?: string;
      evictAtOnce?: PodFilter;
      ignore?: PodFilter;
      conditions?: string[];
      steers?: boolean;
    }
  | { kind: 'slurm'; conf?: string; binDir?: string; warn?: Warn; sparedBySuspendProgram?: boolean; steers?: boolean }
  | { kind: 'mesh'; config: string; nodes: string[] };

const SELECTOR = 'a label selector, such as k8s-app=kube-dns or "tier in (web, cache),!batch"';
const labels = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).transform((pairs) =>
  Object.entries(pairs)
    .map(([label, value]) => `${label}=${value}`)
    .join(),
);
const selector = z.union([text, labels], SELECTOR).transform((written, context) => {
  const requirements = parseSelector(written);
  if (!requirements) context.addIssue(SELECTOR);
  return requirements ?? z.NEVER;
});

const NAMESPACES = 'a list of namespaces, such as [kube-system]';
const namespace = text.regex(/^[a-z\d-]+$/, "a namespace's whole name, in lower case");
const namespaces = z.array(namespace, NAMESPACES).min(1, NAMESPACES).max(1000, 'at most 1000 items');

// An empty filter would fit every pod.
const podFilter = keys({ namespaces: namespaces.optional(), selector: selector.optional() }).refine(
  (filter) => filter.namespaces ?? filter.selector,
  'namespaces, selector or both',
);

const SIGNALS = ['HUP', 'INT', 'QUIT', 'ALRM', 'TERM', 'USR1', 'USR2', 'URG', 'CONT', 'XCPU'];
const SIGNAL = `a signal that a job can catch: ${SIGNALS.join(', ')}`;
const signal = z
  .string(SIGNAL)
  .transform((name) => name.toUpperCase().replace(/^SIG/, ''))
  .refine((name) => SIGNALS.includes(name), SIGNAL);
const warn = keys({ signal, wait: duration('15m', '100ms', '1d') }).transform(({ signal, wait }) => ({
  signal,
  waitMs: wait,
}));

/** How long an eviction may spend on warning jobs, before it begins to force them off. */
export function longestWarningMs(guards: readonly GuardSettings[]): number {
  return Math.max(0, ...guards.map((guard) => (guard.kind === 'slurm' ? (guard.warn?.waitMs ?? 0) : 0)));
}

export function guardSchema(path: Path): z.ZodType<GuardSettings> {
  const RANKS = `a list of ${RANKS_MIN} to ${RANKS_MAX} different node ids, in rank order`;
  const ranks = z
    .array(text, RANKS)
    .refine((ids) => ids.length >= RANKS_MIN && ids.length <= RANKS_MAX && new Set(ids).size === ids.length, RANKS);
  return z
    .discriminatedUnion(
      'kind',
      [
        keys({
          kind: z.literal('command'),
          run: commandLine,
          timeout: duration('30s', '100ms', '10m'),
          books: flag.optional(),
          steers: flag.optional(),
        }),
        keys({ kind: z.literal('nico'), evictionWipesHosts: flag.default(false) }),
        keys({
          kind: z.literal('kubernetes'),
          kubeconfig: path.optional(),
          context: text.optional(),
          evictAtOnce: podFilter.optional(),
          ignore: podFilter.optional(),
          conditions: z.array(text, 'a list of node conditions').max(100, 'at most 100 items').optional(),
          steers: flag.optional(),
        }),
        keys({
          kind: z.literal('slurm'),
          conf: path.optional(),
          binDir: path.optional(),
          warn: warn.optional(),
          sparedBySuspendProgram: flag.optional(),
          steers: flag.optional(),
        }),
        keys({ kind: z.literal('mesh'), config: path, nodes: ranks }),
      ],
      'a guard whose kind is command, nico, kubernetes, slurm or mesh, in lower case',
    )
    .transform((guard) =>
      guard.kind === 'command'
        ? { kind: guard.kind, run: guard.run, timeoutMs: guard.timeout, books: guard.books, steers: guard.steers }
        : guard,
    );
}
