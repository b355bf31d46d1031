// What a check's output and its end say of each node. Whatever leaves a doubt fails them all (P12).
import { z } from 'zod';
import type { Note } from '../site/guarding.js';
import { clip, clipStart } from '../text.js';

const DETAIL_LENGTH = 180;
/** From here on, an exit code is how `timeout`, a shell or ssh says that a program was cut short or never ran. */
const CUT_SHORT_FROM = 124;

export interface ProgramEnd {
  output: string;
  /** The end of its standard error, on one line. */
  errors: string;
  /** How it ended, unless that was with exit code 0. */
  failure?: string;
  /** Absent unless it ended by itself. */
  exitCode?: number;
}

const verdicts = z.array(
  z.object({ nodes: z.array(z.object({ id: z.string(), ok: z.boolean(), detail: z.string().nullish() })) }),
);

export function failuresIn(
  { output, errors, failure, exitCode = Infinity }: ProgramEnd,
  nodes: readonly { id: string }[],
): Note[] {
  const failAll = (note: string): Note[] => nodes.map(({ id }) => ({ id, note }));
  const lastWords = clipStart(errors || (output.trim().split('\n').at(-1) ?? ''), DETAIL_LENGTH);
  const byItsEnd = failure ? failAll(`it ${failure}${lastWords && `: ${lastWords}`}`) : [];
  if (exitCode >= CUT_SHORT_FROM) return byItsEnd;

  const printed = verdictsIn(output);
  if (printed.length === 0) {
    if (failure) return byItsEnd;
    if (isVerdict(errors)) return failAll('it printed a verdict on standard error, and none on standard output');
    return LONE_ANSWER.test(output) ? failAll('it printed a verdict that is not of the form {"nodes": [...]}') : [];
  }
  const { data, error } = verdicts.safeParse(printed);
  if (error) {
    const [fault] = error.issues.map(({ path }) => z.core.toDotPath(path.slice(1)));
    return failAll(`it printed a verdict ${fault ? `with a wrong ${fault}` : 'that is not JSON'}`);
  }
  const answers = data.flatMap((verdict) => verdict.nodes);
  const passed = new Set(answers.map(({ id }) => id));
  const failed = new Map(answers.filter(({ ok }) => !ok).map(({ id, detail }) => [id, detail || 'it gave no detail']));
  const blamed = nodes.flatMap(({ id }) => {
    const note = failed.get(id) ?? (passed.has(id) ? undefined : 'its verdict left this node out');
    return note ? [{ id, note: clip(note, DETAIL_LENGTH) }] : [];
  });
  // A failure that the verdict does not account for may be a crash in a later round.
  return blamed.length > 0 ? blamed : byItsEnd;
}

/** A key as JSON, Python, Ruby, Node, Go or YAML prints it, also from inside another program's string. */
const key = (name: string): string => String.raw`\b${name}[\\"']{0,4} ?(?::|=>?)\s{0,200}`;
const NODES = new RegExp(String.raw`"nodes"\s{0,200}:|${key('nodes')}(?:\[\s{0,200}[{\]]|\{|- (?:id|ok):)`, 'i');
const OK = new RegExp(String.raw`${key('ok')}[\\"']{0,4}(?:true|false)\b|["']ok\\?["'] ?:`, 'i');
const INPUT = new RegExp(key('(?:operationId|activities)'));
/** One node's answer with no list around it. */
const LONE_ANSWER = new RegExp(
  String.raw`(?:[{,]\s{0,200}|^[ -]{0,200})[\\"':]{0,4}${key('ok')}false\b|\{[\\"': ]{0,4}${key('id')}[^{}]{0,300}${key('ok')}true\b`,
  'im',
);

function isVerdict(text: string): boolean {
  return NODES.test(text) && (OK.test(text) || !INPUT.test(text));
}

/** A program may log around its verdict, indent it, or print one for each node. It may also echo its input. */
function verdictsIn(output: string): unknown[] {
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
