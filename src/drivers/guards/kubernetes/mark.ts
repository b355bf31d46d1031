import { z } from 'zod';
import type { NodePatch } from './cluster.js';
import { ANNOTATION, type ClusterNode } from './objects.js';

const refusal = z.object({ podUid: z.string(), reason: z.string() });
export type Refusal = z.infer<typeof refusal>;

const stored = z.object({
  version: z.literal(1),
  operations: z.array(z.string()),
  cordoned: z.boolean(),
  refusals: z.array(refusal).default([]),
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
}

export function markOn(node: ClusterNode): Mark {
  if (node.annotation === undefined) return { operations: [], cordoned: false, refusals: [] };
  try {
    const { operations, cordoned, refusals, refusal } = stored.parse(JSON.parse(node.annotation));
    return {
      operations,
      cordoned: cordoned && node.cordoned && !node.cordonedByAnother,
      refusals: refusal ? [refusal] : refusals,
    };
  } catch {
    throw new Error(`the annotation ${ANNOTATION} on node ${node.name} was edited, or is from a newer mnme`);
  }
}

/** The merge patch that leaves `mark` on the node. The last operation out takes the annotation and our cordon along. */
export function patchFor({ operations, cordoned, refusals }: Mark): NodePatch {
  const needed = operations.length > 0;
  const text = JSON.stringify({
    version: 1,
    operations,
    cordoned,
    refusals: refusals.length > 0 ? refusals : undefined,
  });
  return {
    metadata: { annotations: { [ANNOTATION]: needed ? text : null } },
    spec: cordoned ? { unschedulable: needed || null } : undefined,
  };
}
