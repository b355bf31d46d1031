// The work that is open in a namespace, as it was accepted. None of this needs a worker.
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { operationIdOf, workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import type { RolloutInput } from '../core/rollout/input.js';
import type { OpenWork } from '../core/site/binding.js';
import { ORIGIN_KEY } from './messages/listing.js';
import { describeRun, inputOf, listAll } from './runs.js';

const OPEN_WORK = "WorkflowType IN ('maintenance', 'recovery', 'rollout') AND ExecutionStatus = 'Running'";
const UNITS_READ = 10;

/** The ids of their workflows. */
export async function listOpenWork(temporal: Client): Promise<string[]> {
  return (await listAll(temporal, OPEN_WORK)).map(({ workflowId }) => workflowId);
}

/** Nothing for a recovery whose operation retention has deleted. */
export async function inputOfWork(
  temporal: Client,
  workflowId: string,
): Promise<OperationInput | RolloutInput | undefined> {
  if (!workflowId.startsWith('recovery-')) return inputOf(temporal, workflowId);
  const own = workflowIdOf(operationIdOf(workflowId));
  return (await describeRun(temporal, own)) && inputOf(temporal, own);
}

export async function readOpenWork(temporal: Client): Promise<OpenWork[]> {
  const read = async (workflowId: string): Promise<OpenWork> => {
    const input = await inputOfWork(temporal, workflowId);
    const nodes = input && ('impact' in input ? input.impact : await nodesOfRollout(temporal, input));
    return { id: operationIdOf(workflowId), nodes: nodes ?? [] };
  };
  return pMap(await listOpenWork(temporal), read, { concurrency: 8 });
}

/** A rollout that is older than the binding kept only names, but its operations know their machines. */
async function nodesOfRollout(temporal: Client, { id, units }: RolloutInput): Promise<OpenWork['nodes']> {
  const { executions } = await temporal.workflowService.listWorkflowExecutions({
    namespace: temporal.options.namespace,
    query: `WorkflowType = 'maintenance' AND ${ORIGIN_KEY.name} = 'rollout ${id}'`,
    pageSize: UNITS_READ,
  });
  const inputs = executions.map(({ execution }) => inputOf<OperationInput>(temporal, execution?.workflowId ?? ''));
  if (inputs.length > 0) return (await Promise.all(inputs)).flatMap(({ impact }) => impact);
  return units.flatMap(({ nodes = [] }) => nodes.map((node) => ({ id: node })));
}
