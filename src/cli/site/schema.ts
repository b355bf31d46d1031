import { z } from 'zod';
import { RING_SIZE } from '../../core/mesh/ring.js';
import type { GuardSettings, SiteFile } from './site-file.js';
import {
  address,
  countOrPercent,
  duration,
  encryptionKey,
  flag,
  pathFrom,
  secret,
  text,
  variableName,
  wholeNumber,
} from './values.js';

// Each message completes "expected ...".

type Path = z.ZodType<string>;

/** Every key of the site file, with its default. Paths are resolved from `folder`. */
export function siteSchema(folder: string): z.ZodType<SiteFile> {
  const path = pathFrom(folder);
  const secretVariables: string[] = [];
  const variable = variableName.transform((name) => {
    secretVariables.push(name);
    return name;
  });

  return keys({
    inventory: inventory(path),
    rms: rms(path),
    credentials: section(keys({ bmc: login('BMC', variable, path), nvos: login('NVOS', variable, path) })),
    guards: listOf(guard(path), 16),
    safeguard: section(safeguard()),
    budget: section(keys({ maxUnavailable: countOrPercent.optional() })),
    breaker: section(keys({ failuresInARow: wholeNumber(1, 1000).default(3) })),
    admission: section(keys({ livenessInterval: duration('30s', '100ms', '1h') })).transform((admission) => ({
      livenessIntervalMs: admission.livenessInterval,
    })),
    manifests: section(keys({ firmware: path.optional(), nvos: path.optional() })),
    gpusPerTray: wholeNumber(1, 1000).default(4),
    secrets: section(secrets(variable, path)),
    api: section(api(path)),
    temporal: section(temporal(variable, path)),
  })
    .transform((site) => ({ ...site, folder, secretVariables }))
    .transform(checkNicoGuard);
}

function inventory(path: Path): z.ZodType<SiteFile['inventory']> {
  const types = keys({
    compute: text.default('COMPUTE_GB200_NVIDIA'),
    switch: text.default('SWITCH_GB200_NVIDIA'),
    power_shelf: text.default('POWERSHELF_GB200_LITEON'),
  });
  const nico = keys({ ...endpoint(path), maxAge: duration('1m', '0s', '1d'), types: section(types) })
    .refine(choosesTransport, TRANSPORT)
    .transform(({ address, tls, maxAge, types }) => ({ address, tls, maxAgeMs: maxAge, types }));
  return keys({ file: path.optional(), nico: nico.optional() }).transform(({ file, nico }, context) => {
    if (file && !nico) return { file };
    if (nico && !file) return { nico };
    context.addIssue('either file or nico');
    return z.NEVER;
  });
}

function rms(path: Path): z.ZodType<SiteFile['rms']> {
  return keys({
    ...endpoint(path),
    topologyType: text.optional(),
    pollInterval: duration('10s', '10ms', '1h'),
    jobTimeout: duration('6h', '100ms', '30d'),
    unknownTimeout: duration('1h', '100ms', '30d'),
    verifyTimeout: duration('15m', '100ms', '30d'),
  })
    .refine(choosesTransport, TRANSPORT)
    .transform((rms) => ({
      address: rms.address,
      tls: rms.tls,
      topologyType: rms.topologyType,
      pollIntervalMs: rms.pollInterval,
      jobTimeoutMs: rms.jobTimeout,
      unknownTimeoutMs: rms.unknownTimeout,
      verifyTimeoutMs: rms.verifyTimeout,
    }));
}

function login(device: string, variable: Path, path: Path): z.ZodType<SiteFile['credentials']['bmc']> {
  return keys({ username: text, passwordEnv: variable.optional(), passwordFile: path.optional() })
    .refine((login) => !login.passwordEnv !== !login.passwordFile, 'either passwordEnv or passwordFile')
    .transform(({ username, passwordEnv, passwordFile }) => {
      const password = secret(`the ${device} password`, passwordEnv, passwordFile);
      return () => ({ username, password: password() });
    })
    .optional();
}

function guard(path: Path): z.ZodType<GuardSettings> {
  const RUN = 'a list of the program and its arguments, such as [./guard]';
  const run = z.array(text, RUN).min(1, RUN).max(100, 'at most 100 items');
  const RANKS = `a list of ${RING_SIZE} different node ids, in rank order`;
  const ranks = z
    .array(text, RANKS)
    .refine((ids) => ids.length === RING_SIZE && new Set(ids).size === RING_SIZE, RANKS);
  return z
    .discriminatedUnion(
      'kind',
      [
        keys({ kind: z.literal('command'), run, timeout: duration('30s', '100ms', '10m') }),
        keys({ kind: z.literal('nico'), evictionWipesHosts: flag.default(false) }),
        keys({ kind: z.literal('kubernetes'), kubeconfig: path.optional(), context: text.optional() }),
        keys({ kind: z.literal('slurm'), conf: path.optional(), binDir: path.optional() }),
        keys({ kind: z.literal('mesh'), config: path, nodes: ranks }),
      ],
      'a guard whose kind is command, nico, kubernetes, slurm or mesh, in lower case',
    )
    .transform((guard) =>
      guard.kind === 'command' ? { kind: guard.kind, run: guard.run, timeoutMs: guard.timeout } : guard,
    );
}

