import { condition, upsertSearchAttributes } from '@temporalio/workflow';
import type { Assessment, Question } from '../../activities/assess.js';
import { RACKS_KEY, racksToIndex } from '../../app/messages.js';
import { digestOf } from '../../core/hash.js';
import { keyOf } from '../../core/ledger/claim.js';
import type { Answer } from '../../core/ledger/messages.js';
import { DENIALS, describeWait } from '../../core/ledger/views.js';
import { askAgainAfterMs } from '../../core/operation/pacing.js';
import { annotate, describeNotes, nameOf, newNodeRecord, resultOf } from '../../core/operation/record.js';
import type { ImpactedNode } from '../../core/request/scope.js';
import { activitiesOf } from '../../core/request/work.js';
import { racksOf } from '../../core/site/impact.js';
import type { Operation } from './operation.js';
import { isHistorySpent, observe, read, rest, unless } from './steps.js';

/** Waits until the ledger grants every impacted node, and they are healthy at that moment. */
export async function waitForAdmission(op: Operation): Promise<void> {
  if (op.stop?.kind === 'requeue') {
    op.say(`queueing again: ${op.stop.reason}`, 'Scheduled');
    op.move('waiting', op.record.nodes);
    op.stop = undefined;
  }

  while (await waitForGrant(op)) {
    const found = await unless(
      () => op.stop !== undefined,
      () => read('assess', 'Check impact and health', question(op, 'grant')),
    );
    if (found?.kind === 'ready') return start(op, found);
    if (found?.kind === 'unready') await waitUntilReady(op, found);
    else if (found) follow(op, found);
  }
}

async function waitForGrant(op: Operation): Promise<boolean> {
  const stopped = (): boolean => op.stop !== undefined;
  const { reservation, request } = op;
  const nameOfKey = (key: string): string =>
    nameOf(op.record.nodes.find(({ id }) => keyOf(id) === key) ?? { id: 'a node', kind: 'compute' });
  if (isHistorySpent()) op.halt('failed', 'it went back to the queue too often; send the request again');

  for (let turnedAway = 0; !stopped(); turnedAway++) {
    await reservation.want();
    for (let heard: Answer | undefined; reservation.answer?.kind !== 'full'; heard = reservation.answer) {
      await condition(() => stopped() || reservation.answer !== heard);
      const { answer } = reservation;
      if (answer?.kind === 'denied') op.halt('failed', DENIALS[answer.why]);
      if (stopped() || answer?.kind === 'granted') return !stopped();
      if (answer?.kind === 'waiting') op.say(describeWait(answer.wait, nameOfKey));
    }

    const untilStart = (request.startTime ?? 0) - Date.now();
    op.say(
      untilStart > 0
        ? describeWait({ for: 'start', at: request.startTime ?? 0 }, nameOfKey)
        : 'waiting for room in the ledger, which is full',
    );
    // Spread out, so that thousands who were turned away together do not come back together.
    const backoffMs = askAgainAfterMs(reservation.answer.claims, turnedAway) * (0.5 + Math.random() / 2);
    const untilExpiry = (request.expireTime ?? Infinity) - Date.now();
    await rest(
      Math.min(untilStart > 0 ? untilStart : backoffMs, untilExpiry, 86_400_000),
      'Ask the ledger again',
      stopped,
    );
    expireIfDue(op);
  }
  return false;
}

/** Waits outside the ledger, so that a sick node blocks nobody. The claim keeps its seniority. */
async function waitUntilReady(op: Operation, first: Assessment & { kind: 'unready' }): Promise<void> {
  explain(op, first);
  await op.reservation.giveBack();
  const stopped = (): boolean => op.stop !== undefined;
  // The grant reads more than this wait does, and may be refused again at once.
  await rest(op.timings.guardPollMs, 'Look again', stopped);
  const sights = observe('assess', {
    summary: 'Wait until the nodes are healthy',
    input: () => ({ ...question(op, 'queue'), suspects: first.unwell.map(({ id }) => id) }),
    pollMs: op.timings.guardPollMs * 3,
    deadline: () => op.request.expireTime ?? Infinity,
    interrupted: stopped,
  });
  for await (const found of sights) {
    if (found.kind === 'ready') break;
    if (found.kind !== 'unready') return follow(op, found);
    explain(op, found);
    expireIfDue(op);
  }
  annotate(op.record.nodes, []);
}

function explain(op: Operation, { problem, unwell }: Assessment & { kind: 'unready' }): void {
  const nodes = annotate(op.record.nodes, unwell);
  const wayPast = 'mend them, or cancel and send the request again with --ignore-alert for each classification';
  op.say(problem ? `waiting to start: ${problem}` : `waiting for the health of ${describeNotes(nodes)}; ${wayPast}`);
}

function follow(op: Operation, found: Assessment & { kind: 'changed' | 'refused' }): void {
  if (found.kind === 'refused') op.halt('failed', found.reason);
  else replaceImpact(op, found.impact);
}

function replaceImpact(op: Operation, impact: ImpactedNode[]): void {
  const timelines = new Map(op.record.nodes.map(({ id, timeline }) => [id, timeline]));
  op.record.nodes = impact.map((node) => {
    const fresh = newNodeRecord(node, op.input.work, Date.now());
    return { ...fresh, timeline: timelines.get(node.id) ?? fresh.timeline };
  });
  op.impactDigest = digestOf(impact);
  upsertSearchAttributes([{ key: RACKS_KEY, value: racksToIndex(impact) }]);
}

function start(op: Operation, { baselines, fabrics }: Assessment & { kind: 'ready' }): void {
  const baselineOf = new Map(baselines.map(({ id, note }) => [id, note]));
  for (const node of op.record.nodes) node.baseline = baselineOf.get(node.id);
  op.fabrics = fabrics;
  op.say('starting', 'In Progress');
}

function expireIfDue(op: Operation): void {
  if (Date.now() >= (op.request.expireTime ?? Infinity)) op.halt('failed', DENIALS.expired);
}

/** RMS would take a flash that it cannot carry out, and fail it with the nodes drained. Only its comparison says so. */
export async function checkManifest(op: Operation): Promise<void> {
  const nodes = op.record.nodes.filter((node) => resultOf(node, 'firmware'));
  if (nodes.length === 0) return;
  const subject = { ticket: op.ticket, fabrics: [], brief: { work: op.input.work, guarded: [] } };
  const found = await unless(
    () => op.stop !== undefined,
    () => read('readNodes', 'Check the manifest', { ...subject, change: 'firmware', ids: nodes.map(({ id }) => id) }),
  );
  const rejected = found && 'nodes' in found ? found.nodes.find(({ rejection }) => rejection) : undefined;
  if (rejected) op.halt('failed', `RMS rejects the manifest for ${rejected.id}: ${rejected.rejection}`);
}

export function question(op: Operation, at: Question['at']): Question {
  const { scope, extraSafeguardNodes, ignoredHealthAlertClassifications, repairs } = op.request;
  const { answer } = op.reservation;
  return {
    ticket: op.ticket,
    at,
    selection: { scope, extraSafeguardNodes },
    racks: racksOf(op.record.nodes),
    known: op.impactDigest,
    activities: activitiesOf(op.input.work),
    ignored: repairs.length > 0 ? 'all' : ignoredHealthAlertClassifications,
    ifDown: answer?.kind === 'granted' && answer.ifDown,
  };
}
