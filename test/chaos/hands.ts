// People who take nodes, and the promises that are made to them.
import { setTimeout as sleep } from 'node:timers/promises';
import { stateOf } from '../support/operator.js';
import { findUnchecked } from '../support/unchecked.js';
import { BASELINE, swapTray } from './baseline.js';
import { diceFor } from './dice.js';
import { nodesOf, unlessRefused, type Request } from './requests.js';
import { insist, type Rig } from './rig.js';

/** If the take is ready, works on its nodes for a while, which may be past its time, and gives them back. */
export async function workByHand(rig: Rig, request: Request) {
  const status = await rig.operator.status(request.id);
  if (!['Scheduled', 'In Progress', 'Held'].includes(stateOf(status))) request.take.isOver = true;
  if (!status.results.some(({ phase }) => phase === 'NODE_PHASE_TAKEN')) return;

  const dice = diceFor(`${request.token} hands`);
  const order = { maintenanceId: { value: request.id } };
  const from = Date.now();
  await sleep(dice.between(500, 5000));
  const spare = nodesOf(request).find((node) => node === rig.sim.rack(node.rack).trays.at(-1));
  if (spare) await swapTray(rig, spare);
  if (dice.chance(0.3) && (await unlessRefused(insist(() => rig.api.extendTake({ ...order, seconds: 2 })))))
    rig.count('take extended');
  request.take.handsIn ??= { from, to: Date.now() };
  await unlessRefused(insist(() => rig.api.giveBackNodes(order)));
  rig.count('take given back');
}

/** Nothing changes a node or lets it go while hands are inside (P2), and none returns unchecked (P11, P13). */
export function* judgeHands({ sim, burnIn, oneSite }: Rig, operations: Request[]) {
  const takes = operations.flatMap((operation) =>
    operation.take?.handsIn
      ? nodesOf(operation).map(({ id }) => ({ node: id, id: operation.id, ...operation.take.handsIn }))
      : [],
  );
  for (const { id, node, from, to } of takes) {
    for (const event of sim.record.filter((event) => event.node === node && from < event.at && event.at < to))
      if (event.type === 'mutation' || (event.type === 'mark-removed' && event.operation === id))
        yield { rule: 'P2', message: `${event.type} on ${node} while the person of ${id} had it` };
  }
  const forced = operations.filter(({ isForced }) => isForced).map(({ id }) => id);
  const taken = takes.map(({ node, from }) => ({ node, at: from }));
  const unchecked = findUnchecked(sim, burnIn.runs, { takes: taken, forced });
  for (const message of unchecked) yield { rule: 'P11', message };

  // A worker accepts the baseline's rollouts itself, and a stale one promises them only the check that it has.
  const unpromised = operations.filter(({ token }) => token === BASELINE.token).map(({ id }) => id);
  for (const message of findUnchecked(sim, oneSite.newCheck.runs, { takes: taken, forced: [...forced, ...unpromised] }))
    if (!unchecked.includes(message)) yield { rule: 'P13', message: `${message} by the check that it was promised` };
}
