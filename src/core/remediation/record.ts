// What remediation remembers between looks. What was tried on a node is in its operations, and not here.
import { withEntry, type AuditEntry, type Caller } from '../audit.js';
import type { PackedNodes } from '../ledger/claim.js';
import type { Notice } from '../notices/notice.js';
import { MINUTE } from '../time.js';
import type { Remedy } from './ladder.js';

const FAULTS_LISTED = 500;

export type Standing = 'seen' | 'mending' | 'storm' | 'observed' | 'waiting' | 'left';

export interface StandingFault extends Pick<Remedy, 'node' | 'fault'> {
  standing: Standing;
  detail: string;
}

export interface RemediationRecord {
  faults: StandingFault[];
  faultCount: number;
  /** Its nodes get no remedy until a person says so, or their faults go. */
  storm?: { at: number; why: string; nodes: PackedNodes };
  /** The nodes of storms that a person has seen. */
  excused: PackedNodes;
  /** Alerts that name no node, or several. */
  strays: string[];
  strayCount: number;
  problem?: { since: number; why: string };
  audit: AuditEntry[];
}

export function newRemediationRecord(): RemediationRecord {
  return { faults: [], faultCount: 0, excused: '', strays: [], strayCount: 0, audit: [] };
}

/** A storm's faults go last, as they are many and alike. */
export function listed(faults: readonly StandingFault[]): Pick<RemediationRecord, 'faults' | 'faultCount'> {
  const inOrder = faults.toSorted((a, b) => Number(a.standing === 'storm') - Number(b.standing === 'storm'));
  return { faults: inOrder.slice(0, FAULTS_LISTED), faultCount: faults.length };
}

/** Returns why there is nothing to resume, if there is not. */
export function resumeAfterStorm(
  record: RemediationRecord,
  reason: string,
  caller: Caller,
  at: number,
): string | undefined {
  const { storm } = record;
  if (!storm) return 'no storm holds remedies back';
  Object.assign(record, { storm: undefined, excused: record.excused + storm.nodes });
  record.audit = withEntry(record.audit, {
    at,
    caller,
    action: 'resume-remediation',
    values: { storm: storm.why },
    reason,
  });
  return undefined;
}

export function noticesOfRemediation({ storm, problem, faults }: RemediationRecord, now: number): Notice[] {
  const notice = (what: string, at: number, summary: string, reason: string, command: string): Notice => ({
    ...{ key: `paused-${what}-${at}`, type: 'paused', subject: 'site', summary, reason, command, at },
    nodes: faults.flatMap(({ node, standing }) => (standing === what ? { id: node } : [])),
  });
  const isLasting = problem && now - problem.since > 10 * MINUTE;
  return [
    ...(storm ? [notice('storm', storm.at, 'remedies are held back by a storm', storm.why, 'mnme remediation')] : []),
    ...(isLasting
      ? [notice('faults', problem.since, 'faults cannot be looked for', problem.why, 'mnme remediation')]
      : []),
  ];
}
