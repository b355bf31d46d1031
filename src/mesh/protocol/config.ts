import { closeSync, constants, fstatSync, openSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { meshSiteSchema, serviceConfigSchema, type ServiceConfig } from '../../core/mesh/config-files.js';
import type { Argv } from '../../core/mesh/objects.js';
import { planRank, ringPaths, type RankPlan } from '../../core/mesh/plan.js';
import type { LivenessRules, RecoveryRules } from '../../core/mesh/rank-state.js';
import { ringSchema, type Ring } from '../../core/mesh/ring.js';
import { timingFor, type Timing } from '../../core/mesh/timing.js';
import type { TemporalTarget } from '../../drivers/temporal.js';
import { readSharedJsonFile, type IgnoredKey } from './json-file.js';
import { digest, PROTOCOL } from './signing.js';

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

/** A program that the service config names. It runs in that file's folder. */
export interface CheckProgram {
  argv: Argv;
  cwd: string;
  timeoutMs: number;
}

export interface RankConfig {
  mesh: MeshConfig;
  rank: number;
  address: string;
  plan: RankPlan;
  stateDir: string;
  marksDir: string;
  marker: { binary: string; sha256: string };
  model: ModelConfig;
  recovery?: RecoveryRules;
  beforeStart?: CheckProgram;
  liveness?: CheckProgram & LivenessRules & { everyMs: number };
  plannedOutageLimitMs: number;
  ignoredKeys: IgnoredKey[];
  /** Read only on demand: a server that merely guards the mesh does not have the agent's credentials. */
  temporal?: () => TemporalTarget;
}

/** Reads a rank's service config and the three files that it leads to. It changes nothing. */
export function loadRankConfig(file: string): RankConfig {
  const { content: service, ignored } = readSharedJsonFile(file, serviceConfigSchema);
  const beside = (path: string): string => resolve(dirname(file), path);
  const siteFile = beside(service.site_path);
  const { content: site, ignored: ignoredInSite } = readSharedJsonFile(siteFile, meshSiteSchema, `${file}: site_path`);
  const ringFile = resolve(dirname(siteFile), site.topology_file);
  const { content: ring, ignored: ignoredInRing } = readSharedJsonFile(
    ringFile,
    ringSchema,
    `${siteFile}: topology_file`,
  );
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
    ...optionalFeatures(service, beside('.')),
    ignoredKeys: [...ignored, ...ignoredInSite, ...ignoredInRing],
    temporal: temporal && (() => temporalTarget(temporal, beside)),
  };
}

function optionalFeatures(
  { auto_recover, before_start, liveness, max_planned_outage_seconds }: ServiceConfig,
  cwd: string,
): Pick<RankConfig, 'recovery' | 'beforeStart' | 'liveness' | 'plannedOutageLimitMs'> {
  return {
    recovery: auto_recover && {
      maxTries: auto_recover.max_tries,
      backoffMs: auto_recover.backoff_seconds * 1000,
      settleMs: auto_recover.settle_seconds * 1000,
      stableMs: auto_recover.stable_seconds * 1000,
    },
    beforeStart: before_start && { argv: before_start.run, cwd, timeoutMs: before_start.timeout_seconds * 1000 },
    liveness: liveness && {
      argv: liveness.run,
      cwd,
      timeoutMs: liveness.timeout_seconds * 1000,
      afterMs: liveness.after_seconds * 1000,
      everyMs: liveness.every_seconds * 1000,
      failuresInARow: liveness.failures,
    },
    plannedOutageLimitMs: max_planned_outage_seconds * 1000,
  };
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
