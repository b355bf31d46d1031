// What other people's requests mean for the baseline.
import type { OperationInput } from '../operation/input.js';
import { isFinal } from '../operation/record.js';
import { describeWork } from '../request/work.js';
import { nodesIn } from '../rollout/changed.js';
import type { RolloutInput, Unit } from '../rollout/input.js';
import type { RolloutRecord } from '../rollout/record.js';
import type { Topology } from '../site/topology.js';
import { clip } from '../text.js';
import type { News } from './baseline.js';
import { IMAGES, type ImageKind } from './compare.js';
import { firstNamed } from './surveys.js';
import { imagesTakenBack, keysOf, type ManifestKeys, type Wanted } from './wanted.js';

/** A request, without its manifests. */
export interface Asked {
  /** Such as "operation ID". */
  name: string;
  at: number;
  /** Absent if it names whole racks or domains. */
  targets?: string[];
  /** The images that it installs from another manifest than the site's. */
  otherImages: ImageKind[];
  takesBack?: News;
}

export function askedBy(input: OperationInput | RolloutInput, wanted: Wanted, channel?: string): Asked {
  const { id, work, accepted } = input;
  const { at, caller } = accepted;
  const isOperation = 'impact' in input;
  const name = `${isOperation ? 'operation' : 'rollout'} ${id}`;
  const nodes = isOperation
    ? input.impact.filter(({ target }) => target)
    : input.units.flatMap((unit) => unit.nodes ?? []).map((node) => ({ id: node }));
  const namesAll = isOperation || input.units.every(({ racks, domains }) => !racks && !domains);

  const [ours, theirs] = [keysOf(wanted), keysOf(work)];
  const manifests = imagesTakenBack(work, wanted, channel).flatMap((image) => ours[image] ?? []);
  const reason = `${clip(caller.name, 200)} took nodes back from the site's manifest, in ${name}: ${clip(describeWork(work), 500)}`;
  return {
    name,
    at,
    targets: namesAll ? nodes.map((node) => node.id) : undefined,
    otherImages: IMAGES.filter((image) => theirs[image] && theirs[image] !== ours[image]),
    takesBack:
      manifests.length > 0 ? { kind: 'taken-back', at, manifests, reason, nodes: firstNamed(nodes) } : undefined,
  };
}

/** The units that a rollout is working on or may yet come to. A resume runs again those that ended untouched. */
function unitsToCome({ units }: Pick<RolloutInput, 'units'>, record: Pick<RolloutRecord, 'units'>): Unit[] {
  return units.filter((_, at) => !isFinal(record.units[at]?.state) || record.units[at]?.isUntouched);
}

export function nodesToCome(
  topology: Topology,
  input: Pick<RolloutInput, 'units'>,
  record: Pick<RolloutRecord, 'units'>,
): string[] {
  return nodesIn(topology, unitsToCome(input, record)).map(({ id }) => id);
}

/** The requests that have another manifest for one of these images. */
export function rivalsOf(manifests: ManifestKeys, requests: readonly Asked[]): Asked[] {
  return requests.filter(({ otherImages }) => otherImages.some((image) => manifests[image]));
}

/**
 * A patient rollout may wait for days, and the rule against downgrades protects neither NVOS nor a version with no
 * order. So it ends when a later request has another image for one of its nodes, and the next survey chooses anew.
 */
export function overtakenBy(
  rivals: readonly Asked[],
  rollout: Pick<RolloutInput, 'units' | 'accepted'>,
  record: Pick<RolloutRecord, 'units'>,
): string | undefined {
  const toCome = new Set(unitsToCome(rollout, record).flatMap(({ nodes = [] }) => nodes));
  const rival = rivals.find(
    ({ at, targets }) => at >= rollout.accepted.at && (targets?.some((id) => toCome.has(id)) ?? true),
  );
  return rival && `${rival.name} has another image for some of its nodes`;
}
