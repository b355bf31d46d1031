import type { AuditEntry } from '../audit.js';
import type { Patience } from '../drain/patience.js';
import type { Request } from '../request/request.js';
import type { ImpactedNode } from '../request/scope.js';
import type { Work } from '../request/work.js';
import type { PromisedChecks } from './promised-checks.js';

/** The `version` of new operations and rollouts. */
export const FORMAT = 3;

/** The site's timings when the request was accepted. An operation keeps them, so that its history always replays. */
export interface Timings {
  graceMs: number;
  onGraceExpiry: 'fail' | 'evict';
  evictionTimeoutMs: number;
  returnTimeoutMs: number;
  guardPollMs: number;
  jobTimeoutMs: number;
  unknownTimeoutMs: number;
  verifyTimeoutMs: number;
  rmsPollMs: number;
}

export interface OperationInput {
  /** The stored format in which it was accepted. */
  version: 1 | 2 | typeof FORMAT;
  id: string;
  request: Omit<Request, 'activities'>;
  work: Work;
  impact: ImpactedNode[];
  timings: Timings;
  /** Absent if it drains now. */
  patience?: Patience;
  /** It is a rollout's, and ends in place of waiting for a sick node. */
  stepsAside?: boolean;
  /** Absent if the site had no checks. */
  promised?: PromisedChecks;
  /** Who asked, when, and for what. */
  accepted: AuditEntry;
}

/** The operation that an activity works for. */
export interface OperationRef {
  id: string;
  run: string;
  /** Held operations that it has taken nodes from. Their marks count as its own. */
  predecessors: string[];
  skipSafeguarding: boolean;
  /** The guards that may have its marks. */
  guards?: string[];
}
