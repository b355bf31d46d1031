// Whether work that holds nodes is served before new arrivals.
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { firmware, power } from '../test/support/operator.js';
import { median, range } from './figure.js';
import { withRig } from './rig.js';

export const RUNNING = 20;
const [REQUESTS, SUBMITTERS] = [2000, 64];
/** The running operations are let go once this many of the burst have been accepted. */
const HEAD_START = 150;

export async function burst(runs) {
  const [values, baselines] = [[], []];
  // A rig for each run, as what a burst leaves behind would take minutes to finish.
  for (let run = 0; run < runs; run++) {
    await withRig({ sim: { racks: 116 } }, async (rig) => {
      const trays = rig.sim.racks.flatMap((rack) => rack.trays);
      const next = (amount) => trays.splice(0, amount);
      await finishRunning(rig, next(RUNNING));
      baselines.push(await finishRunning(rig, next(RUNNING)));

      let [accepted, isOver] = [0, false];
      const arrive = async () => {
        const send = (tray) => isOver || rig.schedule(tray).then(() => accepted++);
        pMap(next(REQUESTS), send, { concurrency: SUBMITTERS }).catch((error) => isOver || Promise.reject(error));
        while (accepted < HEAD_START) await sleep(20);
      };
      values.push(await finishRunning(rig, next(RUNNING), arrive));
      isOver = true;
      console.error(`  ${Math.round(values.at(-1))} ms, with ${accepted} of the burst accepted by then`);
    });
  }
  const name = `Finish ${RUNNING} running as ${REQUESTS} arrive; no burst`;
  return [{ name, unit: 'ms', value: median(values), baseline: median(baselines), atMost: 2.5 }];
}

/** Each operation is held in mid-flash, and still has a restart, the release and the return ahead of it. */
export async function finishRunning({ sim, schedule, completed }, trays, meanwhile = () => undefined) {
  const letGo = trays.map(({ id }) => sim.holdJob(id));
  const ids = await pMap(range(trays.length), (at) => schedule(trays[at], [firmware(), power]));
  while (!trays.every(({ flash }) => flash)) await sleep(20);
  await sleep(1000);
  await meanwhile();
  const startedAt = performance.now();
  for (const release of letGo) release();
  await pMap(ids, completed);
  return performance.now() - startedAt;
}
