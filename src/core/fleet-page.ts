// What the fleet page is sent. Times are in milliseconds since the epoch, by the server's clock.
import type { DriftState } from './drift/compare.js';
import type { FleetVersions } from './drift/tally.js';
import type { NextCommand } from './operation/next-commands.js';
import type { Span, Period } from './operation/spans.js';
import type { Moment } from './record/node-history.js';
import type { Condition } from './site/fleet.js';

export interface Overview {
  readAt: number;
  /** A workflow's id is appended to this. Absent if the server was not told where Temporal's Web UI is. */
  workflowsUrl?: string;
  /** Absent until Temporal has answered once. */
  fleet?: Fleet;
  /** Why `fleet` is as old as `readAt`. */
  error?: string;
}

export interface Fleet {
  pause?: { by: string; reason: string; at: number };
  traysOut: number;
  traysLimit?: number;
  /** What could not be read. */
  problems: string[];
  /** What is amiss with mnme's own processes. */
  warnings: string[];
  racks: Rack[];
  unhealthy: NodeView[];
  /** What needs a person, and is no operation: a mesh, the baseline, remediation. */
  chores: Chore[];
  /** Absent until the whole site's versions have been read once. */
  drift?: { behind: number; total: number };
  /** While work waits for budget: the trays that have spent it, as host lists. */
  spentBy: string[];
  held: Shelf;
  running: Shelf;
  queued: Shelf;
  /** In the last day. */
  failed: Shelf;
  rollouts: RolloutCard[];
}

export interface Chore {
  kind: 'Mesh' | 'Drift' | 'Faults';
  title: string;
  reason: string;
  commands: NextCommand[];
}

/** Each string has a character of `CELLS` for each node. */
export interface Rack {
  id: string;
  trays: string;
  switches: string;
  powerShelves: string;
}

/** The first few of `total` operations. */
export interface Shelf {
  total: number;
  cards: OperationCard[];
}

export interface Card {
  id: string;
  workflowId: string;
  state: string;
  summary: string;
  /** What it waits for, or how it ended. */
  reason: string;
  request: { by: string; at: number; reason: string };
  commands: NextCommand[];
  gpuHours: number;
}

export interface OperationCard extends Card {
  /** How many nodes are in each phase. */
  phases: Record<string, number>;
  lane: Span[];
  /** Of one that is held or has failed. `search` finds the nodes. */
  faults: { text: string; hosts: string; search: string }[];
  waitsForBudget: boolean;
}

export interface RolloutCard extends Card {
  until: number;
  /** How many units are in each state. */
  states: Record<string, number>;
  /** The troubled and open units, and then the latest. */
  lanes: { id: string; label: string; wave: number; state: string; workflowId: string; lane: Span[] }[];
  /** Operations that `gpuHours` does not count yet, or that Temporal no longer keeps. */
  uncounted: number;
  finishBy?: number;
  outlook?: { endsAt: number; idleGpuHours: number; isGuess: boolean };
  /** The first few of the units that wait for their turn, and of those that needed nothing. */
  waiting: { total: number; labels: string[] };
  skipped: { total: number; labels: string[] };
}

export interface NodeView {
  id: string;
  name: string;
  kind: string;
  rack: string;
  domain: string;
  condition: Condition;
  notes: string[];
}

export interface NodeVisit extends OperationCard {
  phase: string;
  note: string;
  moments: Moment[];
}

export interface UnitView {
  label: string;
  state: string;
  reason: string;
  operation?: string;
}

export interface VersionsView {
  read?: Pick<FleetVersions, 'at' | 'manifests' | 'parts'>;
  racks: { id: string; counts: Partial<Record<DriftState, number>> }[];
}

export interface CalendarView {
  from: number;
  to: number;
  rows: { kind: 'window' | 'freeze' | 'work'; title: string; id?: string; spans: Period[] }[];
}

/** One node with its history, an operation with its nodes, a rollout with its units, or the nodes of a rack or a search. */
export type Lookup =
  | { node: NodeView; visits: NodeVisit[]; hasMore: boolean }
  | { rollout: RolloutCard; units: UnitView[] }
  | { nodes: NodeView[]; total: number; operation?: OperationCard };
