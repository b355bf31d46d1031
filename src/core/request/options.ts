// A request's options, each declared once. The API's parser, the commands' flags, the audit and the roles read this table.
import { z } from 'zod';
import { LIMITS } from '../limits.js';
import { idSchema, nameSchema, reasonSchema, scopeSchema, setOf, whereSchema } from './values.js';

/** The shape of a value, which says how it is written as a flag, on the wire and in the audit. */
export type Form =
  'switch' | 'text' | 'choice' | 'time' | 'seconds' | 'words' | 'operations' | 'nodes' | 'scope' | 'where';

export interface Declaration {
  form: Form;
  /** A new option must be optional, as stored requests lack it. */
  schema: z.ZodType;
  /** In `ScheduleMaintenanceWithOptionsRequest`. */
  field: `${'request' | 'drain' | 'options'}.${string}`;
  flag: string;
  help: string;
  /** Of a `choice`. To choose the `usual` one is to leave the option out. */
  choices?: readonly string[];
  usual?: string;
  /** It needs the bypass role: whenever it is set, or only with this value. */
  bypass?: true | string;
  /** Its name among an audit entry's values, if that is not its own. `false` leaves it out. */
  audit?: string | false;
  /** What has it, besides a single operation. */
  alsoFor: readonly ('rollout' | 'take')[];
}

export const DRAIN_MODES = ['now', 'patient'] as const;
export type DrainMode = (typeof DRAIN_MODES)[number];

const GRACE_RANGE = 'must be from 0 to 30 days';
const time = z.number('must be a valid time').optional();

const TABLE = {
  where: {
    form: 'where',
    schema: whereSchema.optional(),
    field: 'options.where',
    flag: '--where <column=value>',
    help: 'only nodes with this kind, rack, nvlink_domain or label',
    alsoFor: ['rollout', 'take'],
  },
  exclude: {
    form: 'nodes',
    schema: setOf(nameSchema, LIMITS.nodes).optional(),
    field: 'options.excludeNodeIds',
    flag: '--exclude <nodes>',
    help: 'do not update these',
    alsoFor: ['rollout', 'take'],
  },
  extraSafeguardNodes: {
    form: 'scope',
    schema: scopeSchema(LIMITS.nodes),
    field: 'request.extraSafeguardNodes',
    flag: '--also-safeguard <nodes>',
    help: 'take these out of service too, without updating them',
    alsoFor: ['take'],
  },
  reason: {
    form: 'text',
    schema: reasonSchema,
    field: 'request.reason',
    flag: '--reason <text>',
    help: 'why, for the audit',
    // An entry has a place of its own for it, and a take a flag of its own, which is required.
    audit: false,
    alsoFor: ['rollout'],
  },
  startTime: {
    form: 'time',
    schema: time,
    field: 'request.startTime',
    flag: '--start <time>',
    help: 'not before this time, or this long from now',
    alsoFor: ['rollout', 'take'],
  },
  expireTime: {
    form: 'time',
    schema: time,
    field: 'request.expireTime',
    flag: '--expire <time>',
    help: 'give up on what has not begun to drain by then; to bound the flash, use windows',
    alsoFor: ['rollout', 'take'],
  },
  priority: {
    form: 'choice',
    schema: z.enum(['urgent', 'low'], 'must be urgent, normal or low').optional(),
    field: 'options.priority',
    flag: '--priority <priority>',
    help: 'urgent work goes ahead, and displaces drains',
    choices: ['urgent', 'normal', 'low'],
    usual: 'normal',
    alsoFor: ['rollout', 'take'],
  },
  drain: {
    form: 'choice',
    schema: z.enum(DRAIN_MODES, 'must be now or patient').optional(),
    field: 'drain.mode',
    flag: '--drain <when>',
    help: 'now, or patient to wait in service for a cheap moment',
    choices: DRAIN_MODES,
    // The audit has how it will drain, which may be the site's choice.
    audit: false,
    alsoFor: ['rollout', 'take'],
  },
  finishBy: {
    form: 'time',
    schema: time,
    field: 'drain.finishBy',
    flag: '--finish-by <time>',
    help: 'be patient, but pay what it takes to end by then',
    alsoFor: ['rollout', 'take'],
  },
  graceSeconds: {
    form: 'seconds',
    schema: z.number(GRACE_RANGE).min(0, GRACE_RANGE).max(LIMITS.graceSeconds, GRACE_RANGE).optional(),
    field: 'drain.graceSeconds',
    flag: '--grace <duration>',
    help: 'how long users may stay',
    audit: 'grace',
    alsoFor: ['rollout', 'take'],
  },
  dangerSkipSafeguarding: {
    form: 'switch',
    schema: z.boolean(),
    field: 'request.dangerSkipSafeguarding',
    flag: '--danger-skip-safeguarding',
    help: 'work on nodes that may be in use',
    bypass: true,
    alsoFor: ['rollout'],
  },
  dangerSkipConflictExclusion: {
    form: 'switch',
    schema: z.boolean(),
    field: 'request.dangerSkipConflictExclusion',
    flag: '--danger-skip-conflict-exclusion',
    help: 'start although other work holds the nodes; needs --reason',
    bypass: true,
    alsoFor: [],
  },
  ignoredHealthAlertClassifications: {
    form: 'words',
    schema: setOf(nameSchema, LIMITS.namesPerList),
    field: 'request.ignoredHealthAlertClassifications',
    flag: '--ignore-alert <classification>',
    help: 'start despite alerts of only such classifications',
    bypass: true,
    alsoFor: ['rollout'],
  },
  repairs: {
    form: 'operations',
    schema: setOf(idSchema, LIMITS.repairs),
    field: 'request.repairs',
    flag: '--repairs <id>',
    help: 'take over the nodes that this work holds',
    bypass: true,
    alsoFor: ['rollout', 'take'],
  },
  releaseOnFailure: {
    form: 'switch',
    schema: z.boolean(),
    field: 'request.releaseOnFailure',
    flag: '--release-on-failure',
    help: 'put nodes back even if their update fails',
    bypass: true,
    alsoFor: ['rollout'],
  },
  onGraceExpiry: {
    form: 'choice',
    schema: z.enum(['fail', 'evict'], 'must be fail or evict').optional(),
    field: 'drain.onGraceExpiry',
    flag: '--on-grace-expiry <action>',
    help: 'what then; evict is a bypass',
    choices: ['fail', 'evict'],
    bypass: 'evict',
    alsoFor: ['rollout', 'take'],
  },
  ignoreWindows: {
    form: 'switch',
    schema: z.boolean().optional(),
    field: 'options.ignoreWindows',
    flag: '--ignore-windows',
    help: "begin outside the site's windows, and in a freeze",
    bypass: true,
    alsoFor: ['rollout', 'take'],
  },
} as const satisfies Record<string, Declaration>;

type Table = typeof TABLE;
type Shape = { -readonly [Name in keyof Table]: Table[Name]['schema'] };
export type OptionField = Table[keyof Table]['field'];

export const OPTION: Record<keyof Table, Declaration> = TABLE;
export const OPTIONS = Object.entries(TABLE).map(([name, option]) => ({ name, ...option })) as readonly (Declaration & {
  name: keyof Table;
})[];

export const optionsSchema = z.object(Object.fromEntries(OPTIONS.map(({ name, schema }) => [name, schema])) as Shape);
export type Options = z.infer<typeof optionsSchema>;
