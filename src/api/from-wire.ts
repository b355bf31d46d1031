import { z } from 'zod';
import { LIMITS } from '../core/limits.js';
import { STATES, type State } from '../core/operation/record.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { OPTIONS, type Declaration, type Form, type OptionField } from '../core/request/options.js';
import type { ActivityRequest, Request, Scope } from '../core/request/request.js';
import { requestSchema, takeSecondsSchema } from '../core/request/schema.js';
import { idSchema, reasonSchema, tokenSchema } from '../core/request/values.js';
import {
  ScheduleMultiNodeMaintenanceRequest,
  type DrainOptions,
  type MaintenanceScope,
  type RequestOptions,
  type TakeNodesRequest,
} from '../gen/mnme/v1/maintenance.js';
import type { UUID } from '../gen/nico/common.js';
import type { MaintenanceActivityConfig } from '../gen/nico/forge.js';

interface Parts {
  request: Omit<ScheduleMultiNodeMaintenanceRequest, 'scope' | 'activities' | 'idempotencyToken'>;
  drain: DrainOptions;
  options: RequestOptions;
}
type WireField = { [Part in keyof Parts]: `${Part}.${keyof Parts[Part] & string}` }[keyof Parts];

/** The compiler names here a field of the API that the table of options lacks, or the other way round. */
type Unmatched = Exclude<WireField, OptionField> | Exclude<OptionField, WireField>;
({}) satisfies Record<Unmatched, never>;

/** The other forms are the same on the wire. */
const FROM_WIRE: Partial<Record<Form, (value: never, option: Declaration) => unknown>> = {
  switch: (isOn: boolean, { schema }) => isOn || (schema.safeParse(undefined).success ? undefined : false),
  choice: (choice: string, { usual }) => (choice && choice !== usual ? choice : undefined),
  time: (at?: Date) => at?.getTime(),
  operations: (ids?: UUID[]) => ids?.map(({ value }) => value),
  scope: scopeFrom,
};

export function requestFrom(
  request: ScheduleMultiNodeMaintenanceRequest,
  drain?: DrainOptions,
  options?: RequestOptions,
): Request {
  const parts: Record<string, object | undefined> = { request, drain, options };
  const values = OPTIONS.map((option) => {
    const [part = '', name = ''] = option.field.split('.');
    const value = Reflect.get(parts[part] ?? {}, name) as never;
    const convert = FROM_WIRE[option.form];
    return [option.name, convert ? convert(value, option) : value];
  });
  return parseOrRefuse(requestSchema, {
    ...Object.fromEntries(values),
    scope: scopeFrom(request.scope),
    activities: request.activities.map(activityFrom),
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
      return { kind: 'power', isHard: activity.value.hard || undefined };
    case 'coldReboot':
      return { kind: 'cold-reboot' };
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

export function sinceFrom({ since }: { since?: Date }): number | undefined {
  if (Number.isNaN(since?.getTime())) throw new Refusal('INVALID_ARGUMENT', 'since: must be a valid time');
  return since?.getTime();
}
