// What a manifest can do for a request's nodes, as far as can be told without asking any of them.
import { readInBand, installerFor, type InstallerOutline } from '../in-band/manifest.js';
import { LIMITS } from '../limits.js';
import { answersTo, parseRedfishManifest, updatersOf } from '../redfish/manifest.js';
import { Refusal } from '../refusal.js';
import { NODE_KINDS, type NodeKind, type SiteNode } from '../site/node.js';
import { count, someOf } from '../text.js';
import { flashProblem, partsFor } from './manifest-parts.js';
import { refuseSecretsIn } from './manifest-secrets.js';
import { outlineManifest } from './manifest.js';

export type Target = Pick<SiteNode, 'id' | 'kind' | 'type' | 'updater'>;

interface Source {
  manifest: string;
  /** What an error calls the manifest. */
  field: string;
  /** The site's rms.channel. */
  channel?: string;
  installers?: readonly InstallerOutline[];
}

interface ImagePlan {
  name: string;
  /** The kinds of node that it has an image for. */
  kinds: NodeKind[];
  version?: string;
  isTogether?: true;
}

/** Returns why there is nothing to do, or throws if the work could only fail. */
export function planNvos({ manifest, field, channel }: Source, targets: readonly Target[]): ImagePlan | string {
  const forms = updatersOf(manifest, field);
  if (!forms.rms) return `the manifest is for ${forms.redfish ? 'Redfish' : 'installers'}, and NVOS needs RMS`;
  const { name, nvos } = outlineManifest(manifest, field, channel);
  if (!nvos) return 'the manifest has no NVOS image';
  refuseSecretsIn(manifest, field);
  if (nvos.problem && targets.some(({ kind }) => kind === 'switch')) refuse(field, nvos.problem);
  return { name, kinds: ['switch'], version: nvos.version };
}

/** Returns why there is nothing to do, or throws if the work could only fail. */
export function planFirmware(
  source: Source,
  targets: readonly Target[],
  components: readonly string[],
): ImagePlan | string {
  const { name, parts, outside } = readInBand(source.manifest, source.field, components);
  const installers = parts.map((part) => installerFor(part.name, source.installers ?? []));
  if (!outside) refuseSecretsIn(source.manifest, source.field);
  const plan = outside ? planOutside(source, targets, outside) : { name, kinds: [] };
  if (typeof plan === 'string' || parts.length === 0) return plan;
  const kinds = NODE_KINDS.filter((kind) => kind === 'compute' || plan.kinds.some((other) => other === kind));
  return { name: plan.name, kinds, isTogether: installers.some(({ isTogether }) => isTogether) || undefined };
}

/** What RMS and the BMCs install. */
function planOutside(source: Source, targets: readonly Target[], components: readonly string[]): ImagePlan | string {
  const { manifest, field, channel } = source;
  const forms = updatersOf(manifest, field);
  const rms = forms.rms ? outlineManifest(manifest, field, channel) : undefined;
  const redfish = forms.redfish ? parseRedfishManifest(manifest, field) : undefined;
  refuseSecretsIn(manifest, field);
  const servers = targets.filter(({ updater }) => updater === 'redfish');
  const others = targets.filter(({ updater }) => updater !== 'redfish');
  const [parts, packages] = [rms?.parts ?? [], servers.length > 0 ? (redfish?.packages ?? []) : []];

  const rmsKinds = NODE_KINDS.filter((kind) => partsFor(parts, { kind }, components).length > 0);
  const isPackaged = (name: string): boolean => packages.some((one) => answersTo(one, name));
  const hasPackages = components.length > 0 ? components.some(isPackaged) : packages.length > 0;
  const kinds = NODE_KINDS.filter((kind) => rmsKinds.includes(kind) || (kind === 'compute' && hasPackages));

  // Work is planned by kind of node, so trays of one updater cannot be skipped beside those of the other.
  const unserved = [
    ...(hasPackages ? [] : servers),
    ...(rmsKinds.includes('compute') ? [] : others.filter(({ kind }) => kind === 'compute')),
  ];
  const strangers = unserved.filter(({ updater }) => !(updater ? redfish : rms));
  if (strangers.length === targets.length) return wrongUpdater(strangers);
  if (strangers.length > 0 && (kinds.includes('compute') || !rms)) refuse(field, wrongUpdater(strangers));

  const rmsComponents = components.filter(
    (name) => !isPackaged(name) || others.some((node) => partsFor(parts, node, [name]).length > 0),
  );
  const hardware = [...new Map(others.map((node) => [`${node.kind} ${node.type}`, node])).values()];
  if (!rms && rmsComponents.length > 0) {
    const names = [...new Set(packages.flatMap(({ expect }) => Object.keys(expect)))];
    refuse(
      field,
      `the manifest has no component ${someOf(rmsComponents)}; it has ${someOf(names, 10) || 'none for these nodes'}`,
    );
  }
  const asksOfRms = components.length === 0 || rmsComponents.length > 0;
  const problem = asksOfRms ? flashProblem(parts, hardware, rmsComponents) : undefined;
  if (problem) refuse(field, problem);
  if (kinds.includes('compute') && unserved.length > 0) {
    refuse(
      field,
      `it has nothing for ${someOf(unserved.map(({ id }) => id))}, whose updater is not that of the other trays; leave them out`,
    );
  }
  return { name: (servers.length > 0 ? redfish?.name : undefined) ?? rms?.name ?? redfish?.name ?? '', kinds };
}

/** For one operation. A rollout's units are small enough by themselves. */
export function refuseTooManyInstalls(manifest: string, targets: readonly Target[]): void {
  const servers = targets.filter(({ updater }) => updater === 'redfish').length;
  const hasPackages = servers > 0 && updatersOf(manifest, 'manifest').redfish;
  const packages = hasPackages ? parseRedfishManifest(manifest, 'manifest').packages.length : 0;
  const trays = targets.filter(({ kind }) => kind === 'compute').length;
  const parts = readInBand(manifest, 'manifest', []).parts.length;
  if (servers * packages + trays * parts <= LIMITS.packageInstalls) return;
  const sizes = [
    ...(packages > 0 ? [`${servers} Redfish servers times ${count(packages, 'package')}`] : []),
    ...(parts > 0 ? [`${trays} trays times ${count(parts, 'installer')}`] : []),
  ];
  refuse('scope', `${sizes.join(' and ')} is past one operation's limit of ${LIMITS.packageInstalls}; use a rollout`);
}

function wrongUpdater(nodes: readonly Target[]): string {
  const [theirs, its] = nodes[0]?.updater ? ['Redfish', 'RMS'] : ['RMS', 'Redfish'];
  return `the manifest is for ${its}, and the updater of ${someOf(nodes.map(({ id }) => id))} is ${theirs}`;
}

function refuse(field: string, problem: string): never {
  throw new Refusal('INVALID_ARGUMENT', `${field}: ${problem}`);
}
