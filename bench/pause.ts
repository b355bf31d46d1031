// Whether telling thousands of waiting operations of a pause, and of its end, slows the work that holds nodes.
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { finishRunning, RUNNING } from './burst.js';
import { compare, range } from './figure.js';
import { cpuMs, withRig } from './rig.js';

const WAITERS = 3500;

export function pause(runs) {
  return withRig({ sim: { racks: 4 + 4 * runs } }, async (rig) => {
    const [contested, ...trays] = rig.sim.racks.flatMap((rack) => rack.trays);
    const finish = (meanwhile?) => finishRunning(rig, trays.splice(0, RUNNING), meanwhile);
    const stop = () => rig.api.pauseSite({ reason: 'a benchmark' });
    const go = () => rig.api.resumeSite({});
    rig.sim.holdJob(contested.id);
    await pMap(range(1 + WAITERS), () => rig.schedule(contested), { concurrency: 8 });

    // The baseline must not meet what is left of the last telling.
    const whenQuiet = async () => (await untilQuiet(rig), finish());
    const whenPaused = async () => finish(stop).finally(go);
    const whenResumed = () => finish(async () => (await stop(), await sleep(10_000), go()));
    await finish();
    const paused = await compare(runs, whenPaused, whenQuiet);
    const resumed = { value: await whenResumed(), baseline: paused.baseline };
    return Object.entries({ paused, resumed }).map(([what, times]) => ({
      name: `Finish ${RUNNING} running as ${WAITERS} are ${what}; left alone`,
      unit: 'ms',
      ...times,
      atMost: 2,
    }));
  });
}

async function untilQuiet({ serve }) {
  for (let before = -Infinity; cpuMs(serve) - before > 1000; await sleep(2000)) before = cpuMs(serve);
}
