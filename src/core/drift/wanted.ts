// What nodes should run, as far as the manifests alone tell.
import { shortHash } from '../hash.js';
import { readInBand } from '../in-band/manifest.js';
import { answersTo, parseRedfishManifest, updatersOf } from '../redfish/manifest.js';
import { Refusal } from '../refusal.js';
import { flashedAmong, partsFor, partsPassedOver, type ListedPart, type Part } from '../request/manifest-parts.js';
import { outlineManifest } from '../request/manifest.js';
import type { WorkDefaults } from '../request/plan-work.js';
import type { ActivityRequest } from '../request/request.js';
import type { Work } from '../request/work.js';
import { NODE_KINDS, type NodeKind, type SiteNode } from '../site/node.js';
import { isProvablyNewer } from '../site/versions.js';
import { clip } from '../text.js';
import { IMAGES, numberOf, type ImageKind } from './compare.js';

interface WantedImage {
  name: string;
  manifest: string;
  components: string[];
  /** The nodes that it has something for: RMS's by their kind, and Redfish servers. */
  takers: (NodeKind | 'redfish')[];
  /** RMS's, if no components were named. */
  parts?: Part[];
  /** A bundle has a version for each piece in it. */
  versions: { part: string; piece: string; version: string }[];
}

export type Wanted = Partial<Record<ImageKind, WantedImage>>;

/** The same for two manifests that differ only in their spacing. */
export type ManifestKeys = Partial<Record<ImageKind, string>>;

type Site = Pick<WorkDefaults, 'manifest' | 'channel'>;

/** It has no order, so nothing proves that a part without a version goes forward. */
const NO_VERSION = { piece: '', version: '' };

/** No activities means whichever manifests the site has. */
export function wantedBy(activities: readonly ActivityRequest[], site: Site): Wanted {
  const wanted: Wanted = {};
  for (const image of IMAGES) {
    const asked = activities.find(({ kind }) => kind === image);
    if (activities.length > 0 && !asked) continue;
    const own = asked && 'manifest' in asked ? asked.manifest : '';
    const manifest = own || site.manifest(image);
    const field = own ? `the ${image} manifest` : `manifests.${image}`;
    if (!manifest && asked) throw new Refusal('FAILED_PRECONDITION', `the site file has no ${field}`);
    if (!manifest) continue;
    wanted[image] =
      image === 'nvos'
        ? readNvos(manifest, field, site.channel)
        : readFirmware(manifest, field, asked?.kind === 'firmware' ? asked.components : [], site.channel);
  }
  if (wanted.firmware ?? wanted.nvos) return wanted;
  throw new Refusal(
    'FAILED_PRECONDITION',
    'there is nothing to compare with: send a manifest (--firmware), or set manifests.firmware in the site file',
  );
}

function readFirmware(manifest: string, field: string, asked: string[], channel?: string): WantedImage {
  const forms = updatersOf(manifest, field);
  const { outside, ...inBand } = readInBand(manifest, field, asked);
  const components = outside ?? [];
  const rms = outside && forms.rms ? outlineManifest(manifest, field, channel) : undefined;
  const redfish = outside && forms.redfish ? parseRedfishManifest(manifest, field) : undefined;
  const parts = NODE_KINDS.flatMap((kind) => partsFor(rms?.parts ?? [], { kind }, components));
  const packages = (redfish?.packages ?? []).filter(
    (one) => components.length === 0 || components.some((name) => answersTo(one, name)),
  );
  return {
    name: clip(rms?.name ?? redfish?.name ?? inBand.name, 100),
    manifest,
    components: asked,
    parts: components.length === 0 ? rms?.parts : undefined,
    takers: [
      ...new Set(parts.map(({ kind }) => kind)),
      ...(packages.length > 0 ? (['redfish'] as const) : []),
      ...(inBand.parts.length > 0 ? (['compute', 'redfish'] as const) : []),
    ],
    versions: [
      ...inBand.parts.map(({ name, version }) => ({ part: `in band ${name}`, piece: '', version })),
      ...flashedAmong(parts, components).flatMap(({ kind, name, versions }) =>
        (versions.length > 0 ? versions : [NO_VERSION]).map((found) => ({ part: `${kind} ${name}`, ...found })),
      ),
      ...packages.flatMap(({ expect, models = [] }) =>
        Object.entries(expect).map(([id, version]) => ({ part: `redfish ${id}`, piece: models.join(), version })),
      ),
    ],
  };
}

function readNvos(manifest: string, field: string, channel?: string): WantedImage {
  const { name, nvos } = outlineManifest(manifest, field, channel);
  if (!nvos) throw new Refusal('INVALID_ARGUMENT', `${field}: the manifest has no NVOS image`);
  const versions = [{ part: 'NVOS', piece: '', version: nvos.version ?? '' }];
  return { name: clip(name, 100), manifest, components: [], takers: ['switch'], versions };
}

export function isFor(image: WantedImage | undefined, { kind, updater }: Pick<SiteNode, 'kind' | 'updater'>): boolean {
  return image?.takers.includes(updater ?? kind) ?? false;
}

export function isCovered(wanted: Wanted, node: SiteNode): boolean {
  return isFor(wanted.firmware, node) || isFor(wanted.nvos, node) || passedOverOn(wanted, node).length > 0;
}

export function passedOverOn({ firmware }: Wanted, node: SiteNode): ListedPart[] {
  return node.updater ? [] : partsPassedOver(firmware?.parts ?? [], node);
}

export function namesOf(wanted: Wanted): string[] {
  return IMAGES.flatMap((image) => (wanted[image] ? `${image} ${wanted[image].name}` : []));
}

export function keysOf(wanted: Partial<Record<ImageKind, { manifest: string }>>): ManifestKeys {
  const keys: ManifestKeys = {};
  for (const image of IMAGES) {
    if (wanted[image]) keys[image] = shortHash(`${image} ${JSON.stringify(JSON.parse(wanted[image].manifest))}`);
  }
  return keys;
}

/**
 * The images from which this work may take nodes back: it has another version of some part, and not provably a newer
 * one. Firmware goes back only if it is forced. NVOS has no such rule.
 */
export function imagesTakenBack({ firmware, nvos }: Work, wanted: Wanted, channel?: string): ImageKind[] {
  const installs = {
    firmware: firmware?.force && (() => readFirmware(firmware.manifest, 'manifest', firmware.components, channel)),
    nvos: nvos && (() => readNvos(nvos.manifest, 'manifest', channel)),
  };
  return IMAGES.filter((image) => {
    const [read, baseline] = [installs[image], wanted[image]];
    try {
      return read && baseline && read().versions.some((found) => goesBack(image, found, baseline));
    } catch {
      // It was accepted for another channel, or by another release, so nothing proves that it goes forward.
      return true;
    }
  });
}

function goesBack(
  image: ImageKind,
  { part, piece, version }: WantedImage['versions'][number],
  from: WantedImage,
): boolean {
  const ofPart = from.versions.filter((other) => isSame(other.part, part));
  const ofPiece = ofPart.filter((other) => isSame(other.piece, piece));
  const theirs = (ofPiece.length > 0 ? ofPiece : ofPart).map((other) => numberOf(image, other.version));
  const ours = numberOf(image, version);
  return !theirs.some((other) => isSame(other, ours)) && !theirs.every((other) => isProvablyNewer(ours, other));
}

function isSame(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}
