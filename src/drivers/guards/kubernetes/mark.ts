import { z } from 'zod';
import type { NodePatch } from './cluster.js';
import { labelsToSet, patchOfLabels, type LabelsFound } from './neighbours.js';
import { ANNOTATION, type ClusterNode } from './objects.js';

const refusal = z.object({ podUid: z.string(), reason: z.string() });
export type Refusal = z.infer<typeof refusal>;

const stored = z.object({
  version: z.literal(1),
  operations: z.array(z.string()),
  cordoned: z.boolean(),
  refusals: z.array(refusal).default([]),
  labels: z.record(z.string(), z.string().nullable()).optional(),
  /** An older mark has only one. */
  refusal: refusal.optional(),
});

/** What mnme has on a node. */
export interface Mark {
  /** Every operation that needs the node closed, whoever cordoned it. */
  operations: string[];
  /** The cordon is mnme's to clear. */
  cordoned: boolean;
  /** The latest refused evictions. They are kept here because another process may be the one to report them. */
  refusals: Refusal[];
  labels?: LabelsFound;
}

export function markOn(node: ClusterNode): Mark {
  if (node.annotation === undefined) return { operations: [], cordoned: false, refusals: [] };
  try {
    const { operations, cordoned, refusals, refusal, labels } = stored.parse(JSON.parse(node.annotation));
    return {
      operations,
      cordoned: cordoned && node.cordoned && !node.cordonedByAnother,
      refusals: refusal ? [refusal] : refusals,
      labels,
    };
  } catch {
    throw new Error(`the annotation ${ANNOTATION} on node ${node.name} was edited, or is from a newer mnme`);
  }
}

/** The merge patch that leaves `mark` on the node. The last operation out takes the annotation, our labels and our cordon along. */
export function patchFor(node: ClusterNode, { operations, cordoned, refusals, labels: found }: Mark): NodePatch {
  const needed = operations.length > 0;
  const labels = needed ? { ...labelsToSet(node), ...found } : (found ?? {});
  const text = JSON.stringify({
    version: 1,
    operations,
    cordoned,
    refusals: refusals.length > 0 ? refusals : undefined,
    labels,
  });
  return {
    metadata: { annotations: { [ANNOTATION]: needed ? text : null }, labels: patchOfLabels(node, labels, needed) },
    spec: cordoned ? { unschedulable: needed || null } : undefined,
  };
}
