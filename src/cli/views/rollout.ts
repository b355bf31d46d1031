import colors from 'picocolors';
import { count, printable, someOf } from '../../core/text.js';
import { PlannedUnit, RolloutPlan, RolloutStatus, RolloutUnit } from '../../gen/mnme/v1/rollout.js';
import { allClear, estimateLines, plannedNodesTable } from './plan.js';
import { durationOf, paintState, requestLine, table, tally, wordFor, describeEnd } from './style.js';

/** No table is longer than this, however large the site. */
const ROWS = 60;

export function rolloutHeadline({ id, summary, status, units }: RolloutStatus): string {
  return [
    `${colors.bold(id?.value)}  ${printable(summary)}`,
    `${paintState(status?.state ?? '')}: ${printable(status?.stateReason?.outcomeMsg ?? '')}`,
    `Units: ${tally(units.map(wordForUnit))}`,
  ].join('\n');
}

export function rolloutView(status: RolloutStatus): string {
  // On a long list, trouble and work under way come before what is done or yet to come.
  const interest = ({ state, operationId }: RolloutUnit): number =>
    ['Held', 'Failed'].includes(state) ? 3 : state === 'Completed' ? 0 : operationId ? 2 : 1;
  const shown = new Set(status.units.toSorted((a, b) => interest(b) - interest(a)).slice(0, ROWS));
  const rows = status.units
    .filter((unit) => shown.has(unit))
    .map((unit) => [waveName(unit.wave), unit.label, wordForUnit(unit), unit.operationId?.value, unit.reason]);
  return [
    rolloutHeadline(status),
    ...requestLine(status),
    ...(describeEnd(status) ? [`It is ${describeEnd(status)}.`] : []),
    '',
    table(['WAVE', 'UNIT', 'STATE', 'OPERATION', 'NOTE'], rows),
    ...leftOut(status.units.length, 'unit'),
    ...(status.goingBack ? ['', ...goingBackLines(status)] : []),
  ].join('\n');
}

export function goingBackLines({ goingBack }: RolloutStatus): string[] {
  if (!goingBack) return [];
  const { command, problem } = goingBack;
  return [
    'To take the nodes that it changed back, fill in the earlier manifest and run:',
    `  ${printable(command)}`,
    ...(problem ? [`It may need more --ignore-alert, as the nodes' alerts cannot be read: ${printable(problem)}`] : []),
  ];
}

export function rolloutPlanView(plan: RolloutPlan): string {
  const todo = plan.units.filter(({ skipped }) => !skipped);
  const waves = [...new Set(todo.map(({ wave }) => wave))];
  const rows = waves.slice(0, ROWS).map((wave) =>
    waveRow(
      wave,
      todo.filter((unit) => unit.wave === wave),
    ),
  );
  const nodes = todo.flatMap((unit) => unit.nodes);
  const tables = [
    plannedNodesTable(nodes.slice(0, ROWS)),
    ...leftOut(nodes.length, 'node'),
    '',
    table(['WAVE', 'UNITS', 'NODES', 'TRAYS', 'GPUS', 'IN USE', 'WHERE'], rows),
    ...leftOut(waves.length, 'wave'),
    '',
  ];
  return [
    ...(todo.length > 0 ? tables : []),
    colors.bold(printable(plan.summary)),
    ...skipsOf(plan),
    ...repairsOf(todo),
    ...(todo.length > 0 ? costsOf(plan, nodes.length, waves.length) : ['There is nothing to do.', ...blockersOf(plan)]),
  ].join('\n');
}

function waveRow(wave: number, units: readonly PlannedUnit[]): string[] {
  const sum = (amountOf: (unit: PlannedUnit) => number): string =>
    String(units.reduce((total, unit) => total + amountOf(unit), 0));
  const inUse = sum(({ nodes }) => nodes.filter(({ users }) => users.length > 0).length);
  return [
    waveName(wave),
    String(units.length),
    sum(({ nodes }) => nodes.length),
    sum(({ trays }) => trays),
    sum(({ gpus }) => gpus),
    units.some(({ unread }) => unread) ? '?' : inUse,
    someOf(
      units.map(({ label }) => label),
      5,
    ),
  ];
}

