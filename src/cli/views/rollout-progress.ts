// What `mnme watch` shows of a rollout.
import colors from 'picocolors';
import type { MultiNodeMaintenanceStatus } from '../../client/index.js';
import { isFinal } from '../../core/operation/record.js';
import { clip, printable } from '../../core/text.js';
import type { RolloutStatus, RolloutUnit } from '../../gen/mnme/v1/rollout.js';
import { stepsOf, titleRows } from './progress.js';
import { goingBackLines } from './rollout.js';
import { bar, fit, reasonOf, shortenIds, stateOf, table, tally, type Screen } from './style.js';

const WAVE_ROWS = 5;

export function waveName(wave: number): string {
  return wave === 0 ? 'canary' : `wave ${wave}`;
}

export function standingOf({ state, skipped, operationId }: RolloutUnit): string {
  if (skipped) return 'up to date';
  if (state === 'Scheduled') return operationId ? 'queued' : 'to come';
  return state === 'In Progress' ? 'running' : state.toLowerCase();
}

/** The units that need a person, then those at work, then those in the queue. */
export function unitsToShow({ units }: RolloutStatus): RolloutUnit[] {
  return ['held', 'failed', 'running', 'queued'].flatMap((standing) =>
    units.filter((unit) => standingOf(unit) === standing),
  );
}

/** One frame, which fits the screen. `operations` has the latest that is known of some units' operations, by id. */
export function rolloutProgressView(
  rollout: RolloutStatus,
  operations: ReadonlyMap<string | undefined, MultiNodeMaintenanceStatus>,
  now: number,
  screen: Screen,
): string {
  // The command itself could be cut at the screen's edge.
  const back = rollout.goingBack ? [`To go back: mnme rollout status ${rollout.id?.value}`] : [];
  const title = titleRows(rollout, now, screen, stateOf(rollout) === 'Held' ? 8 : 3);
  const top = [...title, ...back, '', ...waveRows(rollout)];
  const units = unitsToShow(rollout);
  const room = screen.rows - top.length - 2;
  const shown = units.length <= room ? units : units.slice(0, Math.max(0, room - 1));
  const rows = shown.map((unit) => {
    const operation = unit.state === 'In Progress' ? operations.get(unit.operationId?.value) : undefined;
    const step = operation && stepsOf(operation).find(({ done, failed, total }) => done + failed < total);
    return [
      clip(shortenIds(unit.label), 24),
      standingOf(unit),
      step && `${step.name.toLowerCase()} ${step.done}/${step.total}`,
      shortenIds(operation ? reasonOf(operation) : unit.reason),
    ];
  });
  const lines = [
    ...top,
    ...(rows.length > 0 ? ['', ...table(['UNIT', 'STATE', 'STEP', 'NOTE'], rows).split('\n')] : []),
    ...(shown.length < units.length ? [colors.dim(`and ${tally(units.slice(shown.length).map(standingOf))}`)] : []),
  ];
  return lines
    .slice(0, screen.rows)
    .map((line) => fit(line, screen))
    .join('\n');
}

/** The whole, and the few waves around the one that is under way. */
function waveRows({ units }: RolloutStatus): string[] {
  const work = units.filter(({ skipped }) => !skipped);
  const waves = [...new Set(work.map(({ wave }) => wave))];
  const started = work.findLast(({ operationId }) => operationId)?.wave ?? 0;
  const from = Math.max(0, Math.min(waves.indexOf(started) - 2, waves.length - WAVE_ROWS));
  const rowOf = (name: string, members: readonly RolloutUnit[]): string => {
    const done = members.filter(({ state }) => state === 'Completed').length;
    const isTroubled = members.some(({ state }) => state === 'Held' || state === 'Failed');
    const paint = isTroubled
      ? colors.yellow
      : members.every(({ state }) => isFinal(state))
        ? colors.green
        : colors.cyan;
    return `${name.padEnd(9)} ${bar(done, members.length, paint)} ${tally(members.map(standingOf))}`;
  };
  return [
    ...waves.slice(from, from + WAVE_ROWS).map((number) =>
      rowOf(
        waveName(number),
        work.filter(({ wave }) => wave === number),
      ),
    ),
    colors.bold(rowOf('all', units)),
  ];
}

/** For a log: one line for each thing that may change, by a key that stays. */
export function rolloutFacts(rollout: RolloutStatus): Map<string, string> {
  const units = rollout.units.flatMap((unit, at): [string, string][] => {
    if (standingOf(unit) === 'to come') return [];
    const facts = [standingOf(unit), unit.operationId && `operation ${unit.operationId.value}`, unit.reason].filter(
      Boolean,
    );
    return [
      [`${at}`, printable(`  ${unit.label}${unit.skipped ? '' : ` (${waveName(unit.wave)})`}: ${facts.join('; ')}`)],
    ];
  });
  return new Map([
    ['id', `${rollout.id?.value}  ${printable(rollout.summary)}`],
    ...units,
    ['state', `${stateOf(rollout)}: ${reasonOf(rollout)}`],
    ...goingBackLines(rollout).map((line, at): [string, string] => [`back ${at}`, line]),
  ]);
}
