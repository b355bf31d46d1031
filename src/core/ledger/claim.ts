import { HASH_LENGTH, shortHash } from '../hash.js';

/** What the ledger knows of a node in a claim, as bits. */
export const TRAY = 1;
/** A flash or a fabric job is running on it. */
export const FLASHING = 2;
/** Its power may be cut. */
export const CUTTING = 4;
/** A person has it, which counts as cutting its power. No stage of an update sets both bits. */
export const TAKEN = FLASHING | CUTTING;
/** A job on it may still be running: nobody knows. */
export const UNKNOWN = 8;
/** The claim will update it, and does not merely disturb it. */
export const TARGET = 16;
/** It is away for repair. Without `TRAY`, no budget counts it. */
export const RETIRED = TAKEN | TARGET;

/** Flags by node key. */
export type NodeSet = Map<string, number>;

/** Nine characters a node: its key, then its flags. Real ids are 59, and would fill the ledger six times as fast. */
export type PackedNodes = string;

export const keyOf: (nodeId: string) => string = shortHash;

export function pack(nodes: Iterable<readonly [string, number]>): PackedNodes {
  return Array.from(nodes, ([key, flags]) => key + flags.toString(32)).join('');
}

export function unpack(packed: PackedNodes): NodeSet {
  const nodes: NodeSet = new Map();
  for (let at = 0; at < packed.length; at += HASH_LENGTH + 1) {
    nodes.set(packed.slice(at, at + HASH_LENGTH), parseInt(packed.charAt(at + HASH_LENGTH), 32));
  }
  return nodes;
}

/** The terms on which an operation asks for its nodes. */
export interface ClaimTerms {
  /** When the request was accepted. It is the claim's place in the queue, however often it is sent. */
  since: number;
  skipExclusion?: boolean;
  repairs?: string[];
  startAt?: number;
  expireAt?: number;
  /** It drains its nodes in the ordinary way, so it may share a drain, and can be asked to give its nodes back. */
  shares?: boolean;
  priority?: 'urgent' | 'low';
  /** When younger work first went ahead of it. */
  passedAt?: number;
  /** Its trays, by the budget groups that they are in. */
  groups?: GroupedTrays;
}

/** The keys of some groups, joined by spaces, and the trays that are in just those. */
export type GroupedTrays = Record<string, PackedNodes>;

/** Who sent a message, and which of its messages this is. */
export interface Sender {
  id: string;
  /** The end of the Temporal run's id. */
  run: string;
  seq: number;
  /** A recovery workflow speaks for the operation. */
  recovery?: boolean;
}

export interface Claim extends Sender, ClaimTerms {
  nodes: NodeSet;
  /** `held`: the operation has stopped, and keeps these nodes until someone acts. */
  standing: 'waiting' | 'running' | 'held';
  touched?: boolean;
  /** It has been granted, and has said nothing since. */
  starting?: boolean;
  /** The last round of hardware work that the breaker has counted. */
  round?: number;
  /** The repair that last took nodes from it. */
  movedTo?: string;
  /** The claim on whose drain it runs. */
  ridesOn?: string;
  /** Its own work is done, and it keeps its nodes empty for its riders. */
  isLending?: boolean;
  /** The urgent claim for which it must give its nodes back, or `pause`. */
  recalledBy?: string;
  /** It was first passed a day ago, and can be passed no more. */
  isOverdue?: boolean;
}

export const RANK = { repair: 0, overdue: 1, urgent: 2, normal: 3, low: 4 };

export function rankOf({ repairs, isOverdue, priority }: Claim): number {
  return RANK[repairs ? 'repair' : isOverdue ? 'overdue' : (priority ?? 'normal')];
}

/** The rank decides, and then age. */
export function bySeniority(a: Claim, b: Claim): number {
  return rankOf(a) - rankOf(b) || a.since - b.since || (a.id < b.id ? -1 : Number(a.id > b.id));
}

/** An upper bound on the claim's share of the stored ledger, which no later message can raise. */
export function bytesOf({ nodes, repairs, startAt, expireAt, shares, groups }: Claim): number {
  const times = [startAt, expireAt].filter((time) => time !== undefined);
  const terms = (repairs ? 15 + repairs.length * 39 : 0) + times.length * 26 + (shares ? 130 : 0);
  return 150 + nodes.size * (HASH_LENGTH + 1) + terms + (groups ? 12 + JSON.stringify(groups).length : 0);
}

/** A claim that does not say which nodes it will update may update any. */
export function updates({ shares, nodes }: Claim, key: string): boolean {
  return !shares || ((nodes.get(key) ?? 0) & TARGET) !== 0;
}

export function isTakenNode(flags: number): boolean {
  return (flags & TAKEN) === TAKEN && !isRetiredNode(flags);
}

export function isRetiredNode(flags: number): boolean {
  return flags === RETIRED;
}

export function hasTaken(nodes: NodeSet): boolean {
  return [...nodes.values()].some(isTakenNode);
}

export function traysOf({ nodes }: Claim): string[] {
  return [...nodes].filter(([, flags]) => flags & TRAY).map(([key]) => key);
}
