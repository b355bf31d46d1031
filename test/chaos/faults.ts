import { raiseFault, raiseFaultAmongWork, raiseStorm, retireTray } from './remedies.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { LEDGER_ID, workflowIdOf } from '../../src/core/names.js';
import { STEERING_ID } from '../../src/core/site/owners.js';
import type { Rpc } from '../../src/sim/controls.js';
import { swapTray } from './baseline.js';
import type { Dice } from './dice.js';
import { restartStale, restartWithWrongClock, startStranger } from './one-site.js';
import { editInventory, reopenNode } from './outsiders.js';
import { nodesOf, type Request } from './requests.js';
import { insist, terminate, type Rig } from './rig.js';
import { deleteEnded } from './record.js';

/** A fault strikes as a request is sent, and has ended when its promise resolves. */
interface Fault {
  name: string;
  /** It strikes once in so many requests. */
  every: number;
  strike(rig: Rig, dice: Dice, request: Request): unknown;
}

const MUTATIONS: Rpc[] = [
  'ApplyFirmwareObject',
  'ApplySwitchSystemImage',
  'BatchSetPowerState',
  'ConfigureScaleUpFabricManager',
];
const MARKS: Rpc[] = ['InsertMachineHealthReport', 'RemoveMachineHealthReport', 'RemoveSwitchHealthReport'];

export const FAULTS: Fault[] = [
  {
    name: 'SIGKILL a worker',
    every: 40,
    strike: ({ daemons }, dice) => dice.pick(daemons.workers).killFor(dice.between(0, 2000)),
  },
  {
    name: 'freeze a worker',
    every: 75,
    // Temporal gives up on a silent step after 20 s.
    strike: ({ daemons }, dice) => dice.pick(daemons.workers).freezeFor(dice.pick([4000, 25_000, 30_000])),
  },
  { name: 'restart a worker with a stale site file', every: 100, strike: restartStale },
  { name: 'restart a worker with a wrong clock', every: 100, strike: restartWithWrongClock },
  { name: "start another site's worker", every: 150, strike: startStranger },
  { name: 'reopen a node', every: 15, strike: reopenNode },
  { name: 'edit the inventory', every: 25, strike: editInventory },
  { name: 'SIGKILL the API', every: 100, strike: ({ daemons }, dice) => daemons.api.killFor(dice.between(0, 1000)) },
  {
    name: 'SIGKILL Temporal',
    every: 150,
    strike: ({ daemons }, dice) => daemons.server.killFor(dice.between(0, 2000)),
  },
  { name: 'terminate the ledger', every: 300, strike: (rig) => terminate(rig, LEDGER_ID) },
  { name: 'terminate the steering', every: 100, strike: (rig) => terminate(rig, STEERING_ID) },
  { name: 'terminate the remediation', every: 100, strike: (rig) => terminate(rig, 'remediation') },
  { name: 'fail a GPU', every: 20, strike: raiseFault },
  { name: 'fail a GPU among other work', every: 25, strike: raiseFaultAmongWork },
  { name: 'raise a storm of alerts', every: 100, strike: raiseStorm },
  { name: 'retire a tray', every: 100, strike: retireTray },
  { name: 'terminate an operation', every: 30, strike: terminateOperation },
  { name: 'delete an ended workflow', every: 10, strike: deleteEnded },
  { name: 'restart RMS', every: 40, strike: restartRms },
  {
    name: 'take NICo away',
    every: 60,
    strike: ({ sim }, dice) => (sim.stopNico(), sleep(dice.between(500, 6000)).then(sim.startNico)),
  },
  { name: 'lose a reply of RMS', every: 12, strike: ({ sim }, dice) => sim.loseNextReply(dice.pick(MUTATIONS)) },
  { name: 'lose a call to RMS', every: 40, strike: ({ sim }, dice) => sim.failNextCalls(dice.pick(MUTATIONS)) },
  { name: 'lose a reply of NICo', every: 15, strike: ({ sim }, dice) => sim.loseNextReply(dice.pick(MARKS)) },
  { name: 'fail a device', every: 15, strike: failDevice },
  {
    name: 'fail an install',
    every: 30,
    strike: ({ sim }, dice, request) => sim.failOnce(dice.pick(nodesOf(request)).id, 'install'),
  },
  {
    name: 'fail a check',
    every: 15,
    strike: ({ burnIn }, dice, request) => burnIn.failOnce(dice.pick(nodesOf(request)).id),
  },
  {
    name: 'flash without effect',
    every: 60,
    strike: ({ sim }, dice, request) => sim.completeWithoutEffect(dice.pick(nodesOf(request)).id),
  },
  {
    name: 'refuse to remove a mark',
    every: 60,
    strike: ({ sim }, dice, request) => lasting(dice, sim.refuseMarkRemoval(dice.pick(nodesOf(request)).id)),
  },
  { name: "raise someone's alert", every: 15, strike: raiseAlert },
  { name: 'keep a tenant on a tray', every: 40, strike: keepTenant },
  {
    name: 'declare a freeze',
    every: 100,
    strike: ({ calendar }, dice) => calendar.closeFor(dice.between(6000, 12_000)),
  },
  {
    name: "close a rack's window",
    every: 20,
    strike: ({ calendar }, dice, request) => calendar.closeFor(dice.between(8000, 20_000), nodesOf(request)[0].rack),
  },
  { name: 'pause the site', every: 75, strike: pauseSite },
  { name: 'swap a tray for an older one', every: 25, strike: swapIdleTray },
  { name: 'upset the receiver of notices', every: 75, strike: upsetReceiver },
  { name: "cut the mesh's management network", every: 75, strike: ({ mesh }, dice) => mesh.cutManagement(dice) },
];

