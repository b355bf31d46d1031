// The service config, and the site file of a ring. A ring's key names are those of the files that such rings already use.
import { z } from 'zod';
import { hostAddress, listedRanksSchema, RANKS_MAX } from './listed-ranks.js';
import { RING_SIZE } from './ring.js';
import { DEFAULT_GRACE_SECONDS } from './timing.js';

export function hexDigits(length: number): z.ZodString {
  return z.string().regex(new RegExp(`^[0-9a-f]{${length}}$`), `expected ${length} lowercase hex digits`);
}

const path = z
  .string()
  .min(1)
  .max(4096)
  .refine((text) => !/[:\n\0]/.test(text), 'a path may not hold a colon, a newline or a NUL')
  .refine((text) => !text.includes('REPLACE'), 'the placeholder REPLACE has not been filled in');

const absolutePath = path
  .refine((text) => text.startsWith('/') && /[^/.]/.test(text), 'expected an absolute path other than /')
  .refine((text) => !text.split('/').includes('..'), 'a path may not hold ".."');

const temporal = z.strictObject({
  address: z.string().regex(/^\S+:\d{1,5}$/, 'expected HOST:PORT'),
  namespace: z.string().min(1).max(255).default('default'),
  tls: z
    .strictObject({ ca: path, cert: path, key: path, server_name: z.string().min(1) })
    .partial()
    .refine(({ cert, key }) => !cert === !key, 'cert and key go together')
    .optional(),
  api_key_file: path.optional(),
});

const argv = z.tuple([z.string().min(1)], z.string().max(65_536), 'expected a list: the program, then its arguments');
const seconds = (fallback: number, least = 0, most = 86_400): z.ZodDefault<z.ZodNumber> =>
  z.number().min(least).max(most).default(fallback);

/** A bare list stands for `{ "run": list }`. */
const orBareCommand = (value: unknown): unknown => (Array.isArray(value) ? { run: value } : value);
/** `true` stands for the defaults, and `false` for no key at all. */
const orBoolean = (value: unknown): unknown => (typeof value === 'boolean' ? (value ? {} : undefined) : value);

const autoRecover = z.strictObject({
  max_tries: z.int().min(1).max(100).default(3),
  backoff_seconds: seconds(10, 0, 3600),
  settle_seconds: seconds(60),
  stable_seconds: seconds(3600, 1, 30 * 86_400),
});

const beforeStart = z.strictObject({ run: argv, timeout_seconds: seconds(60, 0.1, 900) });

const liveness = z.strictObject({
  run: argv,
  after_seconds: seconds(900),
  every_seconds: seconds(30, 0.1),
  timeout_seconds: seconds(20, 0.1, 900),
  failures: z.int().min(1).max(100).default(3),
});

export const LISTED_SCHEMA = 'mnme-mesh/v1';
const RING_SCHEMA = 'sparkring-managed-mesh/v1';

const serviceKeys = z.object({
  key_file: path,
  epoch: hexDigits(32),
  health_port: z.int().min(1024).max(65535).default(9975),
  container_id: hexDigits(64).optional(),
  container_image: z
    .string()
    .regex(/^sha256:[0-9a-f]{64}$/, 'expected sha256: and 64 lowercase hex digits')
    .optional(),
  model_command: argv.optional(),
  model_unit: z
    .string()
    .regex(/^\w[\w:.@\\-]{0,240}\.service$/, 'expected the name of a systemd service, such as vllm.service')
    .optional(),
  grace_seconds: z.number().min(1).max(86_400).default(DEFAULT_GRACE_SECONDS),
  marks_dir: absolutePath.default('/var/lib/mnme-mesh'),
  temporal: temporal.optional(),
  auto_recover: z.preprocess(orBoolean, autoRecover.optional()).optional(),
  before_start: z.preprocess(orBareCommand, beforeStart).optional(),
  liveness: z.preprocess(orBareCommand, liveness).optional(),
  max_planned_outage_seconds: seconds(0),
});
type ServiceKeys = z.infer<typeof serviceKeys>;

function refuseEndlessRestarts({ auto_recover, liveness }: ServiceKeys, context: z.RefinementCtx): void {
  if (!auto_recover || !liveness) return;
  const needed = liveness.after_seconds + liveness.failures * (liveness.every_seconds + liveness.timeout_seconds);
  if (auto_recover.stable_seconds > needed) return;
  const message = `must be over the ${needed} s that liveness may take, or a wedged model is restarted for ever`;
  context.addIssue({ code: 'custom', path: ['auto_recover', 'stable_seconds'], message });
}

function requireOneModel(service: ServiceKeys, context: z.RefinementCtx): void {
  const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
  const [other, second] = (['model_command', 'model_unit'] as const).filter((key) => service[key]);
  if (second) refuse(second, `not allowed beside ${other}`);
  for (const key of ['container_id', 'container_image'] as const) {
    if (other && service[key]) refuse(key, `not allowed beside ${other}`);
    if (!other && !service[key]) refuse(key, 'required, unless model_unit or model_command is given');
  }
}

// The top level of a ring's files may hold keys of other tools. The reader leaves them out, with a warning.
export const ringServiceSchema = serviceKeys
  .extend({
    schema: z.literal(RING_SCHEMA, `expected ${LISTED_SCHEMA} with ranks, or ${RING_SCHEMA} with site_path`),
    site_path: path,
    rank: z
      .int()
      .min(0)
      .max(RING_SIZE - 1),
    state_dir: absolutePath,
  })
  .superRefine(refuseEndlessRestarts)
  .superRefine(requireOneModel);
export type RingService = z.infer<typeof ringServiceSchema>;

export const listedServiceSchema = serviceKeys
  .extend({
    schema: z.literal(LISTED_SCHEMA, `expected ${LISTED_SCHEMA}, as the file lists its ranks`),
    name: z
      .string()
      .regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'expected up to 100 letters, digits, dots, dashes and underscores'),
    rank: z
      .int()
      .min(0)
      .max(RANKS_MAX - 1),
    ranks: listedRanksSchema,
    state_dir: absolutePath.default('/run/mnme-mesh'),
  })
  .superRefine(refuseEndlessRestarts)
  .superRefine(requireOneModel)
  .superRefine(({ rank, ranks }, context) => {
    const own = ranks[rank];
    if (!own) return context.addIssue({ code: 'custom', path: ['rank'], message: `expected 0 to ${ranks.length - 1}` });
    for (const key of ['management_netdev', 'ports'] as const) {
      if (!own[key]) context.addIssue({ code: 'custom', path: ['ranks', rank, key], message: 'required of this rank' });
    }
  });
export type ListedService = z.infer<typeof listedServiceSchema>;

export type ServiceConfig = RingService | ListedService;

export const meshSiteSchema = z.object({
  schema: z.string().regex(/^sparkring-.*site\/v1$/, 'expected a site, such as sparkring-glm53-mtp3-mesh-site/v1'),
  topology_file: path,
  management_addresses: z
    .array(hostAddress)
    .length(RING_SIZE)
    .refine((addresses) => new Set(addresses).size === addresses.length, 'an address is repeated'),
  container_prefix: z.string().regex(/^[A-Za-z0-9][\w.-]{0,99}$/, 'expected a container name of up to 100 characters'),
  marker_binary: absolutePath,
  marker_binary_sha256: hexDigits(64),
  model_roots: z.array(absolutePath).length(RING_SIZE),
  cache_roots: z.array(absolutePath).length(RING_SIZE),
  bundle_root: absolutePath,
  state_root: absolutePath,
});
