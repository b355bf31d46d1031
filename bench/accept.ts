// Whether accepting a rollout of a whole large site keeps other callers waiting.
import { freePort } from '../src/drivers/free-port.js';
import { firmware, scopeOf } from '../test/support/operator.js';
import { compare, latency } from './figure.js';
import { withRig } from './rig.js';

export async function accept(runs) {
  const nicoPort = await freePort();
  // The inventory is read once, as its next reading is no part of accepting.
  const site = { inventory: { nico: { address: `127.0.0.1:${nicoPort}`, insecure: true, maxAge: '1d' } } };
  return withRig({ sim: { racks: 3000, nicoPort }, site }, async ({ api, sim }) => {
    let turn = 0;
    const plan = () => {
      const [target] = sim.racks[(++turn * 97) % sim.racks.length].switches;
      return api.planMultiNodeMaintenance({ request: { scope: scopeOf(target), activities: [firmware()] } });
    };
    const slowestWhile = async (goesOn) => {
      let slowest = 0;
      for (let calls = 0; goesOn(calls); calls++) slowest = Math.max(slowest, await latency(1, plan));
      return slowest;
    };
    const slowestWhileAccepting = async () => {
      // For tomorrow, so that the call is timed and not the work behind it.
      const request = { activities: [firmware()], startTime: new Date(Date.now() + 86_400_000) };
      let isAccepted = false;
      const accepted = api.startRollout({ request, allRacks: true }).finally(() => (isAccepted = true));
      const [{ rolloutId }, slowest] = await Promise.all([accepted, slowestWhile(() => !isAccepted)]);
      await api.abortRollout({ rolloutId });
      return slowest;
    };
    const usual = () => latency(51, plan);
    await compare(1, slowestWhileAccepting, usual);
    return [
      {
        name: 'slowest plan while 3,000 racks are accepted; usual',
        unit: 'ms',
        ...(await compare(runs, slowestWhileAccepting, usual)),
        atMost: 5,
      },
      // What the garbage collector and the machine do to the slowest call by themselves.
      {
        name: 'slowest of 100 plans with no rollout; usual',
        unit: 'ms',
        ...(await compare(runs, () => slowestWhile((calls) => calls < 100), usual)),
      },
    ];
  });
}
