import { z } from 'zod';
import { LIMITS } from '../limits.js';
import { ACTIVITIES, TRAITS, type Activity } from './activities.js';
import { cannotWait } from './drain-choice.js';
import { optionsSchema } from './options.js';
import { namesIn, storedBytes, utf8Bytes, type ActivityRequest, type Request } from './request.js';
import { nameSchema, scopeSchema, setOf, tooLong } from './values.js';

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
  power: z.object({ kind: z.literal('power'), isHard: z.boolean().optional() }),
  'cold-reboot': z.object({ kind: z.literal('cold-reboot') }),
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

export const requestSchema: z.ZodType<Request> = z
  .object({ scope: scopeSchema(LIMITS.nodes), activities: activitiesSchema, ...optionsSchema.shape })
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
