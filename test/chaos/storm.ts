import { setTimeout as sleep } from 'node:timers/promises';
import { diceFor } from './dice.js';
import { scheduleFaults } from './faults.js';
import { drawRequest, pursue, type Request } from './requests.js';
import type { Layout, Rig } from './rig.js';

const GAP_MS = 300;
/** No request is sent before the one so far back is answered, or an outage would swallow the faults meant for later. */
const WINDOW = 25;
/** So many bad images in a row, for the breaker. */
const STREAK = 6;

export function layoutFor(seed: number, operations: number): Layout {
  const racks = Math.min(30, Math.max(10, Math.ceil(operations / 10)));
  return { racks, budget: Math.ceil(racks * 1.2), workers: 2, onGraceExpiry: seed % 2 ? 'evict' : 'fail' };
}

/** Sends the requests and strikes with the faults. The seed fixes both, but not how the processes interleave. */
export async function storm(rig: Rig, requests: Request[], seed: number, operations: number) {
  const plan = diceFor(`${seed}`);
  const faults = scheduleFaults(plan, operations);
  const streakAt = plan.between(0, Math.max(0, operations - STREAK));
  const underWay: Promise<unknown>[] = [];
  const answers: Promise<unknown>[] = [];
  const begin = (what: string, work: () => unknown) =>
    underWay.push((async () => work())().catch((error) => rig.complain('API', `${what}: ${error}`)));

  for (let n = 0; n < operations; n++) {
    const token = `2.${seed}.${n}`;
    const request = drawRequest(rig.sim, diceFor(token), token);
    const isBad = n >= streakAt && n < streakAt + STREAK;
    if (isBad) {
      Object.assign(request, { targets: [plan.pick(plan.pick(rig.sim.racks).trays)], activities: ['firmware'] });
      rig.sim.badImage(token);
      rig.count('bad image');
    }
    for (const { name, strike } of faults[n]) {
      rig.count(name);
      begin(name, () => strike(rig, diceFor(`${token} ${name}`), request));
    }
    requests.push(request);
    begin(`request ${token}`, () => pursue(rig, diceFor(`${token} sender`), request));
    answers.push(underWay.at(-1));
    await Promise.all([isBad || sleep(GAP_MS), answers.at(-WINDOW)]);
    if ((n + 1) % 50 === 0) console.error(`sent ${n + 1}`);
  }
  await Promise.all(underWay);
}
