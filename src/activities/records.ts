import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { inputQuery, type StatusPage } from '../app/messages/operation.js';
import { findRun, inputOf, readRecord, readStatusPage } from '../app/runs.js';
import { keyOf, unpack, type PackedNodes } from '../core/ledger/claim.js';
import { workflowIdOf } from '../core/names.js';
import type { HeldNodes } from '../core/operation/hold.js';
import type { OperationInput } from '../core/operation/input.js';
import { standingOf, type FaultStanding } from '../core/operation/others-faults.js';
import type { NodeRecord } from '../core/operation/record.js';
import { toImpacted, type ImpactedNode } from '../core/request/scope.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

type FaultsSeen = Record<Exclude<FaultStanding, 'open'>, string[]>;

export interface RecordActivities {
  /** From the operation's own run or, given its id, from the run of an earlier recovery. */
  readInput(id: string, recoveryRun?: string): Promise<OperationInput>;
  /** One page of what a terminated operation knew. Null if it can never say. */
  readLastStatus(id: string, from: number, recoveryRun?: string): Promise<StatusPage | null>;
  readHeldNodes(id: string): Promise<HeldNodes>;
  /** How the faults on these nodes stand with the operations that have them. */
  lookAtFaults(subject: { ids: string[]; owners: string[] }, polling?: PollOptions): Promise<FaultsSeen & WithDigest>;
  findNodes(keys: PackedNodes): Promise<ImpactedNode[]>;
  cancelOwnRun(): Promise<void>;
}

/** Reads of other operations, for repairs and recoveries. */
export function createRecordActivities({ temporal, inventory }: Drivers): RecordActivities {
  return {
    readInput: (id, recoveryRun) =>
      recoveryRun
        ? temporal.workflow.getHandle(workflowIdOf(id, true), recoveryRun).query(inputQuery)
        : inputOf(temporal, workflowIdOf(id)),

    async readLastStatus(id, from, runId = '') {
      return (await readStatusPage(temporal, { workflowId: workflowIdOf(id, runId !== ''), runId }, from)) ?? null;
    },

    async readHeldNodes(id) {
      const run = await findRun(temporal, id);
      const record = run && (await readRecord(temporal, run));
      if (!record) throw new Error(`operation ${id} does not answer`);
      const nodes = record.nodes.filter(
        ({ phase, causes }) => causes.length > 0 || ['held', 'moved', 'elsewhere'].includes(phase),
      );
      // Without what a repair has no use for, so that the largest hold fits in one payload.
      const slim = nodes.map((node) => ({
        ...node,
        why: '',
        note: undefined,
        earlierFaults: undefined,
        timeline: [],
        results: [],
      }));
      const { predecessors, unsettledUntil, guards } = record;
      return { nodes: slim, predecessors, unsettledUntil, guards };
    },

    lookAtFaults({ ids, owners }, polling) {
      const look = async (): Promise<FaultsSeen> => {
        const copies = new Map(ids.map((id): [string, NodeRecord[]] => [id, []]));
        const toRead = new Set(owners);
        for (const owner of toRead) {
          const run = await findRun(temporal, owner);
          // Only an operation that has ended is ever deleted, and then it holds nothing.
          if (!run) continue;
          const record = await readRecord(temporal, run);
          if (!record) return { mended: [], released: [] };
          for (const node of record.nodes.filter(({ id, phase }) => copies.has(id) && phase !== 'elsewhere')) {
            if (node.movedTo) toRead.add(node.movedTo);
            else copies.get(node.id)?.push(node);
          }
        }
        const those = (wanted: FaultStanding): string[] =>
          ids.filter((id) => standingOf(copies.get(id) ?? []) === wanted);
        return { mended: those('mended'), released: those('released') };
      };
      const lookOrSeeNothing = (): Promise<FaultsSeen> => look().catch(() => ({ mended: [], released: [] }));
      return poll(polling, lookOrSeeNothing, () => false);
    },

    async cancelOwnRun() {
      const run = Context.current().info.workflowExecution;
      if (run) await temporal.workflow.getHandle(run.workflowId, run.runId).cancel();
    },

    async findNodes(keys) {
      const wanted = unpack(keys);
      const { nodes } = await inventory.topology();
      return [...nodes.values()]
        .filter(({ id }) => wanted.has(keyOf(id)))
        .map((node) => toImpacted(node, 'was reserved by an earlier run', false));
    },
  };
}
