import { readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, type Document } from 'yaml';
import type { z } from 'zod';
import type { Calendar } from '../core/calendar/calendar.js';
import type { BaselineSettings } from '../core/drift/repairs.js';
import type { RemediationSettings } from '../core/remediation/rules.js';
import type { GroupBudget } from '../core/site/group-budgets.js';
import type { Written } from '../core/site/processes.js';
import { clip, messageOf, someOf } from '../core/text.js';
import type { CheckSettings } from '../drivers/check.js';
import { decodeText } from '../drivers/decode-text.js';
import type { AlertSourceSettings } from '../drivers/health/alertmanager.js';
import type { OidcSettings } from '../drivers/oidc.js';
import type { TlsFiles } from '../drivers/tls.js';
import type { InstallerSettings } from '../drivers/updaters/in-band/installer.js';
import type { Receiver } from '../drivers/webhook.js';
import type { GuardSettings } from './guards.js';
import type { InventorySettings } from './inventory.js';
import { siteSchema } from './schema.js';
import type { UpdaterSettings } from './updaters.js';
import type { Secret } from './values.js';

const FILE_BYTES_MAX = 256 * 1024;

/** A site file, with its defaults filled in, its paths absolute and its durations in milliseconds. */
export interface SiteFile extends UpdaterSettings, Calendar {
  /** The folder that holds the file. */
  folder: string;
  inventory: InventorySettings;
  guards: GuardSettings[];
  checks: CheckSettings[];
  installers: InstallerSettings[];
  safeguard: {
    drain: 'now' | 'patient';
    graceMs: number;
    onGraceExpiry: 'fail' | 'evict';
    pollIntervalMs: number;
    evictionTimeoutMs: number;
    returnTimeoutMs: number;
  };
  budget: { maxUnavailable?: { count: number } | { percent: number }; per: GroupBudget[] };
  breaker: { failuresInARow: number };
  admission: { livenessIntervalMs: number };
  manifests: { firmware?: string; nvos?: string };
  baseline?: BaselineSettings;
  health: AlertSourceSettings[];
  remediation?: RemediationSettings;
  gpusPerTray: number;
  secrets: { keys: { id: string; key: () => Buffer }[] };
  notify: Receiver[];
  api: {
    tls?: Omit<TlsFiles, 'serverName'>;
    oidc?: OidcSettings;
    viewers: string[];
    admins: string[];
    bypass: string[];
  };
  temporal: { tls?: Partial<TlsFiles>; apiKey?: Secret };
  store: { url?: Secret };
  /** The environment variables that hold this site's secrets, which no program that mnme runs should see. */
  secretVariables: string[];
}

export interface WrittenSiteFile extends SiteFile {
  written: Written;
}

/** Reads no other file and no secret. Throws one line that names the file, and each fault's line and key. */
export function readSiteFile(path: string): SiteFile {
  const { written, ...file } = readWrittenSiteFile(path);
  return file;
}

export function readWrittenSiteFile(path: string): WrittenSiteFile {
  const lines = new LineCounter();
  const at = (offset: number): string => `${path}:${lines.linePos(offset).line}`;

  // Pretty errors quote the file, where someone may have put a password.
  const document = parseDocument(readText(path), { lineCounter: lines, prettyErrors: false, merge: true });
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) throw new Error(`${at(fault.pos[0])}: not valid YAML: ${clip(fault.message, 120)}`);

  const written = contentsOf(document, path);
  const parsed = siteSchema(dirname(resolve(path))).safeParse(written);
  if (parsed.success) return { ...parsed.data, written: written as Written };
  // A misspelt key goes first: it is often why another is missing.
  const faults = parsed.error.issues
    .toSorted((a, b) => Number(b.code === 'unrecognized_keys') - Number(a.code === 'unrecognized_keys'))
    .flatMap((issue) => explain(issue, document))
    .map(({ keys, problem }) => `${at(offsetOf(document, keys))}: ${nameOf(keys)}: ${problem}`);
  throw new Error(someOf(faults, 3, '; '));
}

function readText(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a file');
    if (stats.size > FILE_BYTES_MAX) throw new Error(`it is larger than ${FILE_BYTES_MAX / 1024} KiB`);
    // Text pasted from a web page has no-break spaces, which look like spaces to everyone but YAML.
    return decodeText(readFileSync(path)).replaceAll('\u00a0', ' ');
  } catch (error) {
    throw new Error(`cannot read the site file ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function contentsOf(document: Document, path: string): unknown {
  try {
    return document.toJS() ?? {};
  } catch (error) {
    throw new Error(`${path}: not valid YAML: ${messageOf(error)}`, { cause: error });
  }
}

function explain(issue: z.core.$ZodIssue, document: Document): { keys: PropertyKey[]; problem: string }[] {
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map((key) => ({ keys: [...issue.path, key], problem: `unknown key; expected ${issue.message}` }));
  }
  const missing = issue.code === 'invalid_type' && issue.path.length > 0 && !document.hasIn(issue.path);
  return [{ keys: issue.path, problem: `${missing ? 'missing; ' : ''}expected ${issue.message}` }];
}

function nameOf(keys: readonly PropertyKey[]): string {
  const steps = keys.map((key) => (typeof key === 'number' ? `[${key}]` : `.${clip(String(key), 40)}`));
  return steps.join('').slice(1) || 'the file';
}

/** Where the key is written or, if it is missing, the nearest key above it. */
function offsetOf(document: Document, keys: readonly PropertyKey[]): number {
  if (keys.length === 0) return 0;
  const above = keys.slice(0, -1);
  const parent = document.getIn(above, true);
  let node: unknown;
  if (isMap(parent)) node = parent.items.find(({ key }) => isScalar(key) && String(key.value) === keys.at(-1))?.key;
  if (isSeq(parent)) node = parent.items[Number(keys.at(-1))];
  return isNode(node) && node.range ? node.range[0] : offsetOf(document, above);
}
