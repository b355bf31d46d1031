import { closeSync, constants, fstatSync, openSync, readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { z } from 'zod';
import { meshSiteSchema, serviceConfigSchema, type ServiceConfig } from '../../core/mesh/config-files.js';
import type { Argv } from '../../core/mesh/objects.js';
import { planRank, ringPaths, type RankPlan } from '../../core/mesh/plan.js';
import { ringSchema, type Ring } from '../../core/mesh/ring.js';
import { timingFor, type Timing } from '../../core/mesh/timing.js';
import { clip, messageOf, someOf } from '../../core/text.js';
import { decodeText } from '../../drivers/decode-text.js';
import type { TemporalTarget } from '../../drivers/temporal.js';
import { digest, PROTOCOL } from './signing.js';

const DOCUMENT_BYTES_MAX = 1024 * 1024;
const KEY_BYTES = 32;

/** What all ranks share, and all that is needed to talk to them. */
export interface MeshConfig {
  /** The container prefix and the start of the epoch, which together tell one installation from another. */
  id: string;
  /** In rank order. */
  addresses: string[];
  port: number;
  key: Buffer;
  epoch: string;
  /** A digest of everything that the ranks must agree on. */
  identity: string;
  timing: Timing;
}

export type ModelConfig =
  { kind: 'docker'; id: string; image: string; name: string } | { kind: 'command'; argv: Argv; cwd: string };

export interface RankConfig {
  mesh: MeshConfig;
  rank: number;
  address: string;
  plan: RankPlan;
  stateDir: string;
  marksDir: string;
  marker: { binary: string; sha256: string };
  model: ModelConfig;
  /** Read only on demand: a server that merely guards the mesh does not have the agent's credentials. */
  temporal?: () => TemporalTarget;
}

/** Reads a rank's service config and the three files that it leads to. It changes nothing. */
export function loadRankConfig(file: string): RankConfig {
  const service = readJsonFile(file, serviceConfigSchema);
  const beside = (path: string): string => resolve(dirname(file), path);
  const siteFile = beside(service.site_path);
  const site = readJsonFile(siteFile, meshSiteSchema, `${file}: site_path`);
  const ringFile = resolve(dirname(siteFile), site.topology_file);
  const ring = readJsonFile(ringFile, ringSchema, `${siteFile}: topology_file`);
  refuseUnusedOverrides(ring, ringFile);

  const { rank, epoch, health_port: port, container_id: id = '', container_image: image = '', temporal } = service;
  const graceMs = service.grace_seconds * 1000;
  return {
    mesh: {
      id: `${site.container_prefix}-${epoch.slice(0, 8)}`,
      addresses: site.management_addresses,
      port,
      key: readKey(beside(service.key_file), `${file}: key_file`),
      epoch,
      identity: digest({ protocol: PROTOCOL, site, topology: ring, epoch, port, image, grace_ms: graceMs }),
      timing: timingFor(graceMs),
    },
    rank,
    address: site.management_addresses[rank] ?? '',
    plan: planRank(ring, rank),
    stateDir: service.state_dir,
    marksDir: service.marks_dir,
    marker: { binary: site.marker_binary, sha256: site.marker_binary_sha256 },
    model: service.model_command
      ? { kind: 'command', argv: service.model_command, cwd: beside('.') }
      : { kind: 'docker', id, image, name: `${site.container_prefix}-r${rank}` },
    temporal: temporal && (() => temporalTarget(temporal, beside)),
  };
}

/** Reads a JSON file. `namedBy` is the field that led to it, to blame if it is not there. */
export function readJsonFile<T>(file: string, schema: z.ZodType<T>, namedBy?: string): T {
  let text: string;
  try {
    const stat = statSync(file);
    if (!stat.isFile()) throw new Error('it is not a regular file');
    if (stat.size > DOCUMENT_BYTES_MAX) throw new Error('it is larger than 1 MiB');
    text = decodeText(readFileSync(file));
  } catch (error) {
    throw new Error(`${namedBy ? `${namedBy}: ` : ''}cannot read ${file}`, { cause: error });
  }
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    // Some of the parser's messages quote the file, which may be a key given in the wrong place.
    const [position = ''] = / at position \d+/.exec(messageOf(error)) ?? [];
    // eslint-disable-next-line preserve-caught-error
    throw new Error(`${file} is not valid JSON${position}`);
  }
  const parsed = schema.safeParse(json, { error: ({ input }) => (input === undefined ? 'required' : undefined) });
  if (parsed.success) return parsed.data;
  throw new Error(`${file}: ${someOf(parsed.error.issues.map(describeIssue), 3, '; ')}`);
}

function describeIssue({ path, message }: z.core.$ZodIssue): string {
  const field = path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`)).join('');
  return clip(field ? `${field.replace(/^\./, '')}: ${message}` : message, 300);
}

function refuseUnusedOverrides(ring: Ring, file: string): void {
  const paths = ringPaths(ring).map(({ name }) => name);
  const unused = Object.keys(ring.tc_rule_identity_overrides).find((name) => !paths.includes(name));
  if (unused) throw new Error(`${file}: tc_rule_identity_overrides.${unused}: the ring does not use this path`);
}

function readKey(file: string, namedBy: string): Buffer {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const stat = fstatSync(descriptor);
    if (!stat.isFile()) throw new Error('it is not a regular file');
    if (stat.uid !== 0 && stat.uid !== process.geteuid?.()) throw new Error('it belongs to another user');
    if (stat.mode & 0o077) throw new Error('others have access to it (chmod 600 it)');
    if (stat.size !== KEY_BYTES) throw new Error(`it has ${stat.size} bytes, and a key is ${KEY_BYTES} raw bytes`);
    return readFileSync(descriptor);
  } catch (error) {
    const isLink = (error as NodeJS.ErrnoException).code === 'ELOOP';
    throw new Error(`${namedBy}: cannot use ${file}${isLink ? ', a symbolic link' : ''}`, { cause: error });
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

function temporalTarget(
  { address, namespace, tls, api_key_file }: NonNullable<ServiceConfig['temporal']>,
  beside: (path: string) => string,
): TemporalTarget {
  const file = (path: string | undefined): string | undefined => path && beside(path);
  return {
    address,
    namespace,
    tls: tls && { ca: file(tls.ca), cert: file(tls.cert), key: file(tls.key), serverName: tls.server_name },
    apiKey: api_key_file && readFileSync(beside(api_key_file), 'utf8').trim(),
  };
}
