import type { Caller } from '../audit.js';
import { expandHostList, foldHostList } from '../site/hostlist.js';
import { count, someOf } from '../text.js';
import { hasUnknownJob } from './causes.js';
import { addToAudit, requestStop, isForced, setStatus, type Operation, type RetryOrder } from './operation.js';
import { inPhase, isFinal, isTaken, nodesOut, type OperationRecord } from './record.js';
import { describeHandsInside, endTake, extendTake, objectionToTakeOrder } from './take.js';

/** What an admin may tell an operation. `cancel` stops only one that has not started; `abort` stops any. */
export type Order =
  | { action: 'cancel' | 'abort' | 'retry' | 'give-back'; reason: string }
  | { action: 'extend'; reason: string; seconds: number }
  | { action: 'force-release'; reason: string; nodes: string[]; evenIfRunning: boolean };

export const FROM_BEFORE_RESET = 'it was sent before the run was reset, or knew of it; send it again if it still holds';

/** Why the order does not apply now, or nothing if it does. */
export function objectionTo(order: Order, record: OperationRecord, now: number): string | undefined {
  const { state } = record;
  const stops = order.action === 'cancel' || order.action === 'abort';
  if (isFinal(state)) return stops && state === 'Cancelled' ? undefined : `it has ended as ${state}`;
  if (isTaken(record) && (stops || order.action === 'retry')) return describeHandsInside(record);

  if (record.isRetirement && order.action !== 'force-release')
    return 'its tray is retired; "mnme reinstate" brings it back';

  switch (order.action) {
    case 'give-back':
    case 'extend':
      return objectionToTakeOrder(order.action, record);
    case 'cancel':
      return state === 'Scheduled'
        ? undefined
        : `it is ${state}, and only a Scheduled operation can be cancelled; use abort`;
    case 'abort':
      return state === 'Held' && record.touched
        ? 'it is Held, and an abort frees no failed node; use retry or force-release'
        : undefined;
    case 'retry':
      if (state !== 'Held') return `it is ${state}, and only a Held operation can be retried`;
      return record.wasReset ? 'its run was reset, so it changes no hardware; schedule a repair' : undefined;
    case 'force-release':
      return objectionToForce(order, record, now);
  }
}

export function objectionToRepairing(id: string, record: OperationRecord | undefined): string | undefined {
  if (record && isTaken(record)) return describeHandsInside(record);
  return record?.state === 'Held' ? undefined : `operation ${id} is not Held`;
}

function objectionToForce(
  order: Order & { action: 'force-release' },
  record: OperationRecord,
  now: number,
): string | undefined {
  if (record.state === 'Scheduled') return 'it is Scheduled, and holds no node; use cancel';
  if (isTaken(record) && order.nodes.length > 0) return 'the nodes of a take go back together, so name none';
  const held = new Set(record.state === 'Held' ? inPhase(record, 'held').map(({ id }) => id) : []);
  const strangers = order.nodes.filter((id) => !held.has(id));
  if (strangers.length > 0) return `it does not hold ${someOf(strangers)}`;
  if (order.evenIfRunning) return undefined;

  const flag = 'set even_if_running (--even-if-running) to release regardless';
  if (isTaken(record)) return `${describeHandsInside(record)}, or ${flag}`;
  const running = record.nodes.filter(({ results }) => results.some(({ outcome }) => outcome === 'running'));
  if (running.length > 0) return `RMS may be at work on ${count(running.length, 'node')}; ${flag}`;
  if (now >= (record.unsettledUntil ?? 0) || !record.nodes.some(hasUnknownJob)) return undefined;
  return `a job that nobody follows may be running until ${new Date(record.unsettledUntil ?? 0).toISOString()}; ${flag}`;
}

function passingObjectionTo(order: Order, { retry, isBehind }: Operation): string | undefined {
  if (isBehind && !(order.action === 'force-release' && order.evenIfRunning))
    return 'its run was reset, and it is still finding out what is running; send the order again in a moment';
  return order.action === 'retry' && retry?.answered === false ? 'a retry is already starting' : undefined;
}

