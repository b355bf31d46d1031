import { describeUser } from '../drain/words.js';
import { LIMITS } from '../limits.js';
import { clip } from '../text.js';
import type { GuardReport } from './guard-report.js';
import { UNKNOWN_HEALTH, type Alert } from './health.js';
import type { NodeRef } from './node.js';
import { describeStranger } from './owners.js';

/** One guard's reports by node id, or why it gave none. */
export type GuardAnswer =
  { guard: string; reports: ReadonlyMap<string, GuardReport> } | { guard: string; error: string };

export interface SiteHealth {
  alerts: Map<string, Alert[]>;
  answers: GuardAnswer[];
}

export interface Note {
  id: string;
  note: string;
}

export interface Unguarded extends Note {
  /** Closed and in use, so eviction could help. */
  draining: boolean;
  /** Our mark is missing, so placing it again could help. */
  unmarked: boolean;
  /** All that is wrong is that a guard cannot say. */
  unanswered?: boolean;
}

/** A node that is open to new work, or lacks our mark, in one guard. */
export interface MissingMark {
  id: string;
  guard: string;
  user?: string;
}

export function reportsOn(id: string, answers: readonly GuardAnswer[]): (GuardReport & { guard: string })[] {
  return answers.flatMap((answer) => {
    const report = 'reports' in answer ? answer.reports.get(id) : undefined;
    return report ? [{ guard: answer.guard, ...report }] : [];
  });
}

export function unknownToGuards<Node extends NodeRef>(nodes: readonly Node[], answers: readonly GuardAnswer[]): Node[] {
  return nodes.filter(({ id, kind }) => kind === 'compute' && reportsOn(id, answers).length === 0);
}

/** For each node in use, when its users must have left, if its guard knows. */
export function usersEndOn(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): (number | undefined)[] {
  const reports = nodes.flatMap(({ id }) => reportsOn(id, answers));
  return reports.filter(({ state, blocker }) => state !== 'guarded' && blocker).map(({ freeAt }) => freeAt);
}

export function errorsIn(answers: readonly GuardAnswer[]): string[] {
  return answers.flatMap((answer) => ('error' in answer ? [`${answer.guard}: ${answer.error}`] : []));
}

/** Another operation's cordon would go when that operation ends, so it is not enough. */
function lacksMark({ state, marked, otherMark }: GuardReport): boolean {
  return state === 'serving' || !(marked || otherMark);
}

function strangersIn({ guard, strangers = [] }: GuardReport & { guard: string }): string[] {
  return strangers.map((owner) => `${guard}: ${describeStranger(owner)} has marked it`);
}

/** A tray is guarded when at least one guard knows it and all that know it say so. An error means "not guarded". */
export function unguarded(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): Unguarded[] {
  const errors = errorsIn(answers);
  return nodes.flatMap(({ id, kind }) => {
    const reports = reportsOn(id, answers);
    const against = reports.filter((report) => report.state !== 'guarded' || lacksMark(report));
    const objections = against.map(
      (report) => `${report.guard}: ${report.blocker ?? (lacksMark(report) ? 'not marked yet' : 'still in use')}`,
    );
    objections.unshift(...reports.flatMap(strangersIn));
    if (kind === 'compute' && reports.length + errors.length === 0) objections.push('no guard knows it');
    if (objections.length + errors.length === 0) return [];
    return {
      ...noteOn(id, [...objections, ...errors]),
      draining: reports.some(({ state }) => state === 'draining'),
      unmarked: reports.some((report) => lacksMark(report) || report.guardAgain),
      unanswered: errors.length > 0 && objections.length === 0,
    };
  });
}

/** Only a guard's clear word counts here: one that has lost sight of a node has not seen it opened. */
export function openingsIn(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): MissingMark[] {
  const isBlind = ({ unanswered, ambiguity, marked, alerts }: GuardReport): boolean =>
    Boolean(unanswered ?? ambiguity) || (marked && alerts.some(({ id }) => id === UNKNOWN_HEALTH.id));
  return nodes.flatMap(({ id }) =>
    reportsOn(id, answers)
      .filter((report) => lacksMark(report) && !isBlind(report))
      .map(({ guard }) => ({ id, guard, user: userOn(id, guard, answers) })),
  );
}

