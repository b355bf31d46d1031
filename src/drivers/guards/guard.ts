import type { GuardReport } from '../../core/site/guard-report.js';
import type { Note } from '../../core/site/guarding.js';
import type { NodeRef } from '../../core/site/node.js';

export type { GuardReport };

/**
 * Throws if the caller has been given up on. A guard asks after its reads and just before each write, as the process
 * may have been frozen in between. It is asked for each node, so it must be cheap.
 */
export type CheckWanted = () => void | Promise<void>;

export interface CheckJob {
  script: string;
  cwd?: string;
  timeoutMs: number;
}

/** Something in the scheduler's set-up that an operator should know before a drain. */
export interface Concern {
  detail: string;
  fix: string;
}

/**
 * Takes nodes out of service and puts them back. Every call may be repeated, may be given nodes that this guard does
 * not know, and touches only the marks of the owner named (core/site/owners.ts). A failure throws one line that an
 * operator can act on.
 */
export interface Guard {
  readonly name: string;
  /** The mark is only an alert, so an operation that skips safeguarding places it too. */
  readonly marksWithoutDraining: boolean;
  /** Its reports always show a booking, so one that they do not show is gone. */
  readonly showsBookings?: boolean;
  /** The site lets it steer. One that may not still removes the steers that it has. */
  readonly steers?: boolean;

  /** Places the mark, or puts it back if someone has opened the node. */
  guard(owner: string, nodes: readonly NodeRef[], checkWanted?: CheckWanted): Promise<void>;
  /** One report for each node that this guard knows. It changes nothing, and also serves as the health read. */
  status(owner: string, nodes: readonly NodeRef[]): Promise<GuardReport[]>;
  /** Asks for the users to be forced off. Repeat it until `status` says that they are gone. */
  evict(owner: string, nodes: readonly NodeRef[], checkWanted?: CheckWanted): Promise<void>;
  /** Removes the mark and the booking from these nodes, and from no others. */
  release(owner: string, nodes: readonly NodeRef[], checkWanted?: CheckWanted): Promise<void>;

  /**
   * Keeps work that would run past `from` off these nodes. An operation has one booking: this adds the nodes to it and
   * moves it to `from`. A booking may lapse, so repeat this at least hourly. Resolves to the nodes that cannot be
   * booked, each with the reason.
   */
  book?(owner: string, nodes: readonly NodeRef[], from: number, checkWanted?: CheckWanted): Promise<Note[]>;

  /**
   * Has the scheduler use these trays, and no others, only as a last resort. `others` may have been steered, for a guard
   * that cannot look that up.
   */
  steer?(
    owner: string,
    trays: readonly NodeRef[],
    others: readonly NodeRef[],
    checkWanted?: CheckWanted,
  ): Promise<void>;
  /** For `mnme doctor`: what would keep steers from working. It changes nothing. */
  steeringConcerns?(trays: readonly NodeRef[]): Promise<Concern[]>;

  /**
   * Makes someone else's drain the owner's too, if it still has this reason. A release then gives it back to them,
   * unless its fault is mended.
   */
  adoptDrain?(
    owner: string,
    nodes: readonly NodeRef[],
    theirs: { reason: string; isMended: boolean },
    checkWanted?: CheckWanted,
  ): Promise<void>;

  /** Runs one job on the closed trays of each domain, and lets no other job in. Resolves to the trays that failed. */
  runJob?(
    owner: string,
    trays: readonly (NodeRef & { domain?: string; drainReason?: string })[],
    job: CheckJob,
    signal: AbortSignal,
  ): Promise<Note[]>;

  /** Names the owner on these nodes and closes nothing, so that others see work that skips safeguarding. */
  sign?(owner: string, nodes: readonly NodeRef[], checkWanted?: CheckWanted): Promise<void>;

  /** Why it cannot keep these trays safe, when those in `flashed` get firmware. Such work is refused. */
  objections?(trays: readonly NodeRef[], flashed: readonly NodeRef[]): Promise<Concern[]>;
  /** For `mnme doctor`. It changes nothing. */
  concerns?(trays: readonly NodeRef[]): Promise<Concern[]>;
}
