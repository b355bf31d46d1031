import { CUTTING, FLASHING, keyOf, unpack, type PackedNodes } from '../../core/ledger/claim.js';
import { conclude, dependentsOf, inherit, obstacles } from '../../core/operation/causes.js';
import { repeatAfterMs } from '../../core/operation/pacing.js';
import { hasGrown, inPhase, refsOf, resultOf, takenOut, type NodeRecord } from '../../core/operation/record.js';
import type { Activity } from '../../core/request/request.js';
import { question } from './admit.js';
import { change } from './change.js';
import type { Operation } from './operation.js';
import { insist, read, request, rest } from './steps.js';

/** Step 3: has RMS do the work, once the impact has been checked again. */
export async function apply(op: Operation): Promise<void> {
  if (op.stop) return;
  const found = await read('assess', 'Check the impact again', question(op, 'mutation'));
  if (found.kind === 'refused') return op.halt('failed', found.reason);
  if (found.kind === 'unready') return op.halt('requeue', found.problem ?? 'the site could not be read');
  if (found.kind === 'changed') {
    if (hasGrown(op.record.nodes, found.impact)) return op.halt('requeue', 'its impact has grown');
    relink(op, found.impact);
  }
  op.fabrics = found.fabrics;
  await runActivities(op, op.record.nodes, 'first');
}

/** The impact is no larger, so the nodes stay as they are. One that has left it is only guarded from now on. */
function relink(
  op: Operation,
  impact: readonly Pick<NodeRecord, 'id' | 'target' | 'rack' | 'domain' | 'groups' | 'feeds'>[],
): void {
  const fresh = new Map(impact.map((node) => [node.id, node]));
  for (const node of op.record.nodes) {
    const { target, rack, domain, groups, feeds } = fresh.get(node.id) ?? { ...node, target: false };
    Object.assign(node, { target, rack, domain, groups, feeds, results: target ? node.results : [] });
  }
}

/** Runs what is pending on these nodes, always in the order firmware, NVOS, power, NMX. */
export async function runActivities(
  op: Operation,
  nodes: readonly NodeRecord[],
  leave: 'first' | 'next',
): Promise<void> {
  const shelves = nodes.filter(({ kind }) => kind === 'power_shelf');
  const stages: [Activity, readonly NodeRecord[]][] = [
    ['firmware', nodes.filter(({ kind }) => kind !== 'power_shelf')],
    ['firmware', shelves],
    ['nvos', nodes],
    ['power', nodes],
    ['nmx', nodes],
  ];

  for (const [activity, candidates] of stages) {
    const due = candidates.filter((node) => resultOf(node, activity)?.outcome === 'pending');
    if (due.length === 0) continue;
    if (!(await askLedger(op, leave, activity, due))) break;
    leave = 'next';
    for (const batch of candidates === shelves ? due.map((shelf) => [shelf]) : [due]) {
      const clear = clearOfObstacles(op, activity, batch);
      if (activity === 'power') await change(op, 'power-on', await change(op, 'power-off', clear));
      else await change(op, activity, clear);
    }
  }
  op.move('guarded', inPhase(op.record, 'updating'));
  if (leave === 'next') await reportRound(op, nodes);
}

function clearOfObstacles(op: Operation, activity: Activity, nodes: readonly NodeRecord[]): NodeRecord[] {
  const found = obstacles(op.record, activity, nodes);
  for (const node of nodes) {
    const detail = found.get(node.id);
    if (detail) conclude(node, op.input.work, { activity, outcome: 'not-run', detail });
  }
  return nodes.filter(({ id }) => !found.has(id));
}

/** Tells the ledger what is about to be done to which nodes, and waits for its leave. */
async function askLedger(
  op: Operation,
  touch: 'first' | 'next',
  activity: Activity,
  nodes: NodeRecord[],
): Promise<boolean> {
  const cutsPower = activity === 'power' || nodes.some(({ kind }) => kind === 'power_shelf');
  const reached = new Set(
    activity !== 'power' && cutsPower ? dependentsOf(op.record, nodes).keys() : nodes.map(({ id }) => id),
  );
  const flagsOf = ({ id }: NodeRecord): number => (reached.has(id) ? (cutsPower ? CUTTING : FLASHING) : 0);

  for (const startedAt = Date.now(); !op.stop;) {
    const answer = await op.reservation.askToTouch(touch, flagsOf);
    if (answer.kind === 'go') {
      if (answer.inherited) await takeOverHeldNodes(op, answer.inherited);
      return true;
    }
    if (answer.kind !== 'busy') op.halt('requeue', 'the site was paused before its first change');
    else {
      const obstacle = answer.on
        ? `operation ${answer.on} to end its work on the same nodes`
        : 'the ledger to be rebuilt';
      const waitedMs = Date.now() - startedAt;
      if (waitedMs >= op.timings.jobTimeoutMs) op.halt('failed', `it gave up waiting for ${obstacle}`);
      op.say(`${activity} is waiting for ${obstacle}`);
      await rest(repeatAfterMs(op.timings.rmsPollMs, waitedMs), 'Ask the ledger again', () => op.stop !== undefined);
    }
  }
  return false;
}

/** A repair takes the causes with the nodes. Its own marks are in place, so the held operation's can go. */
export async function takeOverHeldNodes(op: Operation, keys: PackedNodes): Promise<void> {
  const { record } = op;
  const inherited = unpack(keys);
  const moved = (id: string): boolean => inherited.has(keyOf(id));
  for (const id of op.request.repairs) {
    const held = await insist('readHeldNodes', 'Read why the nodes were held', id);
    inherit(record, held.nodes, moved);
    record.unsettledUntil = Math.max(record.unsettledUntil ?? 0, held.unsettledUntil ?? 0);
    record.predecessors = [...new Set([...record.predecessors, id, ...held.predecessors])];
  }
  // Without safeguarding it has no cordons of its own, and the old ones are all that keeps users off.
  if (op.request.dangerSkipSafeguarding) return;
  const nodes = refsOf(takenOut(record).filter(({ id }) => moved(id)));
  await request('releaseNodes', "Remove the held operation's marks", op.ticket, nodes, record.predecessors);
}

/** The breaker hears of a failure at once, and of a success with the next message. */
async function reportRound(op: Operation, nodes: readonly NodeRecord[]): Promise<void> {
  if (!op.record.touched) return;
  const failed = nodes.some(({ results }) =>
    results.some(({ outcome }) => outcome === 'failed' || outcome === 'unknown'),
  );
  op.reservation.round = { number: (op.reservation.round?.number ?? 0) + 1, failed };
  if (failed) await op.reservation.keep(false);
}
