// The service config and the site file of a mesh. Key names are those of the files that four-rank rings already use.
import { z } from 'zod';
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

// The top level of each file may hold keys of other tools. The reader leaves them out, with a warning.
export const serviceConfigSchema = z
  .object({
    schema: z.literal('sparkring-managed-mesh/v1'),
    site_path: path,
    rank: z
      .int()
      .min(0)
      .max(RING_SIZE - 1),
    key_file: path,
    epoch: hexDigits(32),
    health_port: z.int().min(1024).max(65535).default(9975),
    state_dir: absolutePath,
    container_id: hexDigits(64).optional(),
    container_image: z
      .string()
      .regex(/^sha256:[0-9a-f]{64}$/, 'expected sha256: and 64 lowercase hex digits')
      .optional(),
    model_command: argv.optional(),
    grace_seconds: z.number().min(1).max(86_400).default(DEFAULT_GRACE_SECONDS),
    marks_dir: absolutePath.default('/var/lib/mnme-mesh'),
    temporal: temporal.optional(),
    auto_recover: z.preprocess(orBoolean, autoRecover.optional()).optional(),
    before_start: z.preprocess(orBareCommand, beforeStart).optional(),
    liveness: z.preprocess(orBareCommand, liveness).optional(),
    max_planned_outage_seconds: seconds(0),
  })
  .superRefine(({ auto_recover, liveness }, context) => {
    if (!auto_recover || !liveness) return;
    const needed = liveness.after_seconds + liveness.failures * (liveness.every_seconds + liveness.timeout_seconds);
    if (auto_recover.stable_seconds > needed) return;
    const message = `must be over the ${needed} s that liveness may take, or a wedged model is restarted for ever`;
    context.addIssue({ code: 'custom', path: ['auto_recover', 'stable_seconds'], message });
  })
  .superRefine((service, context) => {
    for (const key of ['container_id', 'container_image'] as const) {
      if (Boolean(service[key]) !== Boolean(service.model_command)) continue;
      const message = service[key] ? 'not allowed beside model_command' : 'required, unless model_command is given';
      context.addIssue({ code: 'custom', path: [key], message });
    }
  });

export type ServiceConfig = z.infer<typeof serviceConfigSchema>;

export const meshSiteSchema = z.object({
  schema: z.string().regex(/^sparkring-.*site\/v1$/, 'expected a site, such as sparkring-glm53-mtp3-mesh-site/v1'),
  topology_file: path,
  management_addresses: z
    .array(z.ipv4().refine((address) => address !== '0.0.0.0', "expected one host's address"))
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
