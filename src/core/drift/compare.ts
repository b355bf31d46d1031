// One node's versions against the manifests.
import { clipDetail, observeNvos } from '../operation/change-outcome.js';
import type { ComponentVersion, Reading } from '../site/hardware.js';
import type { SiteNode } from '../site/node.js';
import { nvosBuildOf } from '../site/versions.js';
import { someOf } from '../text.js';

export const DRIFT_STATES = ['current', 'drifted', 'unknown'] as const;
export type DriftState = (typeof DRIFT_STATES)[number];

export const IMAGES = ['firmware', 'nvos'] as const;
export type ImageKind = (typeof IMAGES)[number];

export interface Drift {
  state: DriftState;
  parts: (ComponentVersion & { image: ImageKind })[];
  /** What could not be read. A drifted node may have one too. */
  problem?: string;
  /** A part may differ that is not among its parts. */
  isPartlyRead?: boolean;
}

export type NodeDrift = Drift & { node: SiteNode };

/** A reading for each image that the node should have. */
export type Readings = Partial<Record<ImageKind, Reading<ComponentVersion[]>>>;

/** Only proof makes a node current, and one part that differs makes it drifted whatever else is unread. */
export function judgeDrift(readings: Readings): Drift {
  const parts = IMAGES.flatMap((image) => {
    const reading = readings[image];
    return reading?.ok ? reading.value.map((part) => ({ ...part, image })) : [];
  });
  const errors = Object.values(readings).flatMap((reading) => (reading.ok ? [] : reading.error));
  const unproven = parts.filter(({ status }) => status === 'missing' || status === 'unverified');
  const problems = [
    ...new Set(errors),
    ...(unproven.length > 0 ? [`no version proves its ${someOf(unproven.map(({ component }) => component))}`] : []),
    ...(parts.length + errors.length === 0 ? ['the manifests have nothing for it'] : []),
  ];
  const differs = parts.some(({ status }) => status === 'mismatched');
  return {
    state: differs ? 'drifted' : problems.length > 0 ? 'unknown' : 'current',
    parts,
    ...(problems.length > 0 && { problem: clipDetail(problems.join('; ')) }),
    ...(errors.length > 0 && { isPartlyRead: true }),
  };
}

export function nvosPart(installed = '', wanted = ''): ComponentVersion {
  const { matches } = observeNvos(installed, wanted);
  const status = matches === 'fully' ? 'matched' : matches === 'no' ? 'mismatched' : 'unverified';
  return { component: 'NVOS', installed, wanted, status };
}

export function numberOf(image: ImageKind, version: string): string {
  return image === 'nvos' ? nvosBuildOf(version) : version;
}
