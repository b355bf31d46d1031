// One node's versions against the manifests.
import { clipDetail, observeNvos } from '../operation/change-outcome.js';
import type { ListedPart } from '../request/manifest-parts.js';
import type { ComponentVersion, Reading } from '../site/hardware.js';
import type { SiteNode } from '../site/node.js';
import { nvosBuildOf } from '../site/versions.js';
import { someOf } from '../text.js';

export const DRIFT_STATES = ['current', 'drifted', 'unknown'] as const;
export type DriftState = (typeof DRIFT_STATES)[number];

export const IMAGES = ['firmware', 'nvos'] as const;
export type ImageKind = (typeof IMAGES)[number];

/** `unchecked`: the manifest lists it, and it is neither flashed nor compared unless a request names it. */
export type DriftPart = Omit<ComponentVersion, 'status'> & {
  image: ImageKind;
  status: ComponentVersion['status'] | 'unchecked';
};

export interface Drift {
  state: DriftState;
  parts: DriftPart[];
  /** What could not be read. A drifted node may have one too. */
  problem?: string;
  /** A part may differ that is not among its parts. */
  isPartlyRead?: boolean;
}

export type NodeDrift = Drift & { node: SiteNode; loginRefused?: boolean };

/** A reading for each image that the node should have. */
export type Readings = Partial<Record<ImageKind, Reading<ComponentVersion[]>>>;

/**
 * Only proof makes a node current, and one part that differs makes it drifted whatever else is unread. The parts that an
 * update passes over are named, and prove nothing either way.
 */
export function judgeDrift(readings: Readings, passedOver: readonly ListedPart[] = []): Drift {
  const parts = IMAGES.flatMap((image) => {
    const reading = readings[image];
    return reading?.ok ? reading.value.map((part) => ({ ...part, image })) : [];
  });
  const errors = Object.values(readings).flatMap((reading) => (reading.ok ? [] : reading.error));
  const unproven = parts.filter(({ status }) => status === 'missing' || status === 'unverified');
  const unchecked = passedOver
    .filter(({ name }) => !parts.some(({ component }) => component.toLowerCase() === name.toLowerCase()))
    .map(uncheckedPart);
  const nothing =
    unchecked.length > 0
      ? 'the manifests have nothing for it that a version proves'
      : 'the manifests have nothing for it';
  const problems = [
    ...new Set(errors),
    ...(unproven.length > 0 ? [`no version proves its ${someOf(unproven.map(({ component }) => component))}`] : []),
    ...(parts.length + errors.length === 0 ? [nothing] : []),
  ];
  const differs = parts.some(({ status }) => status === 'mismatched');
  return {
    state: differs ? 'drifted' : problems.length > 0 ? 'unknown' : 'current',
    parts: [...parts, ...unchecked],
    ...(problems.length > 0 && { problem: clipDetail(problems.join('; ')) }),
    ...(errors.length > 0 && { isPartlyRead: true }),
  };
}

function uncheckedPart({ name, versions }: ListedPart): DriftPart {
  const wanted = [...new Set(versions.map(({ version }) => version))].join(', ');
  return { image: 'firmware', component: name, installed: '', wanted, status: 'unchecked' };
}

export function nvosPart(installed = '', wanted = ''): ComponentVersion {
  const { matches } = observeNvos(installed, wanted);
  const status = matches === 'fully' ? 'matched' : matches === 'no' ? 'mismatched' : 'unverified';
  return { component: 'NVOS', installed, wanted, status };
}

export function numberOf(image: ImageKind, version: string): string {
  return image === 'nvos' ? nvosBuildOf(version) : version;
}
