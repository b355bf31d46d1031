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

const MANIFEST = 'The path of the manifest.';
const KEY = '32 bytes from `openssl rand -base64 32`.';
const PEM = 'PEM files, with `cert` and `key` both or neither.';
const API_KEY = 'An API key, as for Temporal Cloud.';
const DATABASE = 'Its `postgres://` address.';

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
    inventory: inventorySchema(path).describe('Where the nodes are listed, in either `file` or `nico`.'),
    ...updaterKeys(variable, path),
    guards: listOf(guardSchema(path), 16).describe(
      'The [systems that place work on nodes](guards.md), each with a `kind` from below; without one, no tray can be guarded.',
    ),
    checks: checks.describe('[Programs that a node must pass](checks.md) before it returns to service.'),
    installers: installers.describe('Programs that [install drivers, kernels and NIC images](installers.md).'),
    safeguard: section(safeguard()).describe('How nodes are [drained](draining.md) and returned to service.'),
    budget: section(
      keys({
        maxUnavailable: countOrPercent
          .optional()
          .describe("The site's cap, such as `18` or `10%`; without it there is none."),
        per: groupBudgets.describe('[Caps for each group](calendar.md) of trays.'),
      }),
    ).describe('How many compute trays may be out of service at once.'),
    windows: windows.describe('[When hardware work may begin](calendar.md); nodes without a window are unrestricted.'),
    freezes: freezes.describe('Periods in which no hardware work begins.'),
    breaker: section(
      keys({
        failuresInARow: wholeNumber(1, 1000)
          .default(3)
          .describe('How many consecutive operations with a failed or unknown outcome pause it.'),
      }),
    ).describe('When the site pauses itself.'),
    admission: section(
      keys({
        livenessInterval: duration('30s', '100ms', '1h').describe(
          'Time between looks for terminated operations and trays that are down.',
        ),
      }),
    )
      .transform((admission) => ({
        livenessIntervalMs: admission.livenessInterval,
      }))
      .describe('How the queue keeps up with the site.'),
    manifests: section(
      keys({ firmware: path.optional().describe(MANIFEST), nvos: path.optional().describe(MANIFEST) }),
    ).describe("The site's default manifests."),
    baseline: baselineSchema.describe('Regular [surveys for drift](drift.md) from `manifests`.'),
    health: healthSchema(variable, path).describe('Alertmanagers whose alerts count against nodes.'),
    remediation: remediationSchema.describe('[Mending faulty nodes](remediation.md), which also needs `checks`.'),
    gpusPerTray: wholeNumber(1, 1000)
      .default(4)
      .describe("A tray's GPUs, where neither the inventory nor the scheduler says."),
    secrets: section(secrets(variable, path)).describe('Encryption of the access tokens in requests.'),
    notify: notifySchema(variable, path).describe('The receivers of [notices](notices.md).'),
    api: section(apiSchema(path)).describe(
      "Who may call [the API](api.md), named as `user:NAME`, `user:#UID`, `group:NAME` or a certificate's common name.",
    ),
    temporal: section(temporal(variable, path)).describe('How to connect to Temporal.'),
    store: section(store(variable, path)).describe(
      'A PostgreSQL database for [the record](record.md), which is otherwise a local file.',
    ),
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
    grace: duration('4h', '0s', '30d').describe('How long users have to leave.'),
    onGraceExpiry: z
      .enum(['fail', 'evict'], 'fail or evict')
      .default('fail')
      .describe('After the grace, `fail` releases the nodes and `evict` forces users off.'),
    drain: z
      .enum(['now', 'patient'], 'now or patient')
      .default('now')
      .describe('Either `now` or `patient`, unless the request says.'),
    pollInterval: duration('10s', '10ms', '1h').describe('Time between polls of the guards.'),
    evictionTimeout: duration('30m', '100ms', '30d').describe('How long evicted users have to go.'),
    returnTimeout: duration('30m', '100ms', '30d').describe('How long a node has to return to service.'),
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
  const key = keys({
    id: text.describe('A unique name.'),
    keyEnv: variable.optional().describe(KEY),
    keyFile: path.optional().describe(KEY),
  })
    .refine(({ keyEnv, keyFile }) => !keyEnv !== !keyFile, 'either keyEnv or keyFile')
    .transform(({ id, keyEnv, keyFile }) => ({ id, key: encryptionKey(id, keyEnv, keyFile) }));
  const distinct = (all: { id: string }[]): boolean => new Set(all.map(({ id }) => id)).size === all.length;
  return keys({
    keys: listOf(key, 100)
      .refine(distinct, 'a different id for each key')
      .describe('The first key encrypts, and any decrypts.'),
  });
}

function temporal(variable: Path, path: Path): z.ZodType<SiteFile['temporal']> {
  const tls = keys({
    ca: path.optional().describe(PEM),
    cert: path.optional().describe(PEM),
    key: path.optional().describe(PEM),
    serverName: text.optional().describe("The name in the server's certificate."),
  });
  return keys({
    tls: tls
      .refine(({ cert, key }) => !cert === !key, 'both cert and key, or neither')
      .optional()
      .describe("Turns TLS on; `{}` trusts the system's roots."),
    apiKeyEnv: variable.optional().describe(API_KEY),
    apiKeyFile: path.optional().describe(API_KEY),
  })
    .refine(({ apiKeyEnv, apiKeyFile }) => !(apiKeyEnv && apiKeyFile), 'apiKeyEnv or apiKeyFile, not both')
    .transform(({ tls, apiKeyEnv, apiKeyFile }) => ({
      tls,
      apiKey: apiKeyEnv || apiKeyFile ? secret("Temporal's API key", apiKeyEnv, apiKeyFile) : undefined,
    }));
}

function store(variable: Path, path: Path): z.ZodType<SiteFile['store']> {
  return keys({ urlEnv: variable.optional().describe(DATABASE), urlFile: path.optional().describe(DATABASE) })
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
