import type { AuditEntry } from '../audit.js';
import { keyOf, pack, TRAY, type PackedNodes } from '../ledger/claim.js';
import type { Remedy } from '../remediation/ladder.js';
import { ACTIVITIES, TRAITS, type Activity } from '../request/activities.js';
import type { ImpactedNode } from '../request/scope.js';
import { appliesTo, describeWork, drainToAdopt, type Work } from '../request/work.js';
import type { Note } from '../site/guarding.js';
import type { NodeRef } from '../site/node.js';
import { count, someOf } from '../text.js';
import type { OperationInput } from './input.js';

export const OPEN_STATES = ['Scheduled', 'In Progress', 'Held'] as const;
const FINAL_STATES = ['Completed', 'Failed', 'Cancelled'] as const;
export const STATES = [...OPEN_STATES, ...FINAL_STATES] as const;
export type State = (typeof STATES)[number];

export function isFinal(state: string | undefined): boolean {
  return FINAL_STATES.some((final) => final === state);
}

/** `booked`: still in service, for jobs that end in time. `taken`: a person has it. `moved`: a repair has taken it over. `elsewhere`: not ours, and known only as the source of an inherited cause. */
export type Phase =
  | 'waiting'
  | 'booked'
  | 'draining'
  | 'guarded'
  | 'updating'
  | 'taken'
  | 'returning'
  | 'returned'
  | 'held'
  | 'moved'
  | 'elsewhere';

/** `skipped` had nothing to do. `not-run` had, and was kept from it. */
export type Outcome = 'pending' | 'running' | 'succeeded' | 'failed' | 'unknown' | 'skipped' | 'not-run';

export interface Result {
  activity: Activity;
  outcome: Outcome;
  jobId?: string;
  before?: string;
  after?: string;
  detail?: string;
  /** The end of what its installers printed. */
  output?: string;
}

/** Why a node, and all that depend on it, must stay out of service. */
export interface Cause {
  of: Activity | 'health' | 'check' | 'interruption';
  unknown: boolean;
  detail: string;
  /** For firmware: the components that were being flashed. None means the manifest's defaults. */
  components?: string[];
  inherited?: boolean;
}

export interface NodeRecord extends ImpactedNode {
  phase: Phase;
  /** What it waits for, or what was left on it. */
  note?: string;
  /** When it entered each phase. */
  timeline: [Phase, number][];
  results: Result[];
  causes: Cause[];
  /** What had gone wrong before its last retries, which a success would otherwise erase. */
  earlierFaults?: string[];
  /** Its alerts at the grant. */
  knownAlerts?: string;
  /** The boots that the guards knew of while it was off. It is back when they have seen another. */
  oldBoots?: string;
  /** It is safe, and a guard will not release it. */
  stuck?: boolean;
  /** Its mark has been seen in place since it was last taken out. */
  wasClosed?: boolean;
  /** The last time that someone else opened it while it was out. */
  opened?: { at: number; guard: string; user?: string };
  /** An admin has ordered it released as it is. */
  wasForced?: true;
  /** It is another operation's, which has since returned it, so its causes hold nothing here any more. */
  isSettled?: true;
  /** The repair that took it over. */
  movedTo?: string;
}

/** What an operation waits for, for programs. The kinds are part of the API. */
export interface Wait {
  kind:
    | 'ledger'
    | 'start-time'
    | 'resume'
    | 'operation'
    | 'held-node'
    | 'budget'
    | 'window'
    | 'freeze'
    | 'riders'
    | 'tray-count'
    | 'site'
    | 'health'
    | 'price'
    | 'booking'
    | 'users'
    | 'updater'
    | 'hardware'
    | 'give-back'
    | 'check'
    | 'remedy'
    | 'reinstatement'
    | 'release'
    | 'person';
  /** The id of the first node that it waits for. */
  node?: string;
  operation?: string;
  until?: number;
}

/** All that is known of an operation, apart from its nodes. */
export interface OperationHeader {
  id: string;
  state: State;
  reason: string;
  wait?: Wait;
  changedAt: number;
  summary: string;
  skipped: Work['skipped'];
  audit: AuditEntry[];
  /** Some change to hardware may have started. */
  touched: boolean;
  /** Operations whose marks may be on nodes that this repair took over. */
  predecessors: string[];
  /** Until then, a job that nobody follows any more may still be running. */
  unsettledUntil?: number;
  wasReset?: boolean;
  /** Its run could not say how far it had come, so its recovery began from the request. */
  wasLost?: true;
  /** Its own work is done and checked, and it keeps its nodes empty for others. */
  isLending?: boolean;
  /** It has left a rollout's unit for later, because these nodes are sick. */
  sickNodes?: string[];
  /** The guards that may have its marks, so that one that leaves the site file is missed. */
  guards?: string[];
  /** The users that have left since the guards were asked to force them off. */
  evicted?: string[];
  /** It ended untouched, for its rollout to try again at a cheaper moment. */
  gaveWay?: true;
  /** The names of the site's checks that it has run. */
  checks?: string[];
  remedy?: Remedy;
  /** The reason of someone else's drain on its tray, which it may lift. */
  adoptedDrain?: string;
  /** It is a remedy, and was not wanted any more when its turn came. */
  isCalledOff?: true;
  /** It has begun to hold its tray as retired. */
  isRetirement?: true;
  /** Of a take, from the moment at which its nodes are safe to touch. */
  take?: { readyAt: number; until: number; endedAt?: number };
}

