import { z } from 'zod';
import { LIMITS } from '../core/limits.js';
import { STATES, type State } from '../core/operation/record.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import type { ActivityRequest, Request, Scope } from '../core/request/request.js';
import { idSchema, reasonSchema, requestSchema, takeSecondsSchema, tokenSchema } from '../core/request/schema.js';
import {
  ScheduleMultiNodeMaintenanceRequest,
  type DrainOptions,
  type MaintenanceScope,
  type RequestOptions,
  type TakeNodesRequest,
} from '../gen/mnme/v1/maintenance.js';
import type { UUID } from '../gen/nico/common.js';
import type { MaintenanceActivityConfig } from '../gen/nico/forge.js';

export function requestFrom(
  wire: ScheduleMultiNodeMaintenanceRequest,
  drain?: DrainOptions,
  options?: RequestOptions,
): Request {
  return parseOrRefuse(requestSchema, {
    ...wire,
    scope: scopeFrom(wire.scope),
    extraSafeguardNodes: scopeFrom(wire.extraSafeguardNodes),
    activities: wire.activities.map(activityFrom),
    repairs: wire.repairs.map(({ value }) => value),
    startTime: wire.startTime?.getTime(),
    expireTime: wire.expireTime?.getTime(),
    drain: drain?.mode || undefined,
    finishBy: drain?.finishBy?.getTime(),
    graceSeconds: drain?.graceSeconds,
    onGraceExpiry: drain?.onGraceExpiry || undefined,
    priority: options?.priority.replace(/^normal$/, '') || undefined,
    ignoreWindows: options?.ignoreWindows || undefined,
    where: options?.where,
    exclude: options?.excludeNodeIds,
  });
}

/** All but the scope, checked as an operation's. It is for callers whose scope may pass an operation's limits. */
export function termsFrom(
  wire: Partial<ScheduleMultiNodeMaintenanceRequest>,
  drain?: DrainOptions,
  options?: RequestOptions,
): Omit<Request, 'scope'> {
  const withAnyScope = ScheduleMultiNodeMaintenanceRequest.create({ ...wire, scope: { racks: [{ id: '-' }] } });
  const { scope, ...terms } = requestFrom(withAnyScope, drain, options);
  return terms;
}

export function takeFrom({ request, drain, options, seconds }: TakeNodesRequest): Request {
  const take = requestFrom(request ?? ScheduleMultiNodeMaintenanceRequest.create(), drain, options);
  if (take.activities.length > 0) throw new Refusal('INVALID_ARGUMENT', 'activities: a take has none');
  if (!take.reason) throw new Refusal('INVALID_ARGUMENT', 'reason: is required for a take');
  return { ...take, takeSeconds: secondsFrom({ seconds }) };
}

export function secondsFrom(wire: { seconds: number }): number {
  return parseOrRefuse(z.object({ seconds: takeSecondsSchema }), wire).seconds;
}

export function tokenFrom(wire: { idempotencyToken: string }): string {
  return parseOrRefuse(z.object({ idempotencyToken: tokenSchema }), wire).idempotencyToken;
}

export function scopeFrom(wire: MaintenanceScope | undefined): Scope {
  const { machineIds = [], switchIds = [], powerShelfIds = [], racks = [] } = wire ?? {};
  return { machineIds, switchIds, powerShelfIds, racks: racks.map(({ id }) => id) };
}

function activityFrom({ activity }: MaintenanceActivityConfig): ActivityRequest | { kind?: never } {
  switch (activity?.$case) {
    case 'firmwareUpgrade': {
      const { firmwareVersion: manifest, components, forceUpdate: force, accessToken } = activity.value;
      return { kind: 'firmware', manifest, components, force, accessToken };
    }
    case 'nvosUpdate':
      return { kind: 'nvos', manifest: activity.value.configJson, accessToken: activity.value.accessToken };
    case 'powerSequence':
      return { kind: 'power' };
    case 'configureNmxCluster':
      return { kind: 'nmx' };
    case undefined:
      return {};
  }
}

export function idFrom(wire: UUID | undefined, field = 'maintenance_id'): string {
  return parseOrRefuse(z.object({ [field]: idSchema }), { [field]: wire?.value ?? '' })[field] ?? '';
}

export function pageSizeFrom({ pageSize }: { pageSize: number }): number {
  if (pageSize < 0) throw new Refusal('INVALID_ARGUMENT', 'page_size: must not be negative');
  return Math.min(pageSize || 100, LIMITS.pageSize);
}

export function stateFrom({ state }: { state?: string }): State | undefined {
  const known = STATES.find((name) => name === state);
  if (known !== state) throw new Refusal('INVALID_ARGUMENT', `state: must be one of ${STATES.join(', ')}`);
  return known;
}

export const anyReason: z.ZodType<{ reason: string }> = z.object({ reason: reasonSchema });
