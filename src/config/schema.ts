import { z } from 'zod';
import { apiSchema } from './api.js';
import { baselineSchema, requireManifest } from './baseline.js';
import { freezes, groupBudgets, requireLabelSource, windows } from './calendar.js';
import { checks, requireSlurmForJobs } from './checks.js';
import { guardSchema } from './guards.js';
import { installers } from './installers.js';
import { inventorySchema, requireSources } from './inventory.js';
import { notifySchema } from './notify.js';
import { healthSchema, remediationSchema, requireWhatRemediesNeed } from './remediation.js';
import type { SiteFile } from './site-file.js';
import { updaterKeys } from './updaters.js';
import {
  countOrPercent,
  duration,
  encryptionKey,
  keys,
  listOf,
  pathFrom,
  secret,
  section,
  text,
  variableName,
  wholeNumber,
  type Path,
  type Secret,
} from './values.js';

// Each message completes "expected ...".

/** Every key of the site file, with its default. Paths are resolved from `folder`. */
export function siteSchema(folder: string): z.ZodType<SiteFile> {
  const path = pathFrom(folder);
  const secretVariables: string[] = [];
  const variable = variableName.transform((name) => {
    secretVariables.push(name);
    return name;
  });

  return keys({
    inventory: inventorySchema(path),
    ...updaterKeys(variable, path),
    guards: listOf(guardSchema(path), 16),
    checks,
    installers,
    safeguard: section(safeguard()),
    budget: section(keys({ maxUnavailable: countOrPercent.optional(), per: groupBudgets })),
    windows,
    freezes,
    breaker: section(keys({ failuresInARow: wholeNumber(1, 1000).default(3) })),
    admission: section(keys({ livenessInterval: duration('30s', '100ms', '1h') })).transform((admission) => ({
      livenessIntervalMs: admission.livenessInterval,
    })),
    manifests: section(keys({ firmware: path.optional(), nvos: path.optional() })),
    baseline: baselineSchema,
    health: healthSchema(variable, path),
    remediation: remediationSchema,
    gpusPerTray: wholeNumber(1, 1000).default(4),
    secrets: section(secrets(variable, path)),
    notify: notifySchema(variable, path),
    api: section(apiSchema(path)),
    temporal: section(temporal(variable, path)),
    store: section(store(variable, path)),
  })
    .superRefine(requireSources)
    .transform((site) => ({ ...site, folder, secretVariables }))
    .transform(requireLabelSource)
    .transform(requireManifest)
    .transform(requireWhatRemediesNeed)
    .transform(requireSlurmForJobs)
    .transform(checkNicoGuard);
}

function safeguard(): z.ZodType<SiteFile['safeguard']> {
  return keys({
    grace: duration('4h', '0s', '30d'),
    onGraceExpiry: z.enum(['fail', 'evict'], 'fail or evict').default('fail'),
    drain: z.enum(['now', 'patient'], 'now or patient').default('now'),
    pollInterval: duration('10s', '10ms', '1h'),
    evictionTimeout: duration('30m', '100ms', '30d'),
    returnTimeout: duration('30m', '100ms', '30d'),
  }).transform((safeguard) => ({
    drain: safeguard.drain,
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

function store(variable: Path, path: Path): z.ZodType<SiteFile['store']> {
  return keys({ urlEnv: variable.optional(), urlFile: path.optional() })
    .refine(({ urlEnv, urlFile }) => !(urlEnv && urlFile), 'urlEnv or urlFile, not both')
    .transform(({ urlEnv, urlFile }) => ({
      url: urlEnv || urlFile ? postgresUrl(secret("the record's database address", urlEnv, urlFile)) : undefined,
    }));
}

function postgresUrl(read: Secret): Secret {
  return () => {
    // The driver would take anything else for the name of a database on some default host.
    if (/^postgres(ql)?:\/\//.test(read())) return read();
    throw new Error("the record's database address must begin with postgres://");
  };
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
