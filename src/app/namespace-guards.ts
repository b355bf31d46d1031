// The guards as one namespace uses them. Its marks name it, and each report says which marks are a stranger's.
import type { Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { keyOf, unpack } from '../core/ledger/claim.js';
import { LEDGER_ID } from '../core/names.js';
import type { GuardReport } from '../core/site/guard-report.js';
import { namespaceTag, ownerOf, parseOwner, isClaimant } from '../core/site/owners.js';
import type { Guard } from '../drivers/guards/guard.js';
import { readNodesOut } from './marks.js';
import { claimsQuery } from './messages/ledger.js';
import { readNamespace } from './namespace.js';
import { findRun } from './runs.js';

const OPERATIONS_AT_ONCE = 8;
const ANSWER_MS = 15_000;
const REMEMBERED_MAX = 100_000;
/** An operation that is unknown now is asked about again after this. */
const UNKNOWN_FOR_MS = 30_000;

/** They take and give an operation of this namespace by its id alone, and another's as OPERATION@NAMESPACE. */
export function inNamespace(guards: readonly Guard[], temporal: Client): Guard[] {
  let known: string | undefined;
  const readTag = async (): Promise<string> => (known ??= await inTime(temporal, () => readNamespaceTag(temporal)));
  const whole = async (owner: string): Promise<string> =>
    parseOwner(owner).namespace ? owner : ownerOf(owner, await readTag());
  const forOwner =
    <Rest extends unknown[], Result>(call: (owner: string, ...rest: Rest) => Promise<Result>) =>
    async (owner: string, ...rest: Rest): Promise<Result> =>
      call(await whole(owner), ...rest);
  const isHeardOf = createMemory(temporal);

  async function withStrangers(asker: string, listed: readonly GuardReport[]): Promise<GuardReport[]> {
    const tag = await readTag();
    const short = (owner: string): string =>
      parseOwner(owner).namespace === tag ? parseOwner(owner).operationId : owner;
    const reports = listed.map((report) =>
      report.operations?.length
        ? { ...report, operations: [...new Set(report.operations.map(short).filter(isClaimant))] }
        : report,
    );
    const nodeOf = new Map(reports.flatMap(({ id, operations = [] }) => operations.map((owner) => [owner, id])));
    nodeOf.delete(asker);
    const strangers = new Set<string>();
    const judge = async ([owner, nodeId]: [string, string]): Promise<void> => {
      if (parseOwner(owner).namespace || !(await isHeardOf(owner, nodeId))) strangers.add(owner);
    };
    await pMap(nodeOf, judge, { concurrency: OPERATIONS_AT_ONCE });
    return reports.map((report) => {
      const here = report.operations?.filter((owner) => strangers.has(owner));
      return here?.length ? { ...report, strangers: here } : report;
    });
  }

  return guards.map((guard) => ({
    ...guard,
    guard: forOwner(guard.guard),
    evict: forOwner(guard.evict),
    release: forOwner(guard.release),
    book: guard.book && forOwner(guard.book),
    steer: guard.steer && forOwner(guard.steer),
    adoptDrain: guard.adoptDrain && forOwner(guard.adoptDrain),
    runJob: guard.runJob && forOwner(guard.runJob),
    sign: guard.sign && forOwner(guard.sign),
    status: async (owner, nodes) => withStrangers(owner, await guard.status(await whole(owner), nodes)),
  }));
}

async function readNamespaceTag(temporal: Client): Promise<string> {
  return namespaceTag(temporal.options.namespace, (await readNamespace(temporal)).id);
}

/** Whether this namespace accounts for an operation whose mark is on a node. */
function createMemory(temporal: Client): (operationId: string, nodeId: string) => Promise<boolean> {
  const verdicts = new LRUCache<string, boolean>({ max: REMEMBERED_MAX });
  return async (operationId, nodeId) => {
    const verdict = verdicts.get(operationId);
    if (verdict !== undefined) return verdict;
    const isHeardOf =
      (await inTime(temporal, () => findRun(temporal, operationId))) !== undefined ||
      (await inTime(temporal, () => isInherited(temporal, operationId, nodeId)).catch(() => false));
    verdicts.set(operationId, isHeardOf, isHeardOf ? {} : { ttl: UNKNOWN_FOR_MS });
    return isHeardOf;
  };
}

/** A repair may rely on a mark for longer than Temporal remembers the operation that placed it. */
async function isInherited(temporal: Client, operationId: string, nodeId: string): Promise<boolean> {
  const claims = await temporal.workflow.getHandle(LEDGER_ID).query(claimsQuery, { withNodes: true });
  for (const { id, nodes = '' } of claims) {
    const out = unpack(nodes).has(keyOf(nodeId)) ? await readNodesOut(temporal, id) : undefined;
    if (out?.ref.predecessors.includes(operationId)) return true;
  }
  return false;
}

/** With no worker running, a query would wait for ever. */
export function inTime<T>(temporal: Client, ask: () => Promise<T>): Promise<T> {
  return temporal.withDeadline(Date.now() + ANSWER_MS, ask);
}
