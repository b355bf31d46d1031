// A steer adds a large number to a node's Weight, so Slurm takes the node last. The number belongs to one namespace,
// and the rest is the weight that was found. So Slurm itself keeps all that it takes to undo a steer.
import { createHash } from 'node:crypto';
import { parseOwner } from '../../../core/site/owners.js';
import { someOf } from '../../../core/text.js';
import type { Concern } from '../guard.js';
import type { SlurmNode, Settings } from './parse.js';

/** A weight has 32 bits, and Slurm orders nodes by the low 24. The highest of those steers, and the top 8 say who did. */
const OWN_WEIGHTS = 2 ** 23;
const STEERED = 2 ** 31 + OWN_WEIGHTS;
/** One short of 128, as Slurm gives the highest weights a meaning of their own. */
const NAMESPACES = 127;

export function addedWeightOf(owner: string): number {
  const hash = createHash('sha256').update(parseOwner(owner).namespace ?? '');
  return STEERED + (hash.digest().readUInt32BE() % NAMESPACES) * 2 ** 24;
}

/** What scontrol must set for the node to be steered, or not to be. Any other weight is someone else's, and stays. */
export function stepToSteer({ weight }: SlurmNode, added: number, isWanted: boolean): string[] | undefined {
  if (weight === undefined) return undefined;
  if (isWanted) return weight < OWN_WEIGHTS ? [`weight=${weight + added}`] : undefined;
  return weight >= added && weight < added + OWN_WEIGHTS ? [`weight=${weight - added}`] : undefined;
}

export function concernsAboutWeights(nodes: readonly SlurmNode[], config: Settings): Concern[] {
  const heavy = nodes.filter(({ weight = 0 }) => weight >= OWN_WEIGHTS && weight < STEERED).map(({ name }) => name);
  const concerns: Concern[] = [];
  if (heavy.length > 0)
    concerns.push({
      detail: `the Weight of ${someOf(heavy)} is too high to add to`,
      fix: `keep the weights in slurm.conf under ${OWN_WEIGHTS}`,
    });
  if (/LLN/i.test(config.SelectTypeParameters ?? ''))
    concerns.push({
      detail: 'with CR_LLN, Slurm looks for the least loaded nodes, which the steered ones soon are',
      fix: 'check that jobs avoid a node with a high Weight, or give the guard steers: false',
    });
  return concerns;
}
