import { setTimeout as sleep } from 'node:timers/promises';
import { diceFor } from './dice.js';
import { BMC_FAULTS, FAULTS, scheduleFaults } from './faults.js';
import { drawRequest, makePatient, makeTake, pursue, type Request } from './requests.js';
import { countOpen, progress, type Layout, type Rig } from './rig.js';
import { makeRollout } from './rollouts.js';

const GAP_MS = 250;
const WAIT_MAX_MS = 45_000;
/** Requests wait while so many are open, or one outage would swallow the faults that are meant for work under way. */
const OPEN_MAX = 45;
const BATCH = 5;
const PATIENT_EVERY = 3;
const TAKE_EVERY = 10;
const ROLLOUT_EVERY = 30;
/** So many bad images in a row, for the breaker. */
const STREAK = 6;

export function layoutFor(seed: number, operations: number): Layout {
  const racks = operations < 100 ? 12 : 40;
  return {
    racks,
    budget: racks * 1.5,
    workers: 2,
    jobTimeout: '10s',
    onGraceExpiry: seed % 2 ? 'evict' : 'fail',
    domainBudget: seed % 3 === 1 ? 5 : undefined,
  };
}

/** Sends the requests and strikes with the faults. The seed fixes both, but not how the processes interleave. */
export async function storm(rig: Rig, requests: Request[], seed: number, operations: number) {
  const plan = diceFor(`${seed}`);
  const faults = scheduleFaults(plan, operations, rig.servers ? [...FAULTS, ...BMC_FAULTS] : FAULTS);
  const streakAt = plan.between(0, Math.max(0, operations - STREAK));
  const sent: Request[] = [];
  const underWay: Promise<unknown>[] = [];
  const begin = (what: string, work: () => unknown) =>
    underWay.push((async () => work())().catch((error) => rig.complain('API', `${what}: ${error}`)));

  for (let n = 0; n < operations; n++) {
    const token = `2.${seed}.${n}`;
    const request = drawRequest(rig, diceFor(token), token);
    // Only NICo's own guard marks such work, and without a mark the site cannot tell whose a change is.
    if (rig.servers) request.options.dangerSkipSafeguarding = false;
    const isBad = n >= streakAt && n < streakAt + STREAK;
    if (isBad) {
      Object.assign(request, { targets: [plan.pick(plan.pick(rig.racks).trays)], activities: ['firmware'] });
      rig.sim.badImage(token);
      rig.count('bad image');
    } else if (n % ROLLOUT_EVERY === 4) makeRollout(rig, diceFor(`${token} rollout`), request);
    else if (n % PATIENT_EVERY === 0) makePatient(rig, diceFor(`${token} patience`), request);
    if (!isBad && n % TAKE_EVERY === 1) makeTake(rig, diceFor(`${token} take`), request);
    for (const { name, strike } of faults[n]) {
      rig.count(name);
      begin(name, () => strike(rig, diceFor(`${token} ${name}`), request));
    }
    requests.push(request);
    sent.push(request);
    begin(`request ${token}`, () => pursue(rig, diceFor(`${token} sender`), request));
    if ((n + 1) % 50 === 0) progress(`sent ${n + 1}`);
    if (isBad) continue;
    await sleep(GAP_MS);
    if (n % BATCH === 0) await untilOpenAtMost(rig, sent, Math.min(OPEN_MAX, operations / 2));
  }
  await Promise.all(underWay);
  // Healing disarms the faults that wait for the last requests.
  await untilOpenAtMost(rig, sent, BATCH);
}

async function untilOpenAtMost(rig: Rig, sent: Request[], most: number) {
  for (const deadline = Date.now() + WAIT_MAX_MS; Date.now() < deadline; await sleep(500))
    if (sent.filter(({ id, isRefused }) => !id && !isRefused).length + (await countOpen(rig)) <= most) return;
}
