// What `mnme watch` shows of an operation.
import colors from 'picocolors';
import type { MultiNodeMaintenanceResult, MultiNodeMaintenanceStatus } from '../../client/index.js';
import { isFinal } from '../../core/operation/record.js';
import { printable, splitAtCommands } from '../../core/text.js';
import { byInterest, versionsOf } from './status.js';
import {
  bar,
  durationOf,
  fit,
  nameOf,
  paintState,
  reasonOf,
  shortenIds,
  stateOf,
  table,
  tally,
  wordFor,
  wrap,
  type Screen,
  type Tracked,
} from './style.js';

export interface Step {
  name: string;
  done: number;
  total: number;
  failed: number;
}

/** How many nodes are past each of the five steps. Apply counts only the nodes that have work to be done. */
export function stepsOf({ results }: MultiNodeMaintenanceStatus): Step[] {
  // An operation that queues again begins anew.
  const pasts = results.map(({ timeline }) => timeline.map(({ phase }) => wordFor(phase)));
  const attempts = pasts.map((phases) => phases.slice(phases.lastIndexOf('waiting') + 1));
  const step = (name: string, isPast: (phases: string[]) => boolean, failed = 0): Step => ({
    name,
    done: attempts.filter(isPast).length,
    total: results.length,
    failed,
  });
  const work = results.flatMap(({ activities }) => {
    // Once an operation has stopped, work that never ran reads as skipped, and must not count as done.
    const outcomes = activities.map(({ outcome }) => wordFor(outcome));
    return outcomes.length > 0 ? [outcomes] : [];
  });
  const isDone = (outcomes: string[]): boolean =>
    outcomes.includes('succeeded') && outcomes.every((outcome) => ['succeeded', 'skipped'].includes(outcome));
  const due = work.filter((outcomes) => outcomes.some((outcome) => outcome !== 'skipped'));
  const held = attempts.filter((phases) => phases.at(-1) === 'held').length;
  return [
    step('Guard', (phases) => phases.includes('draining')),
    step('Drain', (phases) => phases.includes('guarded') && phases.at(-1) !== 'draining'),
    {
      name: 'Apply',
      done: due.filter(isDone).length,
      total: due.length,
      failed: due.filter((outcomes) => outcomes.includes('failed') || outcomes.includes('unknown')).length,
    },
    step('Release', (phases) => ['returning', 'returned'].includes(phases.at(-1) ?? ''), held),
    step('Return', (phases) => phases.at(-1) === 'returned'),
  ];
}

/** The top of a live view: what it is, its state and for how long, and its reason in at most `most` lines. */
export function titleRows(subject: Tracked, now: number, { columns }: Screen, most: number): string[] {
  const state = stateOf(subject);
  const elapsed = (isFinal(state) ? Number(subject.updateTime) : now) - Number(subject.createTime);
  const reason = splitAtCommands(shortenIds(reasonOf(subject))).flatMap((part) => wrap(part, columns));
  return [
    colors.bold(shortenIds(printable(subject.summary))),
    `${paintState(state)}  ${colors.dim(`${durationOf(elapsed)}  ${subject.id?.value}`)}`,
    ...(reason.length > most ? [...reason.slice(0, most - 1), reason.slice(most - 1).join(' ')] : reason),
  ];
}

/** One frame, which never has more rows or columns than the screen. */
export function progressView(status: MultiNodeMaintenanceStatus, now: number, screen: Screen): string {
  // A hold's reason ends with the commands that free it.
  const top = [...titleRows(status, now, screen, stateOf(status) === 'Held' ? 9 : 3), '', ...stepRows(status), ''];
  const nodes = status.results.toSorted((a, b) => activeness(b) - activeness(a) || byInterest(a, b));
  const room = screen.rows - top.length - 1;
  const shown = nodes.length <= room ? nodes : nodes.slice(0, Math.max(0, room - 1));
  const rest = nodes.slice(shown.length).map(({ phase }) => wordFor(phase));
  const [head = '', ...rows] = table(
    ['NODE', 'PHASE', 'FOR', 'WORK', 'NOTE'],
    shown.map((node) => rowOf(node, now)),
  ).split('\n');
  const lines = [
    ...top,
    ...(shown.length > 0 ? [head, ...rows.map(paintPhase)] : []),
    ...(rest.length > 0 ? [colors.dim(`${shown.length > 0 ? 'and ' : ''}${tally(rest)}`)] : []),
  ];
  return lines
    .slice(0, screen.rows)
    .map((line) => fit(line, screen))
    .join('\n');
}

