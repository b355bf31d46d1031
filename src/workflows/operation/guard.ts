import { annotate, describeNotes, inPhase, refsOf, takenOut } from '../../core/operation/record.js';
import { count } from '../../core/text.js';
import type { Operation } from './operation.js';
import { observe, request } from './steps.js';

/** Step 1: marks every impacted node, which asks its users to leave. */
export async function guard(op: Operation): Promise<void> {
  if (op.stop) return;
  const { nodes } = op.record;
  // Before the call, so that a mark whose reply is lost is removed all the same.
  op.move('draining', nodes);
  op.say(`guarding ${count(nodes.length, 'node')}`);
  const error = await request('guardNodes', `Guard ${count(nodes.length, 'node')}`, op.ticket, refsOf(nodes));
  if (!op.request.dangerSkipSafeguarding) return;
  if (error) op.halt('failed', `its nodes could not be marked: ${error}`);
  op.move('guarded', nodes);
}

/** Step 2: waits until all are guarded at the same moment. When the grace ends, it gives up or forces users off. */
export async function waitUntilGuarded(
  op: Operation,
  graceEnd: number = Date.now() + op.timings.graceMs,
  interrupted: () => boolean = () => op.stop !== undefined,
): Promise<boolean> {
  if (op.request.dangerSkipSafeguarding) return true;
  const { onGraceExpiry, evictionTimeoutMs, guardPollMs } = op.timings;
  const nodes = takenOut(op.record);
  let evictionEnd: number | undefined;
  let mustRepeat = false;
  let complaint: string | undefined;

  const sights = observe('lookAtGuards', {
    summary: `Wait for users to leave ${count(nodes.length, 'node')}`,
    input: () => ({ ticket: op.ticket, nodes: refsOf(nodes) }),
    pollMs: guardPollMs,
    deadline: () => evictionEnd ?? graceEnd,
    repeats: () => mustRepeat,
    interrupted,
  });
  for await (const { unguarded } of sights) {
    const late = new Set(unguarded.map(({ id }) => id));
    op.move(
      'guarded',
      inPhase(op.record, 'draining').filter(({ id }) => !late.has(id)),
    );
    op.move(
      'draining',
      inPhase(op.record, 'guarded').filter(({ id }) => late.has(id)),
    );
    const blocked = describeNotes(annotate(nodes, unguarded));
    if (unguarded.length === 0) return true;

    if (onGraceExpiry === 'evict' && Date.now() >= graceEnd) evictionEnd ??= Date.now() + evictionTimeoutMs;
    const deadline = evictionEnd ?? graceEnd;
    if (Date.now() >= deadline) {
      op.halt('failed', `${evictionEnd ? 'eviction did not free' : 'the grace ended while waiting for'} ${blocked}`);
      break;
    }
    const then = evictionEnd || onGraceExpiry === 'fail' ? 'gives up' : 'evicts';
    const trouble = complaint ? `; last error: ${complaint}` : '';
    op.say(
      `${evictionEnd ? 'evicting' : 'waiting for'} ${blocked}; it ${then} at ${new Date(deadline).toISOString()}${trouble}`,
    );

    await op.reservation.confirm();

    const those = (chosen: typeof unguarded): ReturnType<typeof refsOf> => {
      const ids = new Set(chosen.map(({ id }) => id));
      return refsOf(nodes.filter(({ id }) => ids.has(id)));
    };
    const unmarked = those(unguarded.filter((node) => node.unmarked));
    const inUse = those(evictionEnd ? unguarded.filter((node) => node.draining) : []);
    mustRepeat = unmarked.length + inUse.length > 0;
    if (unmarked.length > 0)
      complaint = await request('guardNodes', `Guard ${count(unmarked.length, 'node')} again`, op.ticket, unmarked);
    if (inUse.length > 0 && !interrupted())
      complaint = await request('evictUsers', `Evict users from ${count(inUse.length, 'node')}`, op.ticket, inUse);
  }
  return false;
}
