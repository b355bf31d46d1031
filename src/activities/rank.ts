import { ApplicationFailure } from '@temporalio/common';
import type { CommandAnswer } from '../core/mesh/commands.js';
import type { RankRef, StopOrder } from '../core/mesh/record.js';
import { messageOf } from '../core/text.js';
import type { MeshClient } from '../mesh/protocol/client.js';
import type { SiteMesh } from '../mesh/protocol/site-mesh.js';

export interface RankActivities {
  /** Safe to repeat, and to deliver late: the agent stops nothing unless its own latch and a fresh probe agree. */
  orderGraceStop(rank: RankRef, order: StopOrder): Promise<CommandAnswer>;
}

export function createRankActivities(meshes: readonly Pick<SiteMesh, 'open'>[]): RankActivities {
  return {
    orderGraceStop: async ({ mesh, rank }, { generation, latch }) =>
      findMesh(meshes, mesh).command(rank, { action: 'grace-stop', generation, latch }),
  };
}

/** One mesh's unreadable files must not keep an order from another. */
function findMesh(meshes: readonly Pick<SiteMesh, 'open'>[], id: string): MeshClient {
  const reasons = [`the worker's site file has no guard for mesh ${id}`];
  for (const mesh of meshes) {
    try {
      const client = mesh.open();
      if (client.mesh.id === id) return client;
    } catch (error) {
      reasons.push(messageOf(error));
    }
  }
  throw ApplicationFailure.nonRetryable(reasons.join('; '));
}