function skipsOf({ units, skippedActivities }: RolloutPlan): string[] {
  const matching = units.reduce((total, unit) => total + unit.matchingNodeIds.length, 0);
  const whole = units.filter(({ skipped }) => skipped).map(({ label }) => printable(label));
  const unread = units.filter((unit) => unit.unread).length;
  return [
    ...skippedActivities.map(({ activity, reason }) => `Skips ${wordFor(activity)}: ${printable(reason)}`),
    ...(matching > 0 ? [`Skips ${count(matching, 'node')} that already match the manifest.`] : []),
    ...(whole.length > 0 ? [`Does not drain ${someOf(whole, 10)}.`] : []),
    ...(unread > 0 ? [`There was no time to read ${count(unread, 'unit')}; each is checked when its turn comes.`] : []),
  ];
}

function repairsOf(units: readonly PlannedUnit[]): string[] {
  const held = [...new Set(units.flatMap(({ repairs }) => repairs.map(({ value }) => value)))];
  return held.length > 0 ? [`Takes over the held nodes of ${someOf(held)}.`] : [];
}

function waitsOf({ soakSeconds, pauseAfterCanary, canary }: RolloutPlan, waves: number): string[] {
  const soakMs = (soakSeconds ?? 0) * 1000;
  const soaks = `Soaks for ${durationOf(soakMs)} after ${canary > 0 ? 'the canary and ' : ''}each wave`;
  return [
    ...(soakMs > 0
      ? [`${soaks}, which adds ${durationOf(waves * soakMs)}, and stops if an updated node gains an alert.`]
      : []),
    ...(pauseAfterCanary ? ['After the canary it waits for a person to resume it.'] : []),
  ];
}

function notesOf({ units }: RolloutPlan): string[] {
  const notes = units.flatMap(({ warnings }) => warnings);
  const shown = notes.length > 10 ? [...notes.slice(0, 10), `and ${notes.length - 10} more; --json has all`] : notes;
  return shown.map((note) => `${colors.yellow('Note')}: ${printable(note)}`);
}

function blockersOf({ units }: RolloutPlan): string[] {
  const blocked = new Map<string, string[]>();
  for (const { label, blockers } of units) {
    for (const blocker of blockers) if (!blocked.get(blocker)?.push(label)) blocked.set(blocker, [label]);
  }
  const lines = [...blocked].map(
    ([why, labels]) => `${colors.yellow('Blocked')}: ${printable(`${someOf(labels)}: ${why}`)}`,
  );
  return [...lines.slice(0, ROWS), ...leftOut(lines.length, 'blocker')];
}

function costsOf(plan: RolloutPlan, nodes: number, waves: number): string[] {
  const { trays, gpus, traysLimit, canary, maxFailures, estimate } = plan;
  const blockers = blockersOf(plan);
  return [
    `Takes ${count(nodes, 'node')} out of service in all: ${count(trays, 'tray')} with ${count(gpus, 'GPU')}.`,
    traysLimit === undefined
      ? 'The site has no budget, so a whole wave is out at once.'
      : `The budget lets ${count(traysLimit, 'tray')} be out at once.`,
    `Stops ${canary > 0 ? 'if a canary fails, or ' : ''}once ${count(maxFailures + 1, 'unit has', 'units have')} failed.`,
    ...notesOf(plan),
    ...estimateLines(estimate),
    ...waitsOf(plan, waves),
    ...(estimate?.mode === 'patient'
      ? ['It takes the cheapest unit next, so the order will change as jobs come and go.']
      : []),
    ...(blockers.length > 0 ? blockers : allClear(estimate)),
  ];
}

function leftOut(total: number, noun: string): string[] {
  return total > ROWS ? [colors.dim(`and ${count(total - ROWS, `more ${noun}`)}; --json lists them all`)] : [];
}

function waveName(wave: number): string {
  return wave === 0 ? 'canary' : String(wave);
}

function wordForUnit({ skipped, state }: RolloutUnit): string {
  return skipped ? 'skipped' : state;
}
