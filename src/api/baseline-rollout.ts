import { BASELINE_CALLER } from '../core/drift/baseline.js';
import type { ImageKind } from '../core/drift/compare.js';
import type { Wanted } from '../core/drift/wanted.js';
import { Refusal } from '../core/refusal.js';
import { scopeOf } from '../core/request/scope.js';
import type { SiteNode } from '../core/site/node.js';
import { StartRolloutWithOptionsRequest } from '../gen/mnme/v1/rollout.js';
import type { Backend } from './backend.js';
import { startRollout } from './rollouts-start.js';

/** It goes in by the front door, so that it passes every check that a person's rollout must. */
export async function startBaselineRollout(
  backend: Backend,
  idempotencyToken: string,
  nodes: readonly SiteNode[],
  { firmware, nvos }: Wanted,
  images: readonly ImageKind[],
): Promise<void> {
  const request = StartRolloutWithOptionsRequest.create({
    rollout: {
      request: {
        idempotencyToken,
        scope: { ...scopeOf(nodes), racks: [] },
        activities: images.map((image) => ({
          activity:
            image === 'firmware'
              ? { $case: 'firmwareUpgrade', value: { firmwareVersion: firmware?.manifest } }
              : { $case: 'nvosUpdate', value: { configJson: nvos?.manifest } },
        })),
        reason: "to bring nodes that have drifted up to the site's manifests",
      },
    },
    drain: { mode: 'patient' },
    options: { priority: 'low' },
  });
  await startRollout(backend, request, {
    caller: BASELINE_CALLER,
    require(role) {
      throw new Refusal('PERMISSION_DENIED', `the baseline has no ${role} role`);
    },
  });
}