function safeguard(): z.ZodType<SiteFile['safeguard']> {
  return keys({
    grace: duration('4h', '0s', '30d'),
    onGraceExpiry: z.enum(['fail', 'evict'], 'fail or evict').default('fail'),
    pollInterval: duration('10s', '10ms', '1h'),
    evictionTimeout: duration('30m', '100ms', '30d'),
    returnTimeout: duration('30m', '100ms', '30d'),
  }).transform((safeguard) => ({
    graceMs: safeguard.grace,
    onGraceExpiry: safeguard.onGraceExpiry,
    pollIntervalMs: safeguard.pollInterval,
    evictionTimeoutMs: safeguard.evictionTimeout,
    returnTimeoutMs: safeguard.returnTimeout,
  }));
}

function secrets(variable: Path, path: Path): z.ZodType<SiteFile['secrets']> {
  const key = keys({ id: text, keyEnv: variable.optional(), keyFile: path.optional() })
    .refine(({ keyEnv, keyFile }) => !keyEnv !== !keyFile, 'either keyEnv or keyFile')
    .transform(({ id, keyEnv, keyFile }) => ({ id, key: encryptionKey(id, keyEnv, keyFile) }));
  const distinct = (all: { id: string }[]): boolean => new Set(all.map(({ id }) => id)).size === all.length;
  return keys({ keys: listOf(key, 100).refine(distinct, 'a different id for each key') });
}

function api(path: Path): z.ZodType<SiteFile['api']> {
  const names = listOf(text, 1000);
  return keys({
    tls: keys({ ca: path, cert: path, key: path }).optional(),
    viewers: names,
    admins: names,
    bypass: names,
  }).refine(
    ({ tls, viewers, admins, bypass }) => tls || viewers.length + admins.length + bypass.length === 0,
    'tls beside viewers, admins or bypass, since only a certificate can name a caller',
  );
}

function temporal(variable: Path, path: Path): z.ZodType<SiteFile['temporal']> {
  const tls = keys({ ca: path.optional(), cert: path.optional(), key: path.optional(), serverName: text.optional() });
  return keys({
    tls: tls.refine(({ cert, key }) => !cert === !key, 'both cert and key, or neither').optional(),
    apiKeyEnv: variable.optional(),
    apiKeyFile: path.optional(),
  })
    .refine(({ apiKeyEnv, apiKeyFile }) => !(apiKeyEnv && apiKeyFile), 'apiKeyEnv or apiKeyFile, not both')
    .transform(({ tls, apiKeyEnv, apiKeyFile }) => ({
      tls,
      apiKey: apiKeyEnv || apiKeyFile ? secret("Temporal's API key", apiKeyEnv, apiKeyFile) : undefined,
    }));
}

function checkNicoGuard(site: SiteFile, context: z.RefinementCtx): SiteFile {
  for (const [index, guard] of site.guards.entries()) {
    if (guard.kind !== 'nico') continue;
    const expected = (message: string): void => context.addIssue({ code: 'custom', path: ['guards', index], message });
    if (!('nico' in site.inventory)) expected('inventory.nico, whose address this guard uses');
    if (site.safeguard.onGraceExpiry === 'evict' && !guard.evictionWipesHosts) {
      expected("evictionWipesHosts: true, or onGraceExpiry: fail, since eviction in NICo wipes the tenant's host");
    }
  }
  return site;
}

const TRANSPORT = 'either tls: { ca, cert, key } or insecure: true';

function endpoint(path: Path): {
  address: z.ZodString;
  tls: z.ZodType<SiteFile['rms']['tls']>;
  insecure: z.ZodType<boolean>;
} {
  const tls = keys({ ca: path, cert: path, key: path, serverName: text.optional() });
  return { address, tls: tls.optional(), insecure: flag.default(false) };
}

function choosesTransport({ tls, insecure }: { tls?: unknown; insecure: boolean }): boolean {
  return insecure === (tls === undefined);
}

function keys<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, `keys among ${Object.keys(shape).join(', ')}`);
}

/** May be left out, or left empty, as it is when all its lines are commented out. */
function section<T>(schema: z.ZodType<T>): z.ZodType<T> {
  return z.preprocess((value) => value ?? {}, schema).prefault({});
}

function listOf<T>(item: z.ZodType<T>, most: number): z.ZodType<T[]> {
  const list = z.array(item, 'a list').max(most, `at most ${most} items`);
  return z.preprocess((value) => value ?? [], list).prefault([]);
}
