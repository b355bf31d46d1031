// What a survey comes to, and what people are told of it.
import { digestOf } from '../hash.js';
import { KEPT_MS, type Notice } from '../notices/notice.js';
import type { NodeRef } from '../site/node.js';
import { count } from '../text.js';
import { BASELINE_LIMITS, suspensionOf, type BaselineRecord, type Survey } from './baseline.js';
import { describeRefusals, REFUSAL_ADVICE } from './logins.js';
import { FATE_WORDS, FATES, LEFT, type Fate } from './repairs.js';

const REFUSERS_NAMED = 100;

type Findings = Pick<Survey, 'fates' | 'left' | 'digest'>;

/** `fates` are those of the drifted nodes, in order. */
export function summariseFates(drifted: readonly NodeRef[], fates: readonly Fate[]): Findings {
  const counts: Survey['fates'] = {};
  for (const fate of fates) counts[fate] = (counts[fate] ?? 0) + 1;
  // A suspension has a notice of its own.
  const left = drifted.filter((_, at) => fates[at] !== 'suspended' && LEFT.some((fate) => fate === fates[at]));
  return { fates: counts, left: firstNamed(left), digest: digestOf(left.map(({ id }) => id).sort()) };
}

export function firstNamed(nodes: readonly Pick<NodeRef, 'id' | 'hostname'>[]): Survey['left'] {
  return nodes.slice(0, BASELINE_LIMITS.nodesNamed).map(({ id, hostname }) => ({ id, hostname }));
}

/** `since` is undefined for a device that nobody need hear of yet. */
export function summariseRefusals(devices: readonly { node: NodeRef; since?: number }[]): Survey['refusing'] {
  const told = devices.filter(({ since }) => since !== undefined);
  const since = told.reduce((latest, device) => Math.max(latest, device.since ?? 0), 0);
  const nodes = firstNamed(told.slice(0, REFUSERS_NAMED).map(({ node }) => node));
  return told.length > 0 ? { count: told.length, nodes, since } : undefined;
}

/** All that is wrong with a survey itself, in a line. */
export function problemsOf({ problem, refusing }: Survey): string {
  return [problem, refusing && `${describeRefusals(refusing.count)}. ${REFUSAL_ADVICE}`].filter(Boolean).join('; ');
}

/** What came of the nodes that were chosen for repair. The rest of them have changed since they were read. */
export interface Repair {
  started: number;
  refused: number;
  problem?: string;
}

export function withRepair(survey: Survey, { started, refused, problem }: Repair): Survey {
  const { repairing = 0, later = 0 } = survey.fates;
  const fates = { ...survey.fates, repairing: started, refused, later: later + repairing - started - refused };
  return { ...survey, fates, problem };
}

export function countLeft(fates: Survey['fates']): number {
  return LEFT.reduce((sum, fate) => sum + (fates[fate] ?? 0), 0);
}

/** "2 in a new rollout; 1 newer than the manifest" */
export function describeFates(fates: Survey['fates']): string {
  return FATES.flatMap((fate) => (fates[fate] ? `${fates[fate]} ${FATE_WORDS[fate]}` : [])).join('; ');
}

/** Drift that is being repaired needs nobody, and the same drift is told of once. */
export function noticesOfBaseline(record: BaselineRecord, now: number): Notice[] {
  const [suspension, { survey }] = [suspensionOf(record), record];
  const notices: Notice[] = [];
  if (suspension) {
    notices.push({
      ...suspension,
      key: `baseline-suspended-${suspension.at}`,
      type: 'drift',
      subject: 'site',
      summary: "the baseline's repairs are suspended",
      command: 'mnme baseline resume',
    });
  }
  if (survey && (survey.left.length > 0 || survey.problem)) {
    const left = countLeft(survey.fates);
    notices.push({
      key: `drift-${survey.leftSince}`,
      type: 'drift',
      subject: 'site',
      summary: left > 0 ? `${count(left, 'drifted node')} will not be repaired` : "the baseline's survey failed",
      reason: [describeFates(survey.fates), survey.problem].filter(Boolean).join('. '),
      nodes: survey.left,
      command: left > 0 ? 'mnme drift' : 'mnme baseline',
      at: survey.leftSince,
    });
  }
  if (survey?.refusing) {
    const { count: devices, nodes, since } = survey.refusing;
    notices.push({
      key: `login-refused-${since}`,
      type: 'drift',
      subject: 'site',
      summary: describeRefusals(devices),
      reason: REFUSAL_ADVICE,
      nodes,
      command: 'mnme drift',
      at: since,
    });
  }
  // Temporal forgets in time what it has sent, and the record outlasts a baseline that is turned off.
  return notices.filter(({ at }) => now - at < KEPT_MS);
}
