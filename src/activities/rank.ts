import { ApplicationFailure } from '@temporalio/common';
import type { Answer } from '../core/mesh/control.js';
import type { GraceStop, RankRef } from '../core/mesh/record.js';
import type { MeshClient } from '../drivers/mesh/client.js';

export interface RankActivities {
  /** Safe to repeat, and to deliver late: the agent stops nothing unless its own latch and a fresh probe agree. */
  orderGraceStop(rank: RankRef, order: GraceStop): Promise<Answer>;
}

export function createRankActivities(meshes: readonly MeshClient[]): RankActivities {
  return {
    async orderGraceStop({ mesh, rank }, { generation, latch }) {
      const client = meshes.find((each) => each.mesh.id === mesh);
      if (!client) throw ApplicationFailure.nonRetryable(`the worker's site file has no guard for mesh ${mesh}`);
      return client.command(rank, { action: 'grace-stop', generation, latch });
    },
  };
}