export function toGuardAgain(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): NodeRef[] {
  return nodes.filter(({ id }) => reportsOn(id, answers).some(({ guardAgain }) => guardAgain));
}

export function userOn(id: string, guard: string, answers: readonly GuardAnswer[]): string | undefined {
  const { blocker } = reportsOn(id, answers).find((report) => report.guard === guard && report.blocker) ?? {};
  return blocker && clip(blocker, LIMITS.detailLength);
}

/**
 * The nodes that still carry something of ours, or of which a guard cannot say. Each note also says which guards have
 * let go, since their users may be back. `mustBeKnown`: a tray was marked, so some guard has to speak for it.
 */
export function stillMarked(nodes: readonly NodeRef[], answers: readonly GuardAnswer[], mustBeKnown: boolean): Note[] {
  const errors = errorsIn(answers);
  return nodes.flatMap(({ id, kind }) => {
    const reports = reportsOn(id, answers);
    const keeping = reports.filter(
      ({ marked, booked, unanswered, ambiguity }) => marked || booked !== undefined || (unanswered ?? ambiguity),
    );
    const objections = [...keeping.map(({ guard, blocker }) => `${guard}: ${blocker ?? 'still marked'}`), ...errors];
    if (mustBeKnown && kind === 'compute' && reports.length + errors.length === 0)
      objections.push('no guard knows it any more');
    if (objections.length === 0) return [];
    const open = reports
      .filter((report) => report.state === 'serving' && !keeping.some(({ guard }) => guard === report.guard))
      .map(
        ({ guard, blocker }) =>
          `${guard} has let it go${blocker ? `, and it is in use by ${blocker}` : ' back into service'}`,
      );
    return noteOn(id, [...new Set([...objections, ...open])]);
  });
}

export function markedByOthers(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): Note[] {
  return nodes.flatMap(({ id }) => {
    const marks = reportsOn(id, answers).flatMap((report) => [
      ...(report.otherMark ? [`${report.guard}: ${report.otherMark}`] : []),
      ...(report.state === 'serving' ? [] : strangersIn(report)),
    ]);
    return marks.length > 0 ? [noteOn(id, marks)] : [];
  });
}

export function noteOn(id: string, parts: readonly string[]): Note {
  return { id, note: clip(parts.join('; '), LIMITS.detailLength) };
}

/** In words, each user of these nodes that an eviction would remove. A guard that lists none is quoted. */
export function evictableUsers(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): string[] {
  const named = nodes.flatMap(({ id }) =>
    reportsOn(id, answers).flatMap(({ state, users, blocker }) => {
      if (users) return users.filter(({ onEviction }) => onEviction !== 'spared').map(describeUser);
      return state === 'guarded' ? [] : (blocker ?? []);
    }),
  );
  return [...new Set(named.map((user) => clip(user, LIMITS.detailLength)))];
}

/** The trays that have an alert, or that someone else has cordoned or drained. */
export function downAmong<Tray extends NodeRef>(trays: readonly Tray[], { alerts, answers }: SiteHealth): Tray[] {
  const closed = new Set(markedByOthers(trays, answers).map(({ id }) => id));
  return trays.filter(({ id }) => closed.has(id) || alerts.get(id)?.length);
}

/** The inventory's word counts first, and then a scheduler's. */
export function withKnownGpus<Node extends NodeRef>(nodes: readonly Node[], answers: readonly GuardAnswer[]): Node[] {
  return nodes.map((node) => {
    const gpus = node.gpus ?? reportsOn(node.id, answers).find((report) => report.gpus)?.gpus;
    return gpus === node.gpus ? node : { ...node, gpus };
  });
}