/** Records an order and, unless there is an objection, which it returns, carries it out. */
export function takeOrder(op: Operation, given: Order, caller: Caller): string | undefined {
  const order = op.input.version === 1 ? given : withIds(given, op.record);
  const { state } = op.record;
  const objection = objectionTo(order, op.record, op.now) ?? passingObjectionTo(order, op);
  recordOrder(op, order, caller, objection);
  if (objection || isFinal(state)) return objection;

  const by = `by ${caller.name}${order.reason ? `: ${order.reason}` : ''}`;
  if (order.action === 'retry') op.retry = { answered: false };
  else if (order.action === 'give-back') endTake(op);
  else if (order.action === 'extend') extendTake(op, order.seconds * 1000);
  else if (order.action === 'force-release') force(op, order.nodes, by);
  else if (state === 'Scheduled') {
    // At once, so that the answer and the start cannot both be yes.
    op.stop = { kind: 'cancelled', reason: `cancelled ${by}` };
    setStatus(op, { kind: 'ended', why: op.stop.reason }, 'Cancelled');
  } else if (!isForced(op)) op.stop = { kind: 'cancelled', reason: `aborted ${by}` };
  return undefined;
}

/** A host name stands for its node, unless two share it. Format 1 refused one, and its histories must replay. */
export function withIds(order: Order, record: OperationRecord): Order {
  if (order.action !== 'force-release') return order;
  const ids = new Map<string, string | undefined>();
  for (const { id, hostname = '' } of record.nodes)
    ids.set(hostname.toLowerCase(), ids.has(hostname.toLowerCase()) ? undefined : id);
  const known = new Set(record.nodes.map(({ id }) => id));
  return {
    ...order,
    nodes: order.nodes.map((name) => (known.has(name) || !name ? name : (ids.get(name.toLowerCase()) ?? name))),
  };
}

/** The order with its host lists written out, or nothing if it has none. One that is malformed stays, and names no node. */
export function withoutHostLists(order: Order, { nodes }: OperationRecord): Order | undefined {
  if (order.action !== 'force-release') return undefined;
  const ids = new Set(nodes.map(({ id }) => id));
  const lists = order.nodes.filter((name) => /[[,]/.test(name) && !ids.has(name));
  try {
    const names = [...order.nodes.filter((name) => !lists.includes(name)), ...expandHostList(lists.join())];
    // No name at all would mean every node.
    return lists.length > 0 && names.length > 0 ? { ...order, nodes: names } : undefined;
  } catch {
    return undefined;
  }
}

function force(op: Operation, ids: readonly string[], by: string): void {
  const { record } = op;
  const chosen = new Set(ids);
  for (const node of inPhase(record, 'held')) if (chosen.size === 0 || chosen.has(node.id)) op.forcedNodes.add(node);
  // A release that is under way, or a guard that cannot even be placed, is not waited for any longer.
  op.abandonMarks ||= chosen.size === 0 && (record.state !== 'Held' || inPhase(record, 'returning').length > 0);
  op.effects.push({ kind: 'forced' });
  const freed = nodesOut(record).filter(({ id }) => chosen.size === 0 || chosen.has(id));
  for (const node of freed) node.wasForced = true;
  const names = foldHostList(
    record.nodes.flatMap(({ id, hostname, wasForced }) => (wasForced ? (hostname ?? id) : [])),
  );
  // What an earlier format ended must read as it did.
  requestStop(op, 'forced', `${op.input.version > 2 ? someOf(names, 10) : ''} released by force ${by}`.trim());
  if (isTaken(record)) endTake(op);
}

/** Returns why the retry did not start, if it did not. */
export function answerRetry(op: Operation, retry: RetryOrder, order: Order, caller: Caller): string | undefined {
  const objection = retry.answered ? retry.objection : 'it is no longer held';
  retry.answered = true;
  if (objection) recordOrder(op, order, caller, objection);
  return objection;
}

export function recordOrder(
  op: Operation,
  order: Order | { action: string; reason: string },
  caller: Caller,
  dropped?: string,
): void {
  const { nodes = [], evenIfRunning = false } = 'nodes' in order ? order : {};
  const values = {
    ...(nodes.length > 0 && { nodes: someOf(nodes, 50) }),
    ...(evenIfRunning && { even_if_running: 'true' }),
    ...('seconds' in order && { seconds: String(order.seconds) }),
  };
  addToAudit(op, { caller, action: order.action, values, reason: order.reason, dropped });
}
