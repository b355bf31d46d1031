// Nodes that fail, storms of alerts, and a tray that is away for a while. Most have racks of their own, so that
// their ladders run to the end. The rest fail among other work.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Dice } from './dice.js';
import { nodesOf, unlessRefused, type Request } from './requests.js';
import { insist, type Rig } from './rig.js';

const LADDER = ['restart', 'hard-restart'];
export const SICK_RACKS = 2;
export const REMEDIATION = {
  rules: [{ name: 'bus', when: { alert: 'Xid79' }, try: LADDER, ignoreWindows: true }],
  settle: '1s',
  storm: { nodes: 100 },
};
const SOURCE = 'gpu-health';

/** What mnme's own operation was for, if it is one. */
export function ownRequest({ sim }: Rig, { id, audit: [{ caller, action, values }], results }): Request | undefined {
  if (!caller.startsWith('rule ') && action !== 'retire' && action !== 'reinstate') return undefined;
  const options = {
    repairs: values.repairs ? [{ value: values.repairs }] : undefined,
    options: { ignoreWindows: true, priority: values.priority },
    ignoredHealthAlertClassifications: ['Hardware'],
  };
  const activities = values.activities.includes('restart') ? ['power'] : [];
  return {
    id: id.value,
    token: `own ${id.value}`,
    targets: results.map(({ nodeId }) => sim.node(nodeId)),
    activities,
    options,
    isUnit: true,
    isMending: true,
  };
}

export function raiseFault(rig: Rig, dice: Dice) {
  return fail(rig, dice.pick(rig.sickRacks[0].trays.slice(0, 2)).id, dice.pick([1, 1, 2, 9]));
}

/** On a tray that is booked or steered if there is one, and else on one that a request is about to want. */
export async function raiseFaultAmongWork(rig: Rig, dice: Dice, request: Request) {
  const { bookings, steers } = rig.scheduler;
  const awaited = [...bookings.keys(), ...steers].map((key) => key.split(' on ')[1]);
  if (awaited.length > 0) rig.count('fault on a booked or steered tray');
  await fail(rig, dice.pick(awaited) ?? dice.pick(rig.sim.rack(nodesOf(request)[0].rack).trays).id, 1);
}

async function fail({ sim }: Rig, id: string, curedByRestarts: number) {
  sim.raiseAlert(id, {
    id: 'Xid79',
    classifications: ['Hardware'],
    source: SOURCE,
    curedByRestarts,
  });
  await sleep(40_000);
  sim.clearAlert(id, SOURCE);
}

export async function raiseStorm({ sim, sickRacks: [, rack] }: Rig) {
  for (const { id } of rack.trays) sim.raiseAlert(id, { id: 'Xid79', source: SOURCE });
  await sleep(15_000);
  for (const { id } of rack.trays) sim.clearAlert(id, SOURCE);
}

export async function retireTray(rig: Rig) {
  const { api, sickRacks, away } = rig;
  const { id } = sickRacks[0].trays.at(-1);
  if (away.has(id)) return;
  away.add(id);
  await unlessRefused(insist(() => api.retireNodes({ machineIds: [id], reason: 'chaos' })));
  await sleep(20_000);
  away.delete(id);
}

export async function reinstateTrays({ api, away, count }: Rig) {
  for (const { nodeId } of (await api.getRemediation()).retired.filter(({ nodeId }) => !away.has(nodeId))) {
    await api.reinstateNodes({ machineIds: [nodeId] });
    count('reinstate');
    await sleep(5000);
  }
}

/** A storm restarts nothing, and no node gets more remedies than its ladder has rungs. */
export function* judgeRemedies({ sim, racks, sickRacks: [sick, stormy], count }: Rig, operations: Request[]) {
  for (const { node } of stormy.trays.flatMap(({ id }) => sim.mutations(id)))
    yield { rule: 'storm', message: `${node} was changed in a storm` };
  const remedies = new Set(operations.filter(({ isMending }) => isMending).map(({ id }) => id));
  for (const { id } of [sick, ...racks].flatMap(({ trays }) => trays)) {
    const tried = new Set(
      sim
        .mutations(id)
        .flatMap(({ kind, operations }) =>
          /^power-(off|cut)$/.test(kind) ? operations.filter((one) => remedies.has(one)) : [],
        ),
    );
    tried.forEach(() => count('restart by a remedy'));
    if (tried.size > LADDER.length) yield { rule: 'ladder', message: `${id} got ${tried.size} remedies` };
  }
}
