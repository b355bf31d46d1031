import { Refusal } from '../core/refusal.js';
import { clip } from '../core/text.js';
import type * as wire from '../gen/mnme/v1/mesh.js';
import type { SiteMesh } from '../mesh/protocol/site-mesh.js';
import { meshStatus } from '../mesh/protocol/status.js';
import type { Backend } from './backend.js';
import { orUnavailable, type Rpcs } from './service.js';

export function meshRpcs(backend: Backend): Rpcs<wire.MeshService> {
  return {
    getMeshStatus: {
      role: 'viewer',
      async answer({ nodeId }) {
        const meshes = backend.meshes.filter(({ nodes }) => !nodeId || nodes.includes(nodeId));
        if (nodeId && meshes.length === 0) {
          throw new Refusal('NOT_FOUND', `node_id: ${clip(nodeId, 256)} is in no mesh of the site file`);
        }
        return { meshes: await orUnavailable(Promise.all(meshes.map((mesh) => statusOf(backend, mesh)))) };
      },
    },
  };
}

async function statusOf({ temporal }: Backend, { nodes, open }: SiteMesh): Promise<wire.MeshStatus> {
  const {
    mesh,
    graceMs,
    gateOpen,
    objections,
    problems,
    needsPerson = '',
    ranks,
  } = await meshStatus(open(), () => Promise.resolve(temporal));
  return {
    id: mesh,
    graceSeconds: graceMs / 1000,
    gateOpen,
    gateObjections: objections,
    problems,
    needsPerson,
    ranks: ranks.map(({ latches, reason = '', detail = '', recovery, plannedOutage, ...rank }) => ({
      ...rank,
      nodeId: nodes[rank.rank] ?? '',
      latches: latches.map(({ remainingMs, ...latch }) => ({ ...latch, remainingSeconds: remainingMs / 1000 })),
      reason,
      detail,
      recoveryState: recovery?.state ?? '',
      recoveryDetail: recovery?.detail ?? '',
      plannedOutage: plannedOutage && {
        reason: plannedOutage.reason,
        remainingSeconds: plannedOutage.remainingMs / 1000,
      },
    })),
  };
}
