import { z } from 'zod';
import { UNKNOWN_HEALTH } from '../../core/site/health.js';
import type { NodeRef } from '../../core/site/node.js';
import { clip } from '../../core/text.js';
import { runProgram, type RunOptions } from '../run-program.js';
import type { Guard, GuardReport } from './guard.js';

export interface CommandGuardOptions extends Omit<RunOptions, 'input'> {
  /** The program and its first arguments. */
  run: readonly string[];
}

const name = z.string().min(1).max(200);
const alert = z.object({ id: name, classifications: z.array(name).max(100).nullish() });
const answer = z.object({
  nodes: z.array(
    z.object({
      id: z.string(),
      state: z.enum(['serving', 'draining', 'guarded']),
      blocker: z.string().nullish(),
      alerts: z.array(alert).max(100).nullish(),
    }),
  ),
});
type Answer = z.infer<typeof answer>['nodes'][number];

/** A site's own scheduler, behind a program that takes a verb as its last argument and speaks JSON. */
export function createCommandGuard({ run: [program = '', ...args], ...options }: CommandGuardOptions): Guard {
  async function call(verb: string, operationId: string, nodes: readonly NodeRef[]): Promise<string> {
    // Callers may hand over whole inventory records, and device addresses are none of the program's business.
    const refs = nodes.map(({ id, kind, hostname }) => ({ id, kind, hostname }));
    const input = `${JSON.stringify({ operationId, nodes: refs })}\n`;
    return runProgram(program, [...args, verb], { ...options, input });
  }
  const order = (verb: string) => async (operationId: string, nodes: readonly NodeRef[]) => {
    if (nodes.length > 0) await call(verb, operationId, nodes);
  };

  return {
    name: 'command',
    marksWithoutDraining: false,
    guard: order('guard'),
    evict: order('evict'),
    release: order('release'),
    async status(operationId, nodes) {
      if (nodes.length === 0) return [];
      const answers = parseAnswers(program, await call('status', operationId, nodes));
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
    const blocker = `${program} status did not answer for this node`;
    return { id, state: 'serving', marked: false, blocker, alerts: [UNKNOWN_HEALTH] };
  }
  return {
    id,
    state: answer.state,
    marked: answer.state !== 'serving',
    blocker: answer.blocker ? clip(answer.blocker, 200) : undefined,
    alerts: (answer.alerts ?? []).map(({ id, classifications }) => ({ id, classifications: classifications ?? [] })),
  };
}
