import { shortHash } from '../hash.js';
import { LIMITS } from '../limits.js';
import { clip } from '../text.js';
import type { GuardReport } from './guard-report.js';
import type { NodeRef } from './node.js';

/** One guard's reports by node id, or why it gave none. */
export type GuardAnswer =
  { guard: string; reports: ReadonlyMap<string, GuardReport> } | { guard: string; error: string };

export interface Note {
  id: string;
  note: string;
}

export interface Unguarded extends Note {
  /** Closed and in use, so eviction could help. */
  draining: boolean;
  /** Our mark is missing, so placing it again could help. */
  unmarked: boolean;
}

export function reportsOn(id: string, answers: readonly GuardAnswer[]): (GuardReport & { guard: string })[] {
  return answers.flatMap((answer) => {
    const report = 'reports' in answer ? answer.reports.get(id) : undefined;
    return report ? [{ ...report, guard: answer.guard }] : [];
  });
}

export function unknownToGuards<Node extends NodeRef>(nodes: readonly Node[], answers: readonly GuardAnswer[]): Node[] {
  return nodes.filter(({ id, kind }) => kind === 'compute' && reportsOn(id, answers).length === 0);
}

export function errorsIn(answers: readonly GuardAnswer[]): string[] {
  return answers.flatMap((answer) => ('error' in answer ? [`${answer.guard}: ${answer.error}`] : []));
}

/** A tray is guarded when at least one guard knows it and all that know it say so. An error means "not guarded". */
export function unguarded(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): Unguarded[] {
  const errors = errorsIn(answers);
  return nodes.flatMap(({ id, kind }) => {
    const reports = reportsOn(id, answers);
    // Another operation's cordon would go when that operation ends, so it is not enough.
    const lacksMark = ({ state, marked, otherMark }: GuardReport): boolean =>
      state === 'serving' || !(marked || otherMark);
    const objections = reports
      .filter((report) => report.state !== 'guarded' || lacksMark(report))
      .map((report) => `${report.guard}: ${report.blocker ?? (lacksMark(report) ? 'not marked yet' : 'still in use')}`);
    if (kind === 'compute' && reports.length + errors.length === 0) objections.push('no guard knows it');
    if (objections.length + errors.length === 0) return [];
    const draining = reports.some(({ state }) => state === 'draining');
    return [{ ...noteOn(id, [...objections, ...errors]), draining, unmarked: reports.some(lacksMark) }];
  });
}

/** The nodes that still carry something of ours, or of which a guard cannot say. */
export function stillMarked(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): Note[] {
  const errors = errorsIn(answers);
  return nodes.flatMap(({ id }) => {
    const marks = reportsOn(id, answers).filter(({ marked }) => marked);
    const objections = [...marks.map(({ guard, blocker }) => `${guard}: ${blocker ?? 'still marked'}`), ...errors];
    return objections.length > 0 ? [noteOn(id, objections)] : [];
  });
}

export function markedByOthers(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): Note[] {
  return nodes.flatMap(({ id }) => {
    const marks = reportsOn(id, answers).flatMap(({ guard, otherMark }) =>
      otherMark ? [`${guard}: ${otherMark}`] : [],
    );
    return marks.length > 0 ? [noteOn(id, marks)] : [];
  });
}

/** The boots that the guards last saw of a node, in a small form. One that has lost sight of it may never see another. */
export function bootsOf(id: string, answers: readonly GuardAnswer[]): string | undefined {
  const boots = reportsOn(id, answers).flatMap(({ boot, alerts }) =>
    boot && alerts.length === 0 ? shortHash(boot) : [],
  );
  return boots.join(' ') || undefined;
}

/** A scheduler takes minutes to miss a node, so one that has not booted yet would look healthy. */
export function notBootedSince(oldBoots: string | undefined, id: string, answers: readonly GuardAnswer[]): string[] {
  return reportsOn(id, answers)
    .filter(({ boot }) => boot && oldBoots?.includes(shortHash(boot)))
    .map(({ guard }) => `${guard} has not seen it boot since its restart`);
}

export function noteOn(id: string, parts: readonly string[]): Note {
  return { id, note: clip(parts.join('; '), LIMITS.detailLength) };
}
