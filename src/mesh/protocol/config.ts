import { closeSync, constants, fstatSync, openSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import {
  LISTED_SCHEMA,
  listedServiceSchema,
  meshSiteSchema,
  ringServiceSchema,
  type ListedService,
  type RingService,
  type ServiceConfig,
} from '../../core/mesh/config-files.js';
import type { RankLinks } from '../../core/mesh/links.js';
import { listedLinks } from '../../core/mesh/listed-ranks.js';
import type { Argv } from '../../core/mesh/objects.js';
import { planRank, ringLinks, ringPaths, type RankPlan } from '../../core/mesh/plan.js';
import type { LivenessRules, RecoveryRules } from '../../core/mesh/rank-state.js';
import { ringSchema, type Ring } from '../../core/mesh/ring.js';
import { timingFor, type Timing } from '../../core/mesh/timing.js';
import type { TemporalTarget } from '../../drivers/temporal.js';
import { checkOwnJson, checkSharedJson, parseJsonFile, readSharedJsonFile, type IgnoredKey } from './json-file.js';
import { digest, PROTOCOL } from './signing.js';

export const KEY_BYTES = 32;

/** What all ranks share, and all that is needed to talk to them. */
export interface MeshConfig {
  /** The name or container prefix and the start of the epoch, which together tell one installation from another. */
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
  | { kind: 'docker'; id: string; image: string; name?: string }
  | { kind: 'unit'; unit: string }
  | { kind: 'command'; argv: Argv; cwd: string };

/** A program that the service config names. It runs in that file's folder. */
export interface CheckProgram {
  argv: Argv;
  cwd: string;
  timeoutMs: number;
}

export interface RingConfig {
  plan: RankPlan;
  marker: { binary: string; sha256: string };
}

export interface RankConfig {
  mesh: MeshConfig;
  rank: number;
  address: string;
  links: RankLinks;
  /** Given if mnme installs the forwarding. Any other fabric it only watches. */
  ring?: RingConfig;
  stateDir: string;
  marksDir: string;
  model: ModelConfig;
  recovery?: RecoveryRules;
  beforeStart?: CheckProgram;
  liveness?: CheckProgram & LivenessRules & { everyMs: number };
  plannedOutageLimitMs: number;
  ignoredKeys: IgnoredKey[];
  /** Read only on demand: a server that merely guards the mesh does not have the agent's credentials. */
  temporal?: () => TemporalTarget;
}

/** What the two kinds of service config say in different ways. */
interface Fabric extends Pick<RankConfig, 'links' | 'ring' | 'ignoredKeys'> {
  name: string;
  addresses: string[];
  containerName?: string;
  /** What the ranks must agree on. */
  shared: Record<string, unknown>;
}

/** Reads a rank's service config and the files that it leads to. It changes nothing. */
export function loadRankConfig(file: string): RankConfig {
  return rankConfigFrom(parseJsonFile(file), file);
}

export function rankConfigFrom(json: unknown, file: string): RankConfig {
  const { schema, ranks, site_path } = Object(json) as Record<string, unknown>;
  if (schema === LISTED_SCHEMA || (ranks && !site_path)) {
    const service = checkOwnJson(file, listedServiceSchema, json);
    return rankConfig(file, service, listedFabric(service));
  }
  const { content: service, ignored } = checkSharedJson(file, ringServiceSchema, json);
  return rankConfig(file, service, ringFabric(file, service, ignored));
}

function listedFabric({ name, rank, ranks }: ListedService): Fabric {
  const addresses = ranks.map(({ management_address }) => management_address);
  return { name, addresses, links: listedLinks(ranks[rank]), shared: { name, addresses }, ignoredKeys: [] };
}

function ringFabric(file: string, { site_path, rank }: RingService, ignored: IgnoredKey[]): Fabric {
  const siteFile = resolve(dirname(file), site_path);
  const { content: site, ignored: ignoredInSite } = readSharedJsonFile(siteFile, meshSiteSchema, `${file}: site_path`);
  const ringFile = resolve(dirname(siteFile), site.topology_file);
  const { content: ring, ignored: ignoredInRing } = readSharedJsonFile(
    ringFile,
    ringSchema,
    `${siteFile}: topology_file`,
  );
  refuseUnusedOverrides(ring, ringFile);
  return {
    name: site.container_prefix,
    addresses: site.management_addresses,
    containerName: `${site.container_prefix}-r${rank}`,
    links: ringLinks(ring, rank),
    ring: { plan: planRank(ring, rank), marker: { binary: site.marker_binary, sha256: site.marker_binary_sha256 } },
    shared: { site, topology: ring },
    ignoredKeys: [...ignored, ...ignoredInSite, ...ignoredInRing],
  };
}

function rankConfig(file: string, service: ServiceConfig, fabric: Fabric): RankConfig {
  const beside = (path: string): string => resolve(dirname(file), path);
  const { rank, epoch, health_port: port, container_image: image = '', temporal } = service;
  const { name, addresses, links, ring, shared, ignoredKeys } = fabric;
  const graceMs = service.grace_seconds * 1000;
  return {
    mesh: {
      id: `${name}-${epoch.slice(0, 8)}`,
      addresses,
      port,
      key: readKey(beside(service.key_file), `${file}: key_file`),
      epoch,
      identity: digest({ protocol: PROTOCOL, ...shared, epoch, port, image, grace_ms: graceMs }),
      timing: timingFor(graceMs),
    },
    rank,
    address: addresses[rank] ?? '',
    links,
    ring,
    stateDir: service.state_dir,
    marksDir: service.marks_dir,
    model: modelOf(service, fabric, beside('.')),
    ...optionalFeatures(service, beside('.')),
    ignoredKeys,
    temporal: temporal && (() => temporalTarget(temporal, beside)),
  };
}

function modelOf(service: ServiceConfig, { containerName: name }: Fabric, cwd: string): ModelConfig {
  const { model_command: argv, model_unit: unit, container_id: id = '', container_image: image = '' } = service;
  if (argv) return { kind: 'command', argv, cwd };
  return unit ? { kind: 'unit', unit } : { kind: 'docker', id, image, name };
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

export function readKey(file: string, namedBy: string): Buffer {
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