function stepRows(status: MultiNodeMaintenanceStatus): string[] {
  const steps = stepsOf(status);
  const current =
    stateOf(status) === 'In Progress' ? steps.find(({ done, failed, total }) => done + failed < total) : undefined;
  return steps.map((step) => {
    const { name, done, total, failed } = step;
    const [sign, paint] =
      step === current
        ? ['▶', colors.cyan]
        : failed > 0
          ? ['✗', colors.red]
          : total > 0 && done === total
            ? ['✓', colors.green]
            : ['·', colors.dim];
    const trouble = failed > 0 ? colors.red(`  ${failed} ${name === 'Apply' ? 'failed or unknown' : 'held'}`) : '';
    return `${paint(sign)} ${name.padEnd(8)} ${bar(done, total, failed > 0 ? colors.yellow : paint)} ${total > 0 ? `${done}/${total}` : '-'}${trouble}`;
  });
}

/** On a short screen, the nodes to see are those that the operation is stuck on or busy with. */
function activeness({ phase, activities }: MultiNodeMaintenanceResult): number {
  if (activities.some(({ error }) => error)) return 2;
  return Number(['draining', 'updating', 'returning', 'held'].includes(wordFor(phase)));
}

function rowOf(node: MultiNodeMaintenanceResult, now: number): string[] {
  const phase = wordFor(node.phase);
  const since = ['returned', 'moved'].includes(phase) ? undefined : node.timeline.at(-1)?.time;
  return [nameOf(node), phase, since ? durationOf(now - Number(since)) : '', workOf(node), noteOf(node)];
}

const PHASE_PAINT: Record<string, (text: string) => string> = {
  booked: colors.magenta,
  draining: colors.yellow,
  guarded: colors.blue,
  updating: colors.cyan,
  taken: colors.yellow,
  returned: colors.green,
  held: colors.red,
};

function paintPhase(row: string): string {
  return row.replace(/(?<= {2})\w+/, (phase) => (PHASE_PAINT[phase] ?? String)(phase));
}

/** The activity that matters now: the one that failed, runs or comes next, or else the last that was done. */
function workOf({ activities }: MultiNodeMaintenanceResult): string {
  const result =
    activities.find(({ outcome }) => !['succeeded', 'skipped'].includes(wordFor(outcome))) ??
    activities.find(({ outcome, versionAfter }) => outcome === 'OUTCOME_SUCCEEDED' && versionAfter) ??
    activities.at(-1);
  if (!result) return '';
  const versions = result.outcome === 'OUTCOME_SUCCEEDED' && versionsOf(result);
  return `${wordFor(result.activity)} ${versions || wordFor(result.outcome)}`;
}

function noteOf({ activities, note }: MultiNodeMaintenanceResult): string {
  return shortenIds(activities.find(({ error }) => error)?.error ?? note);
}

/** For a log: one line for each thing that may change, by a key that stays. */
export function progressFacts(status: MultiNodeMaintenanceStatus): Map<string, string> {
  const nodes = status.results.map((node): [string, string] => {
    const facts = [wordFor(node.phase), workOf(node), noteOf(node)].filter(Boolean);
    return [node.nodeId, printable(`  ${node.hostname || node.nodeId}: ${facts.join('; ')}`)];
  });
  const steps = stepsOf(status).map(({ name, done, total }) => `${name.toLowerCase()} ${done}/${total}`);
  return new Map([
    [' id', `${status.id?.value}  ${printable(status.summary)}`],
    ...nodes,
    [' steps', `  steps: ${steps.join(', ')}`],
    [' state', `${stateOf(status)}: ${reasonOf(status)}`],
  ]);
}
