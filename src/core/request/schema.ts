import { z } from 'zod';
import { LIMITS } from '../limits.js';
import type { Where } from '../site/labels.js';
import { ACTIVITIES, TRAITS, type Activity } from './activities.js';
import { cannotWait } from './drain-choice.js';
import {
  DRAIN_MODES,
  namesIn,
  storedBytes,
  utf8Bytes,
  type ActivityRequest,
  type Request,
  type Scope,
} from './request.js';

const tooLong = (most: number): string => `must be at most ${most} characters`;

export const nameSchema: z.ZodType<string> = z
  .string()
  .min(1, 'must not be empty')
  .max(LIMITS.nameLength, tooLong(LIMITS.nameLength));
export const reasonSchema: z.ZodType<string> = z.string().trim().max(LIMITS.reasonLength, tooLong(LIMITS.reasonLength));
export const tokenSchema: z.ZodType<string> = z.string().max(LIMITS.tokenLength, tooLong(LIMITS.tokenLength));
export const idSchema: z.ZodType<string> = z.guid('must be a UUID').toLowerCase();

/** A list whose order and repeats mean nothing. */
export function setOf(item: z.ZodType<string>, most: number): z.ZodType<string[]> {
  const list = z.array(z.unknown()).max(most, `must have at most ${most} entries`);
  return list.pipe(z.array(item)).transform((items) => [...new Set(items)].sort());
}

export function scopeSchema(most: number): z.ZodType<Scope> {
  const ids = setOf(nameSchema, most);
  return z.object({ machineIds: ids, switchIds: ids, powerShelfIds: ids, racks: ids });
}

/** An empty one is none. */
export const whereSchema: z.ZodType<Where | undefined> = z
  .record(nameSchema, z.string().max(LIMITS.nameLength, tooLong(LIMITS.nameLength)))
  .refine(
    (where) => Object.keys(where).length <= LIMITS.namesPerList,
    `must have at most ${LIMITS.namesPerList} entries`,
  )
  .transform((where) => (Object.keys(where).length > 0 ? where : undefined));

const image = {
  manifest: z
    .string()
    // Measured as it is stored, with its quotes and line ends escaped.
    .refine((text) => storedBytes(text) <= LIMITS.manifestBytes * 1.5 && utf8Bytes(text) <= LIMITS.manifestBytes, {
      message: `must be at most ${LIMITS.manifestBytes} bytes`,
    }),
  accessToken: z.string().max(LIMITS.accessTokenLength, tooLong(LIMITS.accessTokenLength)).optional(),
};

const SETTINGS = {
  firmware: z.object({
    kind: z.literal('firmware'),
    ...image,
    components: setOf(nameSchema, LIMITS.namesPerList),
    force: z.boolean(),
  }),
  nvos: z.object({ kind: z.literal('nvos'), ...image }),
  power: z.object({ kind: z.literal('power') }),
  nmx: z.object({ kind: z.literal('nmx') }),
} satisfies { [Kind in Activity]: z.ZodType<ActivityRequest<Kind>> };

type SettingsSchema = (typeof SETTINGS)[Activity];

const activitiesSchema: z.ZodType<ActivityRequest[]> = z
  .array(
    z.discriminatedUnion(
      'kind',
      Object.values(SETTINGS) as [SettingsSchema, ...SettingsSchema[]],
      `set one of ${ACTIVITIES.map((activity) => TRAITS[activity].field).join(', ')}`,
    ),
  )
  .refine((list) => new Set(list.map(({ kind }) => kind)).size === list.length, 'each activity may be named once')
  .transform((list) => ACTIVITIES.flatMap((kind) => list.filter((activity) => activity.kind === kind)));

const TAKE_RANGE = 'must be from 1 second to 30 days';
export const takeSecondsSchema: z.ZodType<number> = z
  .number(TAKE_RANGE)
  .min(1, TAKE_RANGE)
  .max(LIMITS.takeSeconds, TAKE_RANGE);

const GRACE_RANGE = 'must be from 0 to 30 days';

export const requestSchema: z.ZodType<Request> = z
  .object({
    scope: scopeSchema(LIMITS.nodes),
    activities: activitiesSchema,
    extraSafeguardNodes: scopeSchema(LIMITS.nodes),
    dangerSkipSafeguarding: z.boolean(),
    ignoredHealthAlertClassifications: setOf(nameSchema, LIMITS.namesPerList),
    dangerSkipConflictExclusion: z.boolean(),
    reason: reasonSchema,
    repairs: setOf(idSchema, LIMITS.repairs),
    releaseOnFailure: z.boolean(),
    startTime: z.number('must be a valid time').optional(),
    expireTime: z.number('must be a valid time').optional(),
    drain: z.enum(DRAIN_MODES, 'must be now or patient').optional(),
    finishBy: z.number('must be a valid time').optional(),
    graceSeconds: z.number(GRACE_RANGE).min(0, GRACE_RANGE).max(LIMITS.graceSeconds, GRACE_RANGE).optional(),
    onGraceExpiry: z.enum(['fail', 'evict'], 'must be fail or evict').optional(),
    priority: z.enum(['urgent', 'low'], 'must be urgent, normal or low').optional(),
    ignoreWindows: z.boolean().optional(),
    where: whereSchema.optional(),
    exclude: setOf(nameSchema, LIMITS.nodes).optional(),
  })
  .refine(({ scope, where }) => namesIn(scope).length > 0 || where, {
    path: ['scope'],
    message: 'name at least one node or rack',
  })
  .refine(({ drain, finishBy }) => drain !== 'now' || finishBy === undefined, {
    path: ['finishBy'],
    message: 'is for a patient drain, and this one is now',
  })
  .refine(({ startTime = -Infinity, finishBy = Infinity }) => startTime < finishBy, {
    path: ['finishBy'],
    message: 'must be after start_time',
  })
  .refine((request) => !cannotWait(request) || (request.drain !== 'patient' && request.finishBy === undefined), {
    path: ['drain'],
    message: 'cannot be patient with repairs, danger_skip_safeguarding or danger_skip_conflict_exclusion',
  })
  .refine((request) => !request.dangerSkipConflictExclusion || request.reason !== '', {
    path: ['reason'],
    message: 'is required with danger_skip_conflict_exclusion',
  })
  .refine(({ startTime = -Infinity, expireTime = Infinity }) => startTime < expireTime, {
    path: ['expireTime'],
    message: 'must be after start_time',
  });
