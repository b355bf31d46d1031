// Which drifted nodes the baseline repairs, and why it leaves the others.
import { keyOf } from '../ledger/claim.js';
import type { NodeRecord } from '../operation/record.js';
import { utf8Bytes } from '../request/request.js';
import { isPending, type RolloutRecord } from '../rollout/record.js';
import { orderOf } from '../site/versions.js';
import { IMAGES, numberOf, nvosPart, type Drift, type ImageKind, type NodeDrift } from './compare.js';

export interface BaselineSettings {
  everyMs: number;
  repair: boolean;
  /** Versions that it may replace although they have no order. */
  replaces: string[];
}

/** What becomes of a drifted node without anybody's help. */
export const IN_HAND = ['repairing', 'other-work', 'later'] as const;
export const LEFT = ['newer', 'unordered', 'unread', 'failed', 'suspended', 'repair-off', 'refused'] as const;
export const FATES = [...IN_HAND, ...LEFT] as const;
export type Fate = (typeof FATES)[number];

export const FATE_WORDS: Record<Fate, string> = {
  repairing: 'in a new rollout',
  'other-work': 'left to work that is under way or waiting',
  later: 'waiting for a later rollout',
  newer: 'newer than the manifest',
  unordered: 'not provably older, and not in baseline.replaces',
  unread: 'only partly read',
  failed: 'not tried again after a failure',
  suspended: 'left while repairs are suspended',
  'repair-off': 'left, as baseline.repair is off',
  refused: 'left, as the rollout was refused',
};

/** One rollout's names then fit in a payload beside the manifests, and its units within their limit. */
export const REPAIR_LIMITS = { nodes: 5000, nameBytes: 350_000, openRollouts: 5 } as const;

export interface Circumstances extends Pick<BaselineSettings, 'repair' | 'replaces'> {
  isSuspended: boolean;
  openRollouts: number;
  /** Ids of the nodes that other work has or will have. */
  spokenFor: ReadonlySet<string>;
  /** The ledger's keys of the nodes on which it has failed. */
  failed: ReadonlySet<string>;
}

/** Why the node's versions forbid a repair, if they do. No repair is forced, so not even `replaces` takes a part back. */
export function objectionTo({ parts, isPartlyRead }: Drift, replaces: readonly string[]): Fate | undefined {
  const differing = parts
    .filter(({ status }) => status === 'mismatched')
    .map(({ image, installed, wanted }) => ({
      order: orderOf(numberOf(image, installed), numberOf(image, wanted)),
      isListed: replaces.some((version) => version.trim().toLowerCase() === installed.trim().toLowerCase()),
    }));
  if (differing.some(({ order }) => order === 'newer')) return 'newer';
  // NVOS has no rule against downgrades, and a rollout gives it to every switch that it has.
  const isUnproven = ({ image, status }: Drift['parts'][number]): boolean =>
    status === 'missing' || (image === 'nvos' && status === 'unverified');
  if (isPartlyRead || parts.some(isUnproven)) return 'unread';
  return differing.every(({ order, isListed }) => isListed || order === 'older') ? undefined : 'unordered';
}

/** The fate of each, in order. */
export function chooseRepairs(drifted: readonly NodeDrift[], now: Circumstances): Fate[] {
  const room = { nodes: now.openRollouts < REPAIR_LIMITS.openRollouts ? REPAIR_LIMITS.nodes : 0, bytes: 0 };
  return drifted.map((drift) => {
    const { id } = drift.node;
    if (now.spokenFor.has(id)) return 'other-work';
    const objection = objectionTo(drift, now.replaces);
    if (objection) return objection;
    if (now.failed.has(keyOf(id))) return 'failed';
    if (!now.repair) return 'repair-off';
    if (now.isSuspended) return 'suspended';
    room.bytes += utf8Bytes(JSON.stringify(id));
    return room.nodes-- > 0 && room.bytes <= REPAIR_LIMITS.nameBytes ? 'repairing' : 'later';
  });
}

/** What to try once a rollout is refused. A switch whose domain the budget can never fit must not keep the trays waiting. */
export function secondChoiceAmong(refused: readonly NodeDrift[]): NodeDrift[] {
  const trays = refused.filter(({ node }) => node.kind === 'compute');
  return trays.length < refused.length ? trays : [];
}

export function imagesToRepair(drifted: readonly Drift[]): ImageKind[] {
  return IMAGES.filter((image) =>
    drifted.some(({ parts }) => parts.some((part) => part.image === image && part.status === 'mismatched')),
  );
}

/**
 * The units whose operations must be read for failures. An operation outlives its rollout, whose record may be behind.
 * And an NVOS that still differs fails no operation, so a rollout that has installed one is read whole at its end.
 */
export function unitsInDoubt(
  { units }: Pick<RolloutRecord, 'units'>,
  { hasNvos, isOver }: { hasNvos: boolean; isOver: boolean },
): { unit: number; attempt?: number }[] {
  return units.flatMap((progress, unit) => {
    const isKnownGood = progress.state === 'Completed' && !(hasNvos && isOver);
    return isPending(progress) || progress.without || isKnownGood ? [] : { unit, attempt: progress.attempt };
  });
}

/** The images that failed on a node of one of the baseline's operations. A node that was only busy has none. */
export function imagesThatFailed(
  { results, causes }: Pick<NodeRecord, 'results' | 'causes'>,
  nvosVersion?: string,
): ImageKind[] {
  const imagesWhere = (test: (result: NodeRecord['results'][number]) => boolean): ImageKind[] =>
    IMAGES.filter((image) => results.some((result) => result.activity === image && test(result)));
  const failed = imagesWhere(
    ({ activity, outcome, after }) =>
      outcome === 'failed' ||
      outcome === 'unknown' ||
      // An operation puts up with a switch that spells its build otherwise, which would be drained at every survey.
      (activity === 'nvos' && outcome === 'succeeded' && nvosPart(after, nvosVersion).status === 'mismatched'),
  );
  // It took the image, and then was sick or failed a check.
  return failed.length === 0 && causes.length > 0 ? imagesWhere(({ outcome }) => outcome === 'succeeded') : failed;
}
