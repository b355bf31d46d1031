import type { Client } from '@temporalio/client';

/** A namespace keeps its id for life, and one that is made anew under the same name has another. */
export async function readNamespace({
  workflowService,
  options,
}: Client): Promise<{ id: string; retentionMs: number }> {
  const { namespaceInfo, config } = await workflowService.describeNamespace({ namespace: options.namespace });
  if (!namespaceInfo?.id) throw new Error(`Temporal gives no id for the namespace ${options.namespace}`);
  return { id: namespaceInfo.id, retentionMs: Number(config?.workflowExecutionRetentionTtl?.seconds) * 1000 };
}
