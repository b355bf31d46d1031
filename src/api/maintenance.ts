import { z } from 'zod';
import { NO_OPERATION } from '../app/site-reads.js';
import { LIMITS } from '../core/limits.js';
import type { Order } from '../core/operation/orders.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { nameSchema, reasonSchema, setOf } from '../core/request/values.js';
import {
  ScheduleMultiNodeMaintenanceRequest,
  TakeNodesRequest,
  type MultiNodeMaintenanceService,
  type MultiNodeMaintenanceStatus,
} from '../gen/mnme/v1/maintenance.js';
import type { UUID } from '../gen/nico/common.js';
import type { Access } from './access.js';
import type { Backend } from './backend.js';
import { reportCost } from './cost.js';
import { dropCheck } from './drop-check.js';
import { createFleetMapper } from './fleet.js';
import { anyReason, idFrom, requestFrom, secondsFrom, takeFrom, tokenFrom } from './from-wire.js';
import { completeId, findOperations, listAudit } from './lists.js';
import { getNodeHistory } from './node-history.js';
import { giveOrder } from './orders.js';
import { plan } from './plan.js';
import { prepare, schedule } from './schedule.js';
import type { Rpcs } from './service.js';
import { listNodes, setPaused, siteStatus } from './site.js';
import { findStatuses, watchStatus } from './status.js';
import { statusToWire } from './to-wire.js';

const givenReason = z.object({ reason: reasonSchema.refine((reason) => reason !== '', 'is required') });
const forcing = givenReason.extend({ nodeIds: setOf(nameSchema, LIMITS.nodes), evenIfRunning: z.boolean() });

/** Each RPC with the role that it needs. */
export function maintenanceRpcs(backend: Backend): Rpcs<MultiNodeMaintenanceService> {
  const mapFleet = createFleetMapper(backend);
  const pass = async (id: UUID | undefined, order: Order, { caller }: Access): Promise<MultiNodeMaintenanceStatus> =>
    statusToWire(await giveOrder(backend, idFrom(id), order, caller));
  const ordering = (
    action: 'cancel' | 'abort' | 'retry' | 'give-back',
  ): Rpcs<MultiNodeMaintenanceService>['abortMultiNodeMaintenance'] => ({
    role: 'admin',
    answer: (wire, access) => pass(wire.maintenanceId, { action, ...parseOrRefuse(anyReason, wire) }, access),
  });

  return {
    scheduleMultiNodeMaintenance: {
      role: 'admin',
      answer: async (wire, access) => ({
        maintenanceId: { value: await schedule(backend, requestFrom(wire), tokenFrom(wire), access) },
      }),
    },
    scheduleMaintenanceWithOptions: {
      role: 'admin',
      answer: async ({ request = ScheduleMultiNodeMaintenanceRequest.create(), drain, options }, access) => ({
        maintenanceId: {
          value: await schedule(backend, requestFrom(request, drain, options), tokenFrom(request), access),
        },
      }),
    },
    planMultiNodeMaintenance: {
      role: 'viewer',
      async answer({ request = ScheduleMultiNodeMaintenanceRequest.create(), drain, options }, { caller }) {
        tokenFrom(request);
        return plan(backend, await prepare(backend, NO_OPERATION, requestFrom(request, drain, options), caller));
      },
    },
    findMultiNodeMaintenanceOperationIds: { role: 'viewer', answer: (filter) => findOperations(backend, filter) },
    findMultiNodeMaintenanceOperationsByIds: {
      role: 'viewer',
      async answer({ maintenanceOperationIds: wire }) {
        const field = 'maintenance_operation_ids';
        if (wire.length > LIMITS.idsPerLookup)
          throw new Refusal('INVALID_ARGUMENT', `${field}: must have at most ${LIMITS.idsPerLookup} entries`);
        const ids = new Set(wire.map((id) => idFrom(id, field)));
        return { operations: (await findStatuses(backend, [...ids])).map(statusToWire) };
      },
    },
    watchMultiNodeMaintenance: {
      role: 'viewer',
      async *stream({ maintenanceId }, signal) {
        for await (const status of watchStatus(backend, idFrom(maintenanceId), signal)) yield statusToWire(status);
      },
    },

    cancelMultiNodeMaintenance: ordering('cancel'),
    abortMultiNodeMaintenance: ordering('abort'),
    retryMultiNodeMaintenance: ordering('retry'),
    forceReleaseMultiNodeMaintenance: {
      role: 'bypass',
      answer(wire, access) {
        const { reason, nodeIds: nodes, evenIfRunning } = parseOrRefuse(forcing, wire);
        return pass(wire.maintenanceId, { action: 'force-release', reason, nodes, evenIfRunning }, access);
      },
    },

    takeNodes: {
      role: 'admin',
      answer: async (wire, access) => ({
        maintenanceId: {
          value: await schedule(backend, takeFrom(wire), tokenFrom(wire.request ?? { idempotencyToken: '' }), access),
        },
      }),
    },
    planTake: {
      role: 'viewer',
      answer: async ({ take = TakeNodesRequest.create() }, { caller }) =>
        plan(backend, await prepare(backend, NO_OPERATION, takeFrom(take), caller)),
    },
    extendTake: {
      role: 'admin',
      answer: (wire, access) =>
        pass(
          wire.maintenanceId,
          { action: 'extend', ...parseOrRefuse(anyReason, wire), seconds: secondsFrom(wire) },
          access,
        ),
    },
    giveBackNodes: ordering('give-back'),

    listNodes: { role: 'viewer', answer: (request) => listNodes(backend, request) },
    getSiteStatus: { role: 'viewer', answer: () => siteStatus(backend) },
    getNodeHistory: { role: 'viewer', answer: (request) => getNodeHistory(backend, request) },
    getFleetMap: { role: 'viewer', answer: (request) => mapFleet(request) },
    pauseSite: {
      role: 'admin',
      answer: (wire, { caller }) =>
        setPaused(
          backend,
          { paused: true, ...parseOrRefuse(givenReason, wire), givesBack: wire.giveBack || undefined },
          caller,
        ),
    },
    resumeSite: {
      role: 'admin',
      answer: (wire, { caller }) => setPaused(backend, { paused: false, ...parseOrRefuse(anyReason, wire) }, caller),
    },
    dropCheck: {
      role: 'bypass',
      async answer(wire, { caller }) {
        const { name, reason } = parseOrRefuse(givenReason.extend({ name: nameSchema }), wire);
        await dropCheck(backend, name, reason, caller);
        return siteStatus(backend);
      },
    },
    completeId: { role: 'viewer', answer: (request) => completeId(backend, request) },
    listAuditEntries: { role: 'viewer', answer: (request) => listAudit(backend, request) },
    getCostReport: { role: 'viewer', answer: (request) => reportCost(backend, request) },
  };
}
