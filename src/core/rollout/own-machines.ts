// A rollout names racks and domains, and may run for weeks. It too belongs to the machines for which it was accepted.
import { REPLACED, SEND_AGAIN } from '../operation/own-machines.js';
import { Refusal } from '../refusal.js';
import { storedBytes } from '../request/request.js';
import { haveAnyInCommon, machineOf, PACKED_BYTES, packMachines, replacedSince } from '../site/machines.js';
import { unpackMachines, type PackedMachines } from '../site/machines.js';
import type { SiteNode } from '../site/node.js';
import type { Topology } from '../site/topology.js';
import { someOf } from '../text.js';
import { ROLLOUT_LIMITS, type RolloutInput } from './input.js';
import type { Steps } from './steps.js';
import { targetsOf } from './units.js';

const MACHINES_KEPT = 20_000;
/** One alone might be the very tray that is swapped. */
const LEAST_PER_UNIT = 2;

/** Each unit's machines or, in a rollout of very many, a sample of them. Nothing if its input has no room even for that. */
export function* machinesOfUnits(topology: Topology, input: RolloutInput): Steps<PackedMachines[] | undefined> {
  const { units, work } = input;
  const roomBytes = ROLLOUT_LIMITS.inputBytes - storedBytes({ ...input, machines: units.map(() => '') });
  let room = Math.min(MACHINES_KEPT, Math.floor(roomBytes / PACKED_BYTES));
  if (room < LEAST_PER_UNIT * units.length) return undefined;
  const machines: PackedMachines[] = [];
  for (const unit of units) {
    const packed = packMachines(targetsOf(topology, unit, work), Math.floor(room / (units.length - machines.length)));
    room -= packed.length / PACKED_BYTES;
    machines.push(packed);
    yield;
  }
  return machines;
}

/** Splits a unit's targets into its own, and a note on each that has been replaced. It refuses a unit with none of its own. */
export function ownTargets(
  { machines }: RolloutInput,
  unit: number,
  targets: readonly SiteNode[],
): { own: SiteNode[]; replaced: string[] } {
  const accepted = unpackMachines(machines?.[unit] ?? '');
  if (accepted.length > 0 && targets.length > 0 && !haveAnyInCommon(accepted, targets.map(machineOf))) {
    const found = `it would now reach ${someOf(targets.map(({ id, hostname }) => hostname ?? id))}`;
    const expected = 'which has no machine in common with what was accepted';
    throw new Refusal('FAILED_PRECONDITION', `${found}, ${expected}; ${SEND_AGAIN}`);
  }
  const isReplaced = replacedSince(accepted);
  return {
    own: targets.filter((node) => !isReplaced(machineOf(node))),
    replaced: targets.filter((node) => isReplaced(machineOf(node))).map(({ id }) => `${id}: ${REPLACED}`),
  };
}
