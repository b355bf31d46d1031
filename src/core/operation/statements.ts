// What an operation tells the ledger.
import { UNKNOWN } from '../ledger/claim.js';
import type { Answer, Message, Statement } from '../ledger/messages.js';
import { hasUnknownJob } from './causes.js';
import { termsOf } from './input.js';
import type { Operation } from './operation.js';
import { inPhase, nodesOut, packNodes, type NodeRecord } from './record.js';

export type Holding = Extract<Statement, { kind: 'hold' }>;

export function wanting({ input, record }: Operation): Statement {
  return { kind: 'want', terms: termsOf(input.request, input.accepted.at), nodes: packNodes(record.nodes) };
}

/** Keeps the nodes that are still out of service, and gives back the rest. */
export function holding(
  { input, record, round }: Operation,
  held: boolean,
  flagsOf: (node: NodeRecord) => number = () => 0,
): Holding {
  const kept = [...nodesOut(record), ...inPhase(record, 'returning')];
  const nodes = packNodes(kept, (node) => flagsOf(node) | (hasUnknownJob(node) ? UNKNOWN : 0));
  return {
    kind: 'hold',
    terms: termsOf(input.request, input.accepted.at),
    nodes,
    held,
    touched: record.touched,
    round,
  };
}

/** What a rebuilt ledger must know. A grant is not acknowledged, so here it is restated as a hold. */
export function restate(last: Message, answer: Answer | undefined): Message {
  // Work that has begun is a fact. Asked again, a paused ledger would refuse it, and forget that it is running.
  if (last.kind === 'hold' && answer?.kind === 'go') return { ...last, touch: undefined, touched: true };
  return last.kind === 'want' && answer?.kind === 'granted'
    ? { ...last, kind: 'hold', held: false, touched: false }
    : last;
}
