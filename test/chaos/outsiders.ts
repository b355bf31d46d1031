// What other tools and people do to the site while mnme works.
import { setTimeout as sleep } from 'node:timers/promises';
import { nodeIn } from '../support/operator.js';
import type { Dice } from './dice.js';
import { nodesOf, type Request } from './requests.js';
import { insist, type Rig } from './rig.js';

/** A few polls, and the longest that both workers and Temporal can be away together. */
const REOPENED_MAX_MS = 90_000;
const OUT = ['DRAINING', 'GUARDED', 'UPDATING', 'HELD'].map((phase) => `NODE_PHASE_${phase}`);

/** Lifts the marks from a node, mostly one in mid-flash. Each must come back unless its operation lets the node go. */
export async function reopenNode(rig: Rig, dice: Dice) {
  const { sim } = rig;
  await sleep(dice.between(500, 3000));
  const marked = sim.racks.flatMap(({ nodes }) => nodes.filter(({ id }) => sim.marksOn(id).length > 0));
  const node = dice.pick(marked.filter(({ flash }) => flash)) ?? dice.pick(marked);
  if (!node) return;
  const owners = sim.marksOn(node.id);
  const letGo = node.flash && sim.holdJob(node.id);
  const since = sim.record.length;
  sim.reopen(node.id);

  const isSettled = async (id: string) =>
    sim.record.slice(since).some((event) => event.type === 'mark-placed' && event.node === node.id) ||
    !OUT.includes(nodeIn(await insist(() => rig.operator.status(id)), node)?.phase);
  const deadline = Date.now() + REOPENED_MAX_MS;
  for (const id of owners) {
    // Asked once a round, as a recovery that is loading shows no node as out for a moment.
    let settled: boolean;
    while (!(settled = await isSettled(id)) && Date.now() < deadline) await sleep(500);
    if (!settled) rig.complain('P1', `${node.id} was reopened, and ${id} never closed it again`);
  }
  if (letGo) letGo();
}

/** For a while, NICo forgets a node's domain, or gives its BMC another address, which makes it another machine. */
export async function editInventory({ sim, layout }: Rig, dice: Dice, request: Request) {
  const { trays, switches } = sim.rack(nodesOf(request)[0].rack);
  await sleep(dice.between(500, 3000));
  // A tray without its domain is rightly counted in another group.
  const mend = dice.pick(layout.domainBudget ? [sim.readdress] : [sim.hideDomain, sim.readdress])(
    dice.pick([...trays, ...switches]).id,
  );
  await sleep(dice.between(2000, 8000));
  mend();
}
