// Marks and bookings that no open operation of this namespace owns. The guards here are those of `inNamespace`.
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { keyOf, unpack } from '../core/ledger/claim.js';
import { LEDGER_ID, operationIdOf } from '../core/names.js';
import type { GuardReport } from '../core/site/guard-report.js';
import type { NodeRef } from '../core/site/node.js';
import { parseOwner } from '../core/site/owners.js';
import type { Guard } from '../drivers/guards/guard.js';
import { claimsQuery, summaryQuery } from './messages/ledger.js';
import { inTime } from './namespace-guards.js';
import { describeRun, findRun, isRunning } from './runs.js';
import { NO_OPERATION } from './site-reads.js';

/** A guard that cannot list its marks is asked about this many of the operations that ended last. */
const ENDED_OPERATIONS_ASKED = 20;
const OPERATIONS_AT_ONCE = 8;

/** What one operation has left with one guard. */
export interface Marks {
  /** Another namespace's is OPERATION@NAMESPACE. */
  operationId: string;
  /** Work on the nodes waits for it. */
  isStranger?: boolean;
  guard: Guard;
  nodes: NodeRef[];
}

/** What the ledger says is in use. */
export interface Owners {
  hasClaim(operationId: string): boolean;
  /** Every mark on such a node is left alone: a repair, for one, relies on those of the operation that it repairs. */
  isOut(node: NodeRef): boolean;
}

export async function findStrayMarks(
  temporal: Client,
  guards: readonly Guard[],
  nodes: readonly NodeRef[],
): Promise<Marks[]> {
  const seen = (await Promise.all(guards.map((guard) => listMarks(temporal, guard, nodes)))).flat();
  if (seen.length === 0) return [];
  const owners = await readOwners(temporal);
  const strayPart = async (marks: Marks): Promise<Marks[]> => {
    const { operationId, guard, nodes, isStranger } = marks;
    if (isStranger) return [marks];
    const unowned = nodes.filter((node) => !owners.isOut(node));
    if (unowned.length === 0 || (await isOpen(temporal, owners, operationId))) return [];
    // Read again, as it may have released them and ended since.
    return marksOf(operationId, guard, unowned);
  };
  return (await pMap(seen, strayPart, { concurrency: OPERATIONS_AT_ONCE })).flat();
}

async function marksOf(operationId: string, guard: Guard, nodes: readonly NodeRef[]): Promise<Marks[]> {
  const reports = await guard.status(operationId, nodes);
  const ids = new Set(
    reports.filter((report) => hasMark(report) || report.operations?.includes(operationId)).map(({ id }) => id),
  );
  return ids.size > 0 ? [{ operationId, guard, nodes: nodes.filter(({ id }) => ids.has(id)) }] : [];
}

/** The marks of an operation with this id, in this namespace and in each other. */
export async function marksWithId(operationId: string, guard: Guard, nodes: readonly NodeRef[]): Promise<Marks[]> {
  const reports = await guard.status(NO_OPERATION, nodes);
  const strangers = new Set(reports.flatMap(({ strangers = [] }) => strangers));
  const owners = [operationId, ...[...strangers].filter((owner) => owner.startsWith(`${operationId}@`))];
  const found = (await Promise.all(owners.map((owner) => marksOf(owner, guard, nodes)))).flat();
  return found.map((marks) => ({ ...marks, isStranger: strangers.has(marks.operationId) }));
}

/** A node of which the guard cannot say may still have the mark. */
export async function marksLeft({ operationId, guard, nodes }: Marks): Promise<Marks[]> {
  const reports = new Map((await guard.status(operationId, nodes)).map((report) => [report.id, report]));
  const left = nodes.filter(({ id }) => {
    const report = reports.get(id);
    return !report || report.unanswered || hasMark(report) || report.operations?.includes(operationId);
  });
  return left.length > 0 ? [{ operationId, guard, nodes: left }] : [];
}

export function isOfAnotherNamespace({ operationId }: Marks): boolean {
  return parseOwner(operationId).namespace !== undefined;
}

/** A terminated operation is open for as long as it has a claim, which its recovery will take up. */
export async function isOpen(temporal: Client, owners: Owners, operationId: string): Promise<boolean> {
  return owners.hasClaim(operationId) || isRunning(await inTime(temporal, () => findRun(temporal, operationId)));
}

/** Throws unless the ledger can vouch for its answer. In the wrong namespace, every mark would look stray. */
export function readOwners(temporal: Client): Promise<Owners> {
  return inTime(temporal, async () => {
    const ledger = temporal.workflow.getHandle(LEDGER_ID);
    if (!isRunning(await describeRun(temporal, LEDGER_ID)) || (await ledger.query(summaryQuery)).rebuilding) {
      throw new Error(`no ledger is ready in the namespace ${temporal.options.namespace}, to say whose the marks are`);
    }
    const claims = await ledger.query(claimsQuery, { withNodes: true });
    const ids = new Set(claims.map(({ id }) => id));
    const out = unpack(claims.map(({ nodes = '' }) => nodes).join(''));
    return { hasClaim: (id) => ids.has(id), isOut: ({ id }) => out.has(keyOf(id)) };
  });
}

async function listMarks(temporal: Client, guard: Guard, nodes: readonly NodeRef[]): Promise<Marks[]> {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const listed = new Map<string, Marks>();
  const unlisted: NodeRef[] = [];
  for (const report of await guard.status(NO_OPERATION, nodes)) {
    const node = byId.get(report.id);
    if (!node) continue;
    // A program that shows a mark to any operation that asks cannot say whose it is.
    if (!report.operations && !hasMark(report)) unlisted.push(node);
    for (const operationId of report.operations ?? []) {
      const marks = listed.get(operationId) ?? {
        operationId,
        guard,
        nodes: [],
        isStranger: report.strangers?.includes(operationId),
      };
      marks.nodes.push(node);
      listed.set(operationId, marks);
    }
  }
  const found = [...listed.values()];
  if (unlisted.length === 0) return found;
  for (const operationId of await lastEnded(temporal)) found.push(...(await marksOf(operationId, guard, unlisted)));
  return found;
}

function lastEnded(temporal: Client): Promise<Set<string>> {
  const query = "WorkflowType IN ('maintenance', 'recovery') AND ExecutionStatus != 'Running'";
  return inTime(temporal, async () => {
    const ids = new Set<string>();
    for await (const { workflowId } of temporal.workflow.list({ query, pageSize: ENDED_OPERATIONS_ASKED })) {
      if (ids.add(operationIdOf(workflowId)).size === ENDED_OPERATIONS_ASKED) break;
    }
    return ids;
  });
}

function hasMark({ marked, booked }: GuardReport): boolean {
  return marked || booked !== undefined;
}