export const BMC_FAULTS: Fault[] = [
  { name: 'lose a call to a BMC, or its reply', every: 4, strike: ({ servers }, dice) => servers.loseNext(dice) },
  { name: 'have the BMCs forget their tasks', every: 15, strike: ({ servers }) => servers.forgetTasks() },
];

/** The faults for each request. Each kind strikes once in each of its periods, and at least once. */
export function scheduleFaults(dice: Dice, operations: number, faults: Fault[]): Fault[][] {
  const schedule = Array.from({ length: operations }, (): Fault[] => []);
  for (const fault of faults) {
    const times = Math.ceil(operations / fault.every);
    for (let time = 0; time < times; time++) {
      const [from, to] = [time, time + 1].map((edge) => Math.floor((edge * operations) / times));
      schedule[dice.between(from, to - 1)].push(fault);
    }
  }
  return schedule;
}

const lasting = (dice: Dice, end: () => void) => sleep(dice.between(3000, 12_000)).then(end);

/** Mostly one that has nodes marked, as a waiter leaves little to recover. */
async function terminateOperation(rig: Rig, dice: Dice, request: Request) {
  await sleep(dice.between(500, 3000));
  const marks = rig.sim.racks.flatMap(({ nodes }) => nodes.flatMap(({ id }) => rig.sim.marksOn(id)));
  const id = (dice.chance(0.3) && request.id) || dice.pick(marks);
  if (id) await terminate(rig, workflowIdOf(id));
}

async function restartRms({ sim }: Rig, dice: Dice) {
  if (dice.chance(0.5)) {
    sim.beginRmsShutdown();
    await sleep(500);
  }
  sim.stopRms();
  await sleep(dice.between(0, 2000));
  sim.startRms();
}

function failDevice({ sim }: Rig, dice: Dice, request: Request) {
  const activity = dice.pick(request.activities) ?? 'firmware';
  sim.failOnce(dice.pick(nodesOf(request)).id, activity === 'nmx' ? 'fabric' : activity);
}

/** Some requests are for the very tray that is sick, and ignore its alert. */
function raiseAlert({ sim }: Rig, dice: Dice, request: Request) {
  const node = dice.pick(nodesOf(request));
  const source = `someone-${request.token}`;
  sim.raiseAlert(node.id, { id: 'FanFailure', classifications: ['Hardware'], source });
  if (request.targets.length === 1 && request.targets[0] === node && dice.chance(0.5))
    request.options.ignoredHealthAlertClassifications = ['Hardware'];
  return lasting(dice, () => sim.clearAlert(node.id, source));
}

function keepTenant({ sim }: Rig, dice: Dice, request: Request) {
  const tray = dice.pick(sim.rack(nodesOf(request)[0].rack).trays);
  // Nothing can see a tenant who lands on a marked tray between the last look and the call to RMS.
  if (sim.marksOn(tray.id).length > 0) return undefined;
  sim.tenantStays(tray.id);
  return lasting(dice, () => sim.tenantLeaves(tray.id));
}

/** One with no tenant, as the baseline would wait for days for that. */
function swapIdleTray(rig: Rig, dice: Dice) {
  const tray = dice.pick(rig.racks).trays.at(-1);
  return rig.sim.marksOn(tray.id).length === 0 && swapTray(rig, tray);
}

function upsetReceiver({ receiver }: Rig, dice: Dice) {
  receiver.mood = dice.pick(['down', 'slow', 'failing']);
  return lasting(dice, () => (receiver.mood = 'well'));
}

/** The admin resumes it. */
function pauseSite({ api }: Rig, dice: Dice) {
  return insist(() => api.pauseSite({ reason: 'chaos', giveBack: dice.chance(0.5) }));
}
