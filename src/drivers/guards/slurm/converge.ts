// Slurm cannot compare and swap. So we write, read back, and go on until nothing is left to do.
import { setTimeout as sleep } from 'node:timers/promises';
import { withoutOwner } from '../../../core/site/owners.js';
import { messageOf, someOf } from '../../../core/text.js';
import type { CheckWanted } from '../guard.js';
import { addTo } from '../names.js';
import { ownersOf } from './drain.js';
import type { Reservation, SlurmNode } from './parse.js';
import { listsOf, type Slurm } from './slurm.js';

const WRITE_ROUNDS = 6;
const RIVAL_WAIT_MS_MIN = 1000;

/** One call of the guard, for one operation. */
export interface Call {
  slurm: Slurm;
  owner: string;
  checkWanted?: CheckWanted;
}

export async function convergeNodes(
  { slurm, owner, checkWanted }: Call,
  readNodes: () => Promise<SlurmNode[]>,
  step: (node: SlurmNode, owner: string) => string[] | undefined,
): Promise<void> {
  let failure = 'something keeps undoing the change';
  for (let round = 0; ; round++) {
    const startedAt = performance.now();
    const pending = (await readNodes()).filter((node) => step(node, owner));
    if (pending.length === 0) return;
    if (round === WRITE_ROUNDS) {
      throw new Error(`cannot update ${someOf(pending.map(({ name }) => name))} in Slurm: ${failure}`);
    }

    const namesBySettings = new Map<string, string[]>();
    for (const node of pending) addTo(namesBySettings, step(node, owner)?.join('\n'), node.name);
    for (const [settings, names] of namesBySettings) {
      for (const list of listsOf(names)) {
        await checkWanted?.();
        // The next read is the judge: a resume fails if someone else has just made it.
        await slurm
          .change(['update', `nodename=${list}`, ...settings.split('\n')])
          .catch((error: unknown) => (failure = messageOf(error)));
      }
    }
    if (pending.some((node) => withoutOwner(ownersOf(node), owner).length > 0)) {
      // Another process may have read before our write. Let it make its own, at the pace that Slurm answers now.
      const waitMs = Math.max(RIVAL_WAIT_MS_MIN, 2 * (performance.now() - startedAt));
      await sleep(waitMs * (1 + Math.random() / 2));
    }
  }
}

/** `next` gives the arguments of the next scontrol command, or none. Resolves to its last answer. */
export async function convergeReservations<Next extends { command?: string[] }>(
  { slurm, checkWanted }: Call,
  next: (reservations: readonly Reservation[]) => Next,
): Promise<Next> {
  let failure = 'something keeps undoing the change';
  for (let round = 0; ; round++) {
    const answer = next(await slurm.reservations());
    if (!answer.command) return answer;
    if (round === WRITE_ROUNDS) throw new Error(`cannot ${answer.command[0]} our reservation in Slurm: ${failure}`);
    await checkWanted?.();
    await slurm.change(answer.command).catch((error: unknown) => (failure = messageOf(error)));
  }
}
