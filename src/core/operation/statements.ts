// What an operation tells the ledger.
import {
  FLASHING,
  TAKEN,
  TARGET,
  UNKNOWN,
  pack,
  unpack,
  RETIRED,
  type ClaimTerms,
  type PackedNodes,
} from '../ledger/claim.js';
import { groupTrays } from '../ledger/groups.js';
import type { Answer, Message, Statement } from '../ledger/messages.js';
import { cannotWait } from '../request/drain-choice.js';
import type { ImpactedNode } from '../request/scope.js';
import { hasUnknownJob } from './causes.js';
import type { OperationInput } from './input.js';
import type { Operation } from './operation.js';
import { inPhase, nodesOut, packNodes, type NodeRecord } from './record.js';

export type Holding = Extract<Statement, { kind: 'hold' }>;

export function wantStatement({ input, record, passedAt }: Operation): Statement {
  return { kind: 'want', ...claimOf(input, record.nodes, passedAt) };
}

export function claimOf(
  input: OperationInput,
  nodes: readonly ImpactedNode[],
  passedAt?: number,
): { terms: ClaimTerms; nodes: PackedNodes } {
  const terms = termsOf(input, nodes, passedAt);
  return {
    terms,
    nodes:
      packNodes(nodes, ({ target }) => (target && terms.shares ? TARGET : 0)) + (input.work.reinstates?.excludes ?? ''),
  };
}

function termsOf(
  { version, request, accepted }: OperationInput,
  nodes: readonly ImpactedNode[],
  passedAt?: number,
): ClaimTerms {
  return {
    since: accepted.at,
    skipExclusion: request.dangerSkipConflictExclusion || undefined,
    repairs: request.repairs.length > 0 ? request.repairs : undefined,
    startAt: request.startTime,
    expireAt: request.expireTime,
    shares: (version > 1 && !cannotWait(request)) || undefined,
    priority: request.priority,
    passedAt,
    groups: groupTrays(nodes),
  };
}

/** Keeps the nodes that are still out of service, and gives back the rest. */
export function holdStatement(
  { input, record, round }: Operation,
  held: boolean,
  flagsOf: (node: NodeRecord) => number = () => 0,
): Holding {
  const kept = [...nodesOut(record), ...inPhase(record, 'returning')];
  const nodes = packNodes(
    kept,
    (node) => flagsOf(node) | (hasUnknownJob(node) ? UNKNOWN : 0) | (node.phase === 'taken' ? TAKEN : 0),
  );
  const isAway = record.isRetirement && held;
  const excluded = (!held && input.work.reinstates?.excludes) || '';
  return {
    kind: 'hold',
    terms: termsOf(input, isAway ? [] : kept),
    nodes: isAway ? pack([...unpack(nodes).keys()].map((key) => [key, RETIRED])) : nodes + excluded,
    held,
    touched: record.touched,
    round,
  };
}

/** For a started operation that can never answer again: it may have all its nodes, and be at work on its targets. */
export function worstCaseStatement(input: OperationInput): Holding {
  const nodes = packNodes(input.impact, ({ target }) => (target ? FLASHING : 0));
  return { kind: 'hold', terms: termsOf(input, input.impact), nodes, held: false, touched: true };
}

/** What a rebuilt ledger must know. A grant is not acknowledged, so here it is restated as a hold. */
export function restate(last: Message, answer: Answer | undefined): Message {
  // Work that has begun is a fact. Asked again, a paused ledger would refuse it, and forget that it is running.
  if (last.kind === 'hold' && answer?.kind === 'go') return { ...last, touch: undefined, touched: true };
  return last.kind === 'want' && answer?.kind === 'granted'
    ? { ...last, kind: 'hold', held: false, touched: false }
    : last;
}