export interface OperationRecord extends OperationHeader {
  nodes: NodeRecord[];
}

export function newRecord({ id, work, impact, accepted }: OperationInput): OperationRecord {
  return {
    id,
    state: 'Scheduled',
    reason: 'waiting for admission',
    changedAt: accepted.at,
    summary: summaryOf({ work, impact }),
    skipped: work.skipped,
    ...(work.remedy && { remedy: work.remedy }),
    ...(drainToAdopt(work) !== undefined && { adoptedDrain: drainToAdopt(work) }),
    audit: [accepted],
    touched: false,
    predecessors: [],
    nodes: impact.map((node) => newNodeRecord(node, work, accepted.at)),
  };
}

export function summaryOf({ work, impact }: Pick<OperationInput, 'work' | 'impact'>): string {
  const targets = impact.filter(({ target }) => target);
  const names = someOf(
    targets.map(({ id, hostname }) => hostname ?? id),
    2,
  );
  const racks = [...new Set(targets.flatMap(({ rack }) => rack ?? []))];
  // Two of NICo's ids fill a line, and tell a reader less than the rack does.
  const isTooLong = targets.length > 1 && names.length > 80 && racks.length > 0;
  return `${describeWork(work)} on ${isTooLong ? `${count(targets.length, 'node')} in ${someOf(racks, 2)}` : names}`;
}

export function newNodeRecord(node: ImpactedNode, work: Work, at: number): NodeRecord {
  const results = ACTIVITIES.flatMap((activity): Result[] => {
    if (!node.target) return [];
    if (appliesTo(work, activity, node.kind)) return [{ activity, outcome: 'pending' }];
    const reason =
      activity === 'firmware' && work.firmware ? 'the manifest has nothing for this kind of node' : undefined;
    const fits = TRAITS[activity].kinds.includes(node.kind);
    const detail = reason ?? work.skipped.find((skipped) => skipped.activity === activity)?.reason;
    return fits && detail ? [{ activity, outcome: 'skipped', detail }] : [];
  });
  return { ...node, phase: 'waiting', timeline: [['waiting', at]], results, causes: [] };
}

/** Hands may be inside its nodes. */
export function isTaken({ take }: Pick<OperationHeader, 'take'>): boolean {
  return take !== undefined && take.endedAt === undefined;
}

export function inPhase({ nodes }: OperationRecord, ...phases: Phase[]): NodeRecord[] {
  return nodes.filter(({ phase }) => phases.includes(phase));
}

/** The nodes that are booked or out of service for this operation, and not yet on their way back. */
export function nodesOut(record: OperationRecord): NodeRecord[] {
  return inPhase(record, 'booked', 'draining', 'guarded', 'updating', 'taken', 'held');
}

/** Held for a fault, and not because a guard will not release them. */
export function heldForCause(record: OperationRecord): NodeRecord[] {
  return inPhase(record, 'held').filter(({ stuck }) => !stuck);
}

/** Gives each node its note, or none, and returns those that got one. */
export function setNotes(nodes: readonly NodeRecord[], notes: readonly Note[]): NodeRecord[] {
  const byId = new Map(notes.map(({ id, note }) => [id, note]));
  for (const node of nodes) node.note = byId.get(node.id);
  return nodes.filter(({ id }) => byId.has(id));
}

export function nameOf({ id, hostname }: NodeRef): string {
  return hostname && hostname !== id ? `${id} [${hostname}]` : id;
}

export function resultOf(node: NodeRecord, activity: Activity): Result | undefined {
  return node.results.find((result) => result.activity === activity);
}

export function refsOf(nodes: readonly NodeRef[]): NodeRef[] {
  return nodes.map(({ id, kind, hostname, gpus }) => ({ id, kind, hostname, gpus }));
}

/** Each node under its id and its aliases, so that one machine is never held twice, whatever it is called. */
export function packNodes<Node extends NodeRef & { aliases?: string[] }>(
  nodes: readonly Node[],
  flagsOf: (node: Node) => number = () => 0,
): PackedNodes {
  return pack(
    nodes.flatMap((node): [string, number][] => [
      [keyOf(node.id), (node.kind === 'compute' ? TRAY : 0) | flagsOf(node)],
      ...(node.aliases ?? []).map((alias): [string, number] => [alias, flagsOf(node)]),
    ]),
  );
}

/** It may know less than has happened. */
export function isRewound({ wasReset, wasLost }: OperationRecord): boolean {
  return Boolean(wasReset ?? wasLost);
}
