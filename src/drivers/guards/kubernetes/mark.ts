import type { V1Node } from '@kubernetes/client-node';
import { z } from 'zod';
import { FIELD_MANAGER } from './cluster.js';

const ANNOTATION = 'mnme/guard';

const stored = z.object({
  version: z.literal(1),
  /** Every operation that needs the node closed, whoever cordoned it. */
  operations: z.array(z.string()),
  /** The cordon is mnme's to clear. */
  cordoned: z.boolean(),
  /** The latest refused eviction. It is kept here because another process may be the one to report it. */
  refusal: z.object({ podUid: z.string(), reason: z.string() }).optional(),
});

/** What mnme has on a node. */
export type Mark = Omit<z.infer<typeof stored>, 'version'>;

export function markOn(node: V1Node): Mark {
  const annotation = node.metadata?.annotations?.[ANNOTATION];
  if (annotation === undefined) return { operations: [], cordoned: false };
  try {
    const { operations, cordoned, refusal } = stored.parse(JSON.parse(annotation));
    return { operations, cordoned: cordoned && isCordoned(node) && !cordonedByAnother(node), refusal };
  } catch {
    throw new Error(`the annotation ${ANNOTATION} on node ${node.metadata?.name} was edited, or is from a newer mnme`);
  }
}

export function isCordoned(node: V1Node): boolean {
  return node.spec?.unschedulable === true;
}

/** The API server records who last set each field. That shows a person's uncordon and cordon between two of our reads. */
function cordonedByAnother(node: V1Node): boolean {
  return (node.metadata?.managedFields ?? []).some(
    ({ manager, fieldsV1 }) => manager !== FIELD_MANAGER && fieldsV1?.['f:spec']?.['f:unschedulable'] !== undefined,
  );
}

/** The merge patch that leaves `mark` on the node. The last operation out takes the annotation and our cordon along. */
export function patchFor(mark: Mark): { metadata: object; spec?: object } {
  const needed = mark.operations.length > 0;
  return {
    metadata: { annotations: { [ANNOTATION]: needed ? JSON.stringify({ version: 1, ...mark }) : null } },
    spec: mark.cordoned ? { unschedulable: needed || null } : undefined,
  };
}
