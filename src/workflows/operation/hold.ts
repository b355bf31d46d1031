import { condition } from '@temporalio/workflow';
import { describeHold, forgetDoubts, isOwed, nodesToRetry } from '../../core/operation/causes.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import { inPhase, type NodeRecord } from '../../core/operation/record.js';
import { scopeOf } from '../../core/request/scope.js';
import { someOf } from '../../core/text.js';
import { question } from './admit.js';
import { runActivities } from './apply.js';
import type { Operation } from './operation.js';
import { abandon, release, releaseAgain, releaseSafeNodes, waitUntilReturned } from './release.js';
import { isHistorySpent, read, rest } from './steps.js';

/** Keeps the held nodes, and only those, until a retry, a repair or a forced release has freed them all. */
export async function holdUntilFreed(op: Operation): Promise<void> {
  const { record } = op;
  const held = (): NodeRecord[] => inPhase(record, 'held');
  const heldAt = Date.now();

  for (let told = -1; held().length > 0;) {
    const before = held().length;
    op.say(describeHold(record, op.request.releaseOnFailure), 'Held');
    if (told !== before) await op.reservation.keep(true);
    told = before;

    const hasNews = (): boolean => op.forced.size > 0 || op.retry?.settled === false || held().length !== before;
    const stuck = (): NodeRecord[] => held().filter((node) => node.stuck);
    if (stuck().length === 0) await condition(hasNews);
    else await rest(repeatAfterMs(6 * op.timings.guardPollMs, Date.now() - heldAt), 'Try the release again', hasNews);

    if (op.forced.size > 0) await forceRelease(op);
    else if (op.retry?.settled === false) {
      await retry(op, op.retry);
      told = -1;
    } else if (stuck().length > 0) await releaseAgain(op, stuck());
  }
}

async function forceRelease(op: Operation): Promise<void> {
  const nodes = [...op.forced].filter(({ phase }) => phase === 'held');
  op.forced.clear();
  await abandon(
    op,
    nodes.filter(({ stuck }) => stuck),
  );
  await release(
    op,
    nodes.filter(({ phase }) => phase === 'held'),
  );
  await waitUntilReturned(op);
  op.abandonMarks = false;
}

/** Runs the failed nodes again, on the admin's word, then releases what has become safe. */
async function retry(op: Operation, order: NonNullable<Operation['retry']>): Promise<void> {
  const { record } = op;
  const nodes = nodesToRetry(record);
  order.objection = await objectionToRetry(op, nodes);
  order.settled = true;
  if (order.objection) return;

  const held = inPhase(record, 'held');
  // One that is held only by a guard has nothing to run again, and keeps its reason for stopping.
  if (record.touched) op.stop = undefined;
  op.say('trying again', 'In Progress');
  op.move(
    'returning',
    held.filter(({ stuck }) => stuck),
  );
  op.move(
    'guarded',
    held.filter(({ stuck }) => !stuck),
  );
  forgetDoubts(held);
  for (const result of nodes.flatMap(({ results }) => results.filter(isOwed))) {
    Object.assign(result, { outcome: 'pending', jobId: undefined, detail: undefined });
  }
  await runActivities(op, nodes, 'next');
  await releaseSafeNodes(op);
  await waitUntilReturned(op);
}

async function objectionToRetry(op: Operation, nodes: readonly NodeRecord[]): Promise<string | undefined> {
  if (isHistorySpent()) return 'its history is too long for another round; schedule a repair';
  if (nodes.length > 0) {
    const selection = { scope: scopeOf(nodes), extraSafeguardNodes: scopeOf([]) };
    const found = await read('assess', 'Check the impact of a retry', {
      ...question(op, 'mutation'),
      selection,
      known: '',
    });
    if (found.kind !== 'changed') return found.kind === 'refused' ? found.reason : 'the inventory cannot be read';
    const held = new Set(
      inPhase(op.record, 'held')
        .filter(({ stuck }) => !stuck)
        .map(({ id }) => id),
    );
    const beyond = found.impact.map(({ id }) => id).filter((id) => !held.has(id));
    if (beyond.length > 0) return `its impact has grown past the held nodes, to ${someOf(beyond)}; schedule a repair`;
    op.fabrics = found.fabrics;
  }

  const answer = await op.reservation.askToTouch('retry', () => 0);
  if (answer.kind === 'lent') return `repair ${answer.to} is about to take its nodes`;
  if (answer.kind !== 'go') return 'the site is paused';
  if (op.forced.size > 0) return 'a forced release came first';
  return nodes.every(({ phase }) => phase === 'held') ? undefined : 'a repair has just taken its nodes';
}
