import { Context } from '@temporalio/activity';
import type { Drivers } from '../app/drivers.js';
import { inputQuery, type StatusPage } from '../app/messages.js';
import { findRun, inputOf, readRecord, readStatusPage } from '../app/runs.js';
import { keyOf, unpack, type PackedNodes } from '../core/ledger/claim.js';
import { workflowIdOf } from '../core/names.js';
import type { HeldNodes } from '../core/operation/hold.js';
import type { OperationInput } from '../core/operation/input.js';
import { toImpacted, type ImpactedNode } from '../core/request/scope.js';

export interface RecordActivities {
  /** From the operation's own run or, given its id, from the run of an earlier recovery. */
  readInput(id: string, recoveryRun?: string): Promise<OperationInput>;
  /** One page of what a terminated operation knew. Null if it can never say. */
  readLastStatus(id: string, from: number, recoveryRun?: string): Promise<StatusPage | null>;
  readHeldNodes(id: string): Promise<HeldNodes>;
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
      const brief = nodes.map((node) => ({
        ...node,
        why: '',
        note: undefined,
        earlierFaults: undefined,
        timeline: [],
        results: [],
      }));
      const { predecessors, unsettledUntil, guards } = record;
      return { nodes: brief, predecessors, unsettledUntil, guards };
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
