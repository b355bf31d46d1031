// What the fleet page is sent. Times are in milliseconds since the epoch, by the server's clock.
import type { NextCommand } from './operation/next-commands.js';
import type { Span } from './operation/spans.js';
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
  meshes: { id: string; problem: string }[];
  held: Shelf;
  running: Shelf;
  queued: Shelf;
  /** In the last day. */
  failed: Shelf;
  rollouts: RolloutCard[];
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
}

export interface RolloutCard extends Card {
  until: number;
  /** How many units are in each state. */
  states: Record<string, number>;
  /** The troubled and open units, and then the latest. */
  lanes: { label: string; wave: number; state: string; workflowId: string; lane: Span[] }[];
  /** Operations that `gpuHours` does not count yet, or that Temporal no longer keeps. */
  uncounted: number;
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
  results: { text: string; isBad: boolean }[];
}

/** One node with its history, newest first, or the nodes of a rack or of a search. */
export type Lookup = { node: NodeView; visits: NodeVisit[]; hasMore: boolean } | { nodes: NodeView[]; total: number };
