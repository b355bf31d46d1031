// Orders as people send them in Temporal's Web UI.
import { z } from 'zod';
import { LIMITS } from '../limits.js';
import { describeMalformed } from '../signals.js';
import type { Order } from './orders.js';
import type { OperationRecord } from './record.js';

/** The signal for each order. */
export const SIGNALS = {
  abort: 'cancel',
  retry: 'retry',
  'force-release': 'forceRelease',
  'give-back': 'giveBack',
} as const;
export type SignalledAction = keyof typeof SIGNALS;

const withReason = z.strictObject({ reason: z.string().max(LIMITS.reasonLength).default('') });
const forcing = withReason.extend({
  nodes: z.array(z.string().max(LIMITS.nameLength)).max(LIMITS.nodes).default([]),
  evenIfRunning: z.boolean().default(false),
});

/** The order in a person's signal, whose payload may be nothing, a reason, or an object. Otherwise, what is wrong with it. */
export function parseSignal<Action extends string>(
  action: Action,
  payload: unknown,
): (Action extends 'force-release' ? Order : { action: Action; reason: string }) | string {
  const parsed = (action === 'force-release' ? forcing : withReason).safeParse(
    typeof payload === 'string' ? { reason: payload } : (payload ?? {}),
  );
  return parsed.success ? ({ action, ...parsed.data } as never) : describeMalformed(parsed.error);
}

const emptyList = z.object({ nodes: z.tuple([]) });

/** Why a forced release with this payload, which would free every node, may have meant only some. */
export function doubtAboutScope(payload: unknown, { nodes }: OperationRecord): string | undefined {
  const forms = 'send {"nodes": ["HOST"], "reason": "WHY"} for some, or {"reason": "WHY"} for all';
  if (emptyList.safeParse(payload).success) return `its list of nodes is empty; ${forms}`;
  if (typeof payload !== 'string') return undefined;
  const text = payload.toLowerCase();
  const names = nodes.flatMap(({ id, hostname, rack }) => [id, hostname?.split('.')[0] ?? id, rack ?? id]);
  const words = new Set(text.split(/[^\p{L}_-]+/u));
  // A digit also catches a name that is mistyped, and a host list.
  const mayNameNodes = /\d/.test(text) || names.some((name) => words.has(name.toLowerCase()));
  return mayNameNodes ? `text alone is a reason and frees every node, but this may name some; ${forms}` : undefined;
}

/** An objection names the command line's words, which a sender of signals cannot use. */
export function inSignalWords(objection: string): string {
  return objection
    .replace('even_if_running (--even-if-running)', '{"evenIfRunning": true}')
    .replace(/(?<=use (?:retry or )?)(?:abort|force-release)$/, (action) => SIGNALS[action as SignalledAction]);
}
