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
const podFilter = keys({
  namespaces: namespaces.optional().describe("The pods' namespaces."),
  selector: selector.optional().describe('A label selector; with `namespaces`, both must fit.'),
}).refine((filter) => filter.namespaces ?? filter.selector, 'namespaces, selector or both');

const SIGNALS = ['HUP', 'INT', 'QUIT', 'ALRM', 'TERM', 'USR1', 'USR2', 'URG', 'CONT', 'XCPU'];
const SIGNAL = `a signal that a job can catch: ${SIGNALS.join(', ')}`;
const signal = z
  .string(SIGNAL)
  .transform((name) => name.toUpperCase().replace(/^SIG/, ''))
  .refine((name) => SIGNALS.includes(name), SIGNAL);
const warn = keys({
  signal: signal.describe('A signal such as `USR1`, which kills jobs that do not catch it.'),
  wait: duration('15m', '100ms', '1d').describe('Time from the signal to the eviction.'),
}).transform(({ signal, wait }) => ({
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
          kind: z.literal('command').describe('[Your own program](guards/command.md) guards the nodes.'),
          run: commandLine.describe('The program and its arguments.'),
          timeout: duration('30s', '100ms', '10m').describe('How long one call may take.'),
          books: flag.optional().meta({ default: false }).describe('The program has the verb `book`.'),
          steers: flag.optional().meta({ default: false }).describe('The program has the verb `steer`.'),
        }),
        keys({
          kind: z.literal('nico').describe('This guard marks nodes in `inventory.nico`.'),
          evictionWipesHosts: flag
            .default(false)
            .describe("Allows eviction, which destroys the tenant's instance and wipes the host."),
        }),
        keys({
          kind: z.literal('kubernetes').describe('[This guard](guards/kubernetes.md) cordons nodes.'),
          kubeconfig: path
            .optional()
            .describe("The credentials; otherwise `KUBECONFIG`, `~/.kube/config`, then the pod's service account."),
          context: text.optional().describe('The context, if not the current one.'),
          evictAtOnce: podFilter.optional().describe('Pods to evict as soon as the node is cordoned.'),
          ignore: podFilter.optional().describe('Pods that are neither waited for nor evicted.'),
          conditions: z
            .array(text, 'a list of node conditions')
            .max(100, 'at most 100 items')
            .optional()
            .describe('Node conditions that are alerts while true, or while false with a leading `!`.'),
          steers: flag
            .optional()
            .meta({ default: true })
            .describe('Steers pods away from trays that are next in line.'),
        }),
        keys({
          kind: z.literal('slurm').describe('[This guard](guards/slurm.md) drains nodes.'),
          conf: path.optional().describe("The path of `slurm.conf`, if not Slurm's default."),
          binDir: path.optional().describe("The folder of Slurm's commands, if not on `PATH`."),
          warn: warn.optional().describe('Warns jobs before an eviction.'),
          sparedBySuspendProgram: flag
            .optional()
            .meta({ default: false })
            .describe("Promises that `SuspendProgram` leaves mnme's nodes on."),
          steers: flag
            .optional()
            .meta({ default: true })
            .describe('Steers jobs away from trays that are next in line.'),
        }),
        keys({
          kind: z.literal('mesh').describe('This guard marks the ranks of a [mesh](mesh.md).'),
          config: path.describe("The path of any rank's service config."),
          nodes: ranks.describe("Each rank's node id, in rank order."),
        }),
      ],
      'a guard whose kind is command, nico, kubernetes, slurm or mesh, in lower case',
    )
    .transform((guard) =>
      guard.kind === 'command'
        ? { kind: guard.kind, run: guard.run, timeoutMs: guard.timeout, books: guard.books, steers: guard.steers }
        : guard,
    );
}
