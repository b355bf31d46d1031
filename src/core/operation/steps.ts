// A firmware change that the node's updater has split into steps. Each is a mutation of its own, sent once and proved.
import type { Plan, Reading, Step } from '../site/hardware.js';
import { someOf } from '../text.js';
import { clipDetail } from './change-outcome.js';
import type { NodeRecord } from './record.js';

export interface Course {
  /** The first is the one in hand. */
  left: Step[];
  /** A step has ended, so the node is no longer as it was and the plan stands. */
  hasAdvanced: boolean;
  /** How the node stood before the step in hand. */
  snapshot?: string;
}

export interface NodeStep {
  id: string;
  step: Step;
}

export interface StepSnapshot {
  id: string;
  snapshot: Reading<string>;
  boots?: string;
}

/** `isCurrent`: the node needs no image. A host is restored only after a try of ours, as it may be off on purpose. */
export function stepsToTake({ causes }: NodeRecord, { steps, restore, needsHost }: Plan, isCurrent: boolean): Step[] {
  const needed = isCurrent ? [] : steps;
  const isOwed =
    restore && causes.some(({ of }) => of === 'firmware') && (needsHost ?? !needed.some(({ boots }) => boots));
  return isOwed ? [restore, ...needed] : needed;
}

/** The node is in a state that it must not be left in. */
export function isMidway(course: Course | undefined): boolean {
  return course?.left[0]?.after !== undefined;
}

/** Names the step first, so that a host that is off is never cut from the text. */
export function describeStep(course: Course | undefined, detail: string | undefined): string | undefined {
  const [step] = course?.left ?? [];
  if (!step) return detail;
  return clipDetail(
    [step.title, step.after && `, after ${step.after}`, detail && `: ${detail}`].filter(Boolean).join(''),
  );
}

export function titlesOf(steps: readonly NodeStep[]): string {
  return someOf([...new Set(steps.map(({ step }) => step.title))], 2);
}
