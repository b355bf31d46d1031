import { z } from 'zod';
import { UNKNOWN_HEALTH } from '../../core/site/health.js';
import type { NodeRef } from '../../core/site/node.js';
import { parseOwner } from '../../core/site/owners.js';
import { clip, someOf } from '../../core/text.js';
import { runProgram, type RunOptions } from '../run-program.js';
import type { CheckWanted, Guard, GuardReport } from './guard.js';
import { usageOf } from './reports.js';

export interface CommandGuardOptions extends Omit<RunOptions, 'input'> {
  /** The program and its first arguments. */
  run: readonly string[];
  /** The program has the verb `book`. */
  books?: boolean;
  /** The program has the verb `steer`. */
  steers?: boolean;
}

/** A program may print null for what it does not know. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.nullish().transform((value) => value ?? undefined);
}

const TIME = 'expected a time with its zone, such as 2027-01-31T22:00:00Z';
// RFC 3339 also allows lower case, and a space for the T.
const time = z
  .string(TIME)
  .transform((text) => text.toUpperCase().replace(' ', 'T'))
  .pipe(z.iso.datetime({ offset: true, error: TIME }))
  .transform(Date.parse);
const name = z.string().min(1).max(200);
const text = z.string().transform((value) => clip(value, 200));
const alert = z.object({ id: name, classifications: z.array(name).max(100).nullish(), message: optional(text) });
const user = z.object({
  id: name,
  name: optional(text),
  owner: optional(text),
  startedAt: optional(time),
  endsAt: optional(time),
  gpus: optional(z.number().min(0)),
  onEviction: optional(z.enum(['restarted', 'lost', 'spared'])),
});
const answer = z.object({
  nodes: z.array(
    z.object({
      id: z.string(),
      state: z.enum(['serving', 'draining', 'guarded']),
      blocker: optional(text),
      gpus: optional(z.int().min(0).max(1000)),
      alerts: z.array(alert).max(100).nullish(),
      freeAt: optional(time),
      busySince: optional(time),
      users: optional(z.array(user).max(1000)),
      booked: optional(time),
      bootId: optional(z.union([z.string().max(200), z.number().transform(String)])),
      operations: optional(z.array(name).max(100)),
    }),
  ),
});
type Answer = z.infer<typeof answer>['nodes'][number];

/** A site's own scheduler, behind a program that takes a verb as its last argument and speaks JSON. */
export function createCommandGuard({
  run: [program = '', ...args],
  books,
  steers,
  ...options
}: CommandGuardOptions): Guard {
  function call(verb: string, owner: string, nodes: readonly NodeRef[], from?: Date): Promise<string> {
    // Callers may hand over whole inventory records, and device addresses are none of the program's business.
    const refs = nodes.map(({ id, kind, hostname }) => ({ id, kind, hostname }));
    const input = `${JSON.stringify({ ...parseOwner(owner), nodes: refs, from })}\n`;
    return runProgram(program, [...args, verb], { ...options, input });
  }
  const order =
    (verb: string, from?: Date) =>
    async (owner: string, nodes: readonly NodeRef[], checkWanted?: CheckWanted): Promise<void> => {
      if (nodes.length === 0) return;
      await checkWanted?.();
      await call(verb, owner, nodes, from);
    };
  const book: Guard['book'] = async (owner, nodes, from, checkWanted) => {
    await order('book', new Date(from))(owner, nodes, checkWanted);
    return [];
  };
  const steer: Guard['steer'] = async (owner, trays, others, checkWanted) => {
    await order('release')(owner, others, checkWanted);
    await order('steer')(owner, trays, checkWanted);
  };

  return {
    name: 'command',
    marksWithoutDraining: false,
    guard: order('guard'),
    evict: order('evict'),
    release: order('release'),
    book: books ? book : undefined,
    steers,
    steer: steers ? steer : undefined,
    async status(owner, nodes) {
      if (nodes.length === 0) return [];
      const answers = parseAnswers(program, await call('status', owner, nodes));
      return nodes.map(({ id }) => reportOf(program, id, answers.get(id)));
    },
  };
}

function parseAnswers(program: string, output: string): Map<string, Answer> {
  let json: unknown;
  try {
    json = JSON.parse(output.trim());
  } catch {
    throw new Error(`${program} status printed ${JSON.stringify(clip(output, 80))}, which is not JSON`);
  }
  const parsed = answer.safeParse(json);
  if (!parsed.success) {
    const [fault] = parsed.error.issues.map(({ path, message }) => `${z.core.toDotPath(path) || 'answer'}: ${message}`);
    throw new Error(`${program} status printed a wrong ${fault}`);
  }
  const answers = new Map<string, Answer>();
  for (const node of parsed.data.nodes) {
    if (answers.has(node.id)) throw new Error(`${program} status answered twice for ${clip(node.id, 80)}`);
    answers.set(node.id, node);
  }
  return answers;
}

function reportOf(program: string, id: string, answer: Answer | undefined): GuardReport {
  if (!answer) {
    const unanswered = `${program} status did not answer for this node`;
    return { id, state: 'serving', marked: false, blocker: unanswered, unanswered, alerts: [UNKNOWN_HEALTH] };
  }
  const usage = answer.users && usageOf(answer.users);
  return {
    id,
    // An answer that contradicts itself is no evidence that the node is idle.
    state: answer.state === 'guarded' && answer.users?.length ? 'draining' : answer.state,
    marked: answer.state !== 'serving',
    booked: answer.booked,
    gpus: answer.gpus,
    boot: answer.bootId,
    operations: answer.operations,
    blocker: answer.blocker || someOf(usage?.users?.map((user) => user.id) ?? []) || undefined,
    users: usage?.users,
    freeAt: answer.freeAt ?? usage?.freeAt,
    busySince: answer.busySince ?? usage?.busySince,
    alerts: (answer.alerts ?? []).map(({ id, classifications, message }) => ({
      id,
      classifications: classifications ?? [],
      message,
    })),
  };
}
