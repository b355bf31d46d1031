import type { AuditEntry } from '../audit.js';
import type { Patience } from '../drain/patience.js';
import type { OperationInput, Timings } from '../operation/input.js';
import { describeWork, type Work } from '../request/work.js';
import type { PackedMachines } from '../site/machines.js';
import { count } from '../text.js';

export const ROLLOUT_LIMITS = {
  /** Names in one list of a scope. */
  names: 100_000,
  units: 10_000,
  /** Also the most canaries, and the most failures to put up with. */
  waveSize: 200,
  /** The units' names and the manifests. With the progress of every unit, this stays under Temporal's 2 MiB. */
  inputBytes: 1_200_000,
  soakSeconds: 30 * 86_400,
} as const;

/** Targets that are drained together. Whole racks and domains go by name, so that a site's units fit in one payload. */
export interface Unit {
  label: string;
  racks?: string[];
  domains?: string[];
  nodes?: string[];
  /** The held operations whose nodes it takes over. */
  repairs?: string[];
  /** It takes out no tray that was not out when the rollout was accepted. */
  isOutAlready?: true;
}

export interface Pace {
  canary: number;
  waveSize: number;
  maxFailures: number;
  soakMs?: number;
  pauseAfterCanary?: true;
}

export interface RolloutInput {
  version: OperationInput['version'];
  id: string;
  /** What each operation asks for, apart from its scope and its repairs. */
  request: Omit<OperationInput['request'], 'scope'>;
  work: Work;
  units: Unit[];
  pace: Pace;
  timings: Timings;
  /** Absent if it drains now. */
  patience?: Patience;
  promised?: OperationInput['promised'];
  /** For each unit, the machines for which it was accepted. */
  machines?: PackedMachines[];
  accepted: AuditEntry;
}

/** It is stored, so it can never change. */
export function rolloutWorkflowId(id: string): string {
  return `rollout-${id}`;
}

export function rolloutSummary({ work, units }: Pick<RolloutInput, 'work' | 'units'>): string {
  return `rollout of ${describeWork(work)} in ${count(units.length, 'unit')}`;
}
