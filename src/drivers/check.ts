import { z } from 'zod';
import type { CheckedNode, CheckOutline } from '../core/operation/checks.js';
import type { Note } from '../core/site/guarding.js';
import { clip, clipStart } from '../core/text.js';
import { runToEnd, type ProgramEnd, type RunOptions } from './run-program.js';

export interface CheckSettings extends CheckOutline {
  /** The program and its arguments. */
  run: string[];
}

export interface Check extends CheckOutline {
  /** Resolves to the nodes that have failed, each with why. */
  run(operationId: string, nodes: readonly CheckedNode[], signal: AbortSignal): Promise<Note[]>;
}

const OUTPUT_MIB_MAX = 16;
const DETAIL_LENGTH = 180;

/** One of the site's own programs, which proves nodes before they return. */
export function createCheck(settings: CheckSettings, place: Pick<RunOptions, 'cwd' | 'env'>): Check {
  const { name, timeoutMs } = settings;
  const [program = '', ...args] = settings.run;
  return {
    name,
    timeoutMs,
    async run(operationId, nodes, signal) {
      const input = `${JSON.stringify({ operationId, nodes })}\n`;
      const options = { ...place, input, timeoutMs, signal, outputMibMax: OUTPUT_MIB_MAX };
      return failuresIn(await runToEnd(program, args, options), nodes);
    },
  };
}

const verdicts = z.array(
  z.object({ nodes: z.array(z.object({ id: z.string(), ok: z.boolean(), detail: z.string().nullish() })) }),
);

/** A verdict for each node outweighs the exit code. One that cannot be read passes nobody. */
export function failuresIn({ output, errors, failure }: ProgramEnd, nodes: readonly { id: string }[]): Note[] {
  const failAll = (note: string): Note[] => nodes.map(({ id }) => ({ id, note }));
  const printed = verdictsIn(output);
  if (printed.length === 0) {
    const lastWords = clipStart(errors || (output.trim().split('\n').at(-1) ?? ''), DETAIL_LENGTH);
    return failure ? failAll(`it ${failure}${lastWords && `: ${lastWords}`}`) : [];
  }
  const { data, error } = verdicts.safeParse(printed);
  if (error) {
    const [fault] = error.issues.map(({ path }) => z.core.toDotPath(path.slice(1)));
    return failAll(`it printed a verdict ${fault ? `with a wrong ${fault}` : 'that is not JSON'}`);
  }
  const answers = data.flatMap((verdict) => verdict.nodes);
  const passed = new Set(answers.map(({ id }) => id));
  const failed = new Map(answers.filter(({ ok }) => !ok).map(({ id, detail }) => [id, detail || 'it gave no detail']));
  return nodes.flatMap(({ id }) => {
    const note = failed.get(id) ?? (passed.has(id) ? undefined : 'its verdict left this node out');
    return note ? [{ id, note: clip(note, DETAIL_LENGTH) }] : [];
  });
}

/** A program may log around its verdict, indent it, or print one for each node. It may also echo its input. */
function verdictsIn(output: string): unknown[] {
  const isVerdict = (text: string): boolean =>
    /"nodes"\s*:/.test(text) && (/"ok"\s*:/.test(text) || !text.includes('"operationId"'));
  return output
    .split(/^(?=\{)/m)
    .filter(isVerdict)
    .map((piece) => {
      // It ends with its first line, with the first brace that is not indented, or with the last brace.
      const ends = [piece.indexOf('\n'), piece.indexOf('\n}') + 2, piece.lastIndexOf('}') + 1];
      return ends
        .filter((end) => !isVerdict(piece.slice(end)))
        .map((end) => parsed(piece.slice(0, end)))
        .find(Boolean);
    });
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text.trim());
  } catch {
    return undefined;
  }
}
