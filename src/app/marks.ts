// Keeping an operation's marks on exactly the nodes that it has out, whatever else happens to them.
import type { Client } from '@temporalio/client';
import { stillAtWork, withoutRepaired } from '../core/ledger/views.js';
import { LIMITS } from '../core/limits.js';
import { LEDGER_ID } from '../core/names.js';
import type { OperationRef } from '../core/operation/input.js';
import { openingsIn, toGuardAgain, unguarded, userOn } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';
import { clip, messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import type { Guard } from '../drivers/guards/guard.js';
import { log } from '../drivers/log.js';
import type { Drivers } from './drivers.js';
import { readMarksInHistory } from './marks-in-history.js';
import { claimsQuery } from './messages/ledger.js';
import { nodesOutQuery, openedSignal, type NodesOut } from './messages/operation.js';
import { findRun } from './runs.js';
import { askGuards } from './site-reads.js';

const OPERATION_MS = 5000;
const LEDGER_MS = 3000;
const STALE_MS = 250;

/** An operation that skips safeguarding places only the marks that drain nothing. */
export function guardsFor({ guards }: Pick<Drivers, 'guards'>, { skipSafeguarding }: OperationRef): Guard[] {
  return guards.filter((guard) => guard.marksWithoutDraining || !skipSafeguarding);
}

/** The guards in which such an operation leaves only its name. */
export function signersFor({ guards }: Pick<Drivers, 'guards'>, { skipSafeguarding }: OperationRef): Guard[] {
  return skipSafeguarding ? guards.filter(({ sign }) => sign) : [];
}

/** Why the guards cannot keep these nodes safe, when those in `flashed` get firmware. */
export async function findObjections(
  guards: readonly Guard[],
  nodes: readonly NodeRef[],
  flashed: readonly NodeRef[],
): Promise<string[]> {
  const ask = async (guard: Guard): Promise<string[]> =>
    ((await guard.objections?.(nodes, flashed)) ?? []).map(({ detail, fix }) => `${guard.name}: ${detail}; ${fix}`);
  return (await Promise.all(guards.map(ask))).flat();
}

/** A guard that may have the operation's marks, and that the site file no longer lists. */
export function findMissingGuard({ guards }: Pick<Drivers, 'guards'>, ref: OperationRef): string | undefined {
  return ref.guards?.find((name) => !guards.some((guard) => guard.name === name));
}

/** The last look before a change. A guard that cannot say, or that has left the site file, counts as a user. */
export async function mayBeInUse(drivers: Drivers, ref: OperationRef, nodes: readonly NodeRef[]): Promise<boolean> {
  if (nodes.length === 0) return false;
  if (findMissingGuard(drivers, ref)) return true;
  return unguarded(nodes, await askGuards(drivers.guards, ref.id, nodes)).length > 0;
}

/** Nothing if the operation is gone, or is a recovery that is still loading. */
export async function readNodesOut(temporal: Client, id: string): Promise<NodesOut | undefined> {
  const run = await findRun(temporal, id);
  return (run && (await temporal.workflow.getHandle(run.workflowId, run.runId).query(nodesOutQuery))) ?? undefined;
}

/** The same, or what its history says if it gives no answer in time, as when its tasks keep failing. */
export function findNodesOut(temporal: Client, id: string): Promise<NodesOut | undefined> {
  return inTime(temporal, () => readNodesOut(temporal, id)).catch(() => readMarksInHistory(temporal, id));
}

function inTime<T>(temporal: Client, ask: () => Promise<T>): Promise<T> {
  return temporal.withDeadline(Date.now() + OPERATION_MS, ask);
}

/** For an operation that gives no answer. The ledger is asked last, so that it has the last word. */
async function confirmInHistory(temporal: Client, id: string): Promise<NodesOut | undefined> {
  const out = await readMarksInHistory(temporal, id);
  if (!out) return undefined;
  const claims = await temporal.workflow.getHandle(LEDGER_ID).query(claimsQuery, { withNodes: true });
  const claim = claims.find((one) => one.id === id);
  return { ...out, keptClosed: stillAtWork(out.keptClosed, claim) };
}

/** What it has out, less what a repair has just taken. A silent ledger must not keep a node open, so it gets little time. */
async function confirmNodesOut(temporal: Client, id: string): Promise<NodesOut | undefined> {
  const first = await readNodesOut(temporal, id);
  const askedAt = performance.now();
  const claims = await temporal
    .withDeadline(Date.now() + LEDGER_MS, () =>
      temporal.workflow.getHandle(LEDGER_ID).query(claimsQuery, { withNodes: false }),
    )
    .catch(() => []);
  // While the ledger kept it waiting, the operation may have given the nodes back and ended.
  const out = performance.now() - askedAt > STALE_MS ? await readNodesOut(temporal, id) : first;
  const claim = claims.find((one) => one.id === id);
  return out && { ...out, keptClosed: withoutRepaired(out.keptClosed, claim) };
}

/** For marks that were placed while the operation may have been giving the nodes back. Returns the nodes that stay out. */
export async function removeLateMarks(
  drivers: Drivers,
  ref: OperationRef,
  nodes: readonly NodeRef[],
  read: typeof readNodesOut = confirmNodesOut,
): Promise<NodeRef[]> {
  const now = await read(drivers.temporal, ref.id);
  const out = new Set(now ? [...now.keptClosed.map(({ id }) => id), ...now.beingMarked] : nodes.map(({ id }) => id));
  const late = nodes.filter(({ id }) => !out.has(id));
  if (late.length > 0) await withEachGuard(guardsFor(drivers, ref), (guard) => guard.release(ref.id, late));
  return nodes.filter(({ id }) => out.has(id));
}

/** Closes the operation's nodes that someone has opened, and tells it who got in. A guard may ask to be called too. */
export async function restoreMarks(drivers: Drivers, id: string): Promise<void> {
  const { temporal } = drivers;
  const before = await findNodesOut(temporal, id);
  if (!before) return;
  const { ref, keptClosed } = before;
  const guards = guardsFor(drivers, ref);
  const found = await askGuards(guards, id, keptClosed);
  const seen = openingsIn(keptClosed, found);
  const suspects = new Set([...seen, ...toGuardAgain(keptClosed, found)].map((node) => node.id));
  if (suspects.size === 0) return;
  // Asked again after the look, since a node that it has just released is open too.
  const answer = await inTime(temporal, () => confirmNodesOut(temporal, id)).catch(() => 'silent' as const);
  const after = answer === 'silent' ? await confirmInHistory(temporal, id) : answer;
  const open = after?.keptClosed.filter((node) => suspects.has(node.id)) ?? [];
  if (!after || open.length === 0) return;

  await withEachGuard(guards, (guard) => guard.guard(id, open)).catch((error: unknown) =>
    log.error({ operationId: id }, `cannot close an opened node again: ${messageOf(error)}`),
  );
  // Not by the ledger's word, as one that is being rebuilt would not know of an operation that is silent.
  const stillOut = await removeLateMarks(
    drivers,
    ref,
    open,
    answer === 'silent' ? readMarksInHistory : confirmNodesOut,
  );
  const closed = new Set(stillOut.map((node) => node.id));
  const answers = await askGuards(guards, id, open);
  const openings = seen
    .filter((opening) => closed.has(opening.id))
    .map((opening) => ({ ...opening, user: userOn(opening.id, opening.guard, answers) ?? opening.user }));
  if (openings.length === 0) return;
  log.warn({ operationId: id, openings: openings.slice(0, 10) }, 'someone else opened nodes that are out of service');
  if (siteTime() >= after.nextReportAt)
    await temporal.workflow.getHandle(after.workflowId).signal(openedSignal, openings.slice(0, LIMITS.nodes));
}

/** One guard's failure must not keep the others from their work, nor end the activity while they are at it. */
export async function withEachGuard(guards: readonly Guard[], act: (guard: Guard) => Promise<void>): Promise<void> {
  const outcomes = await Promise.all(
    guards.map((guard) =>
      act(guard).then(
        () => [],
        (error: unknown) => [`${guard.name}: ${messageOf(error)}`],
      ),
    ),
  );
  const errors = outcomes.flat();
  if (errors.length > 0) throw new Error(clip(errors.join('; '), 200));
}
