// Whether a request costs more on a large site.
import { firmware, scopeOf } from '../test/support/operator.js';
import { compare, latency } from './figure.js';
import { withRig } from './rig.js';

export const racksFor = (nodes) => Math.ceil(nodes / 35);

export function siteSize(runs) {
  return withRig({ sim: { racks: racksFor(1000) } }, (small) =>
    withRig({ sim: { racks: racksFor(100_000) } }, async (large) => {
      let turn = 0;
      const switchIn = ({ sim }) => sim.racks[(++turn * 97) % sim.racks.length].switches[0];
      const calls = {
        plan: (rig) =>
          rig.api.planMultiNodeMaintenance({ request: { scope: scopeOf(switchIn(rig)), activities: [firmware()] } }),
        // For tomorrow, so that the call is timed and not the work behind it.
        schedule: (rig) => rig.schedule(switchIn(rig), [firmware()], { startTime: new Date(Date.now() + 86_400_000) }),
      };
      const figures = [];
      for (const [name, call] of Object.entries(calls)) {
        const time = (rig) => () => latency(21, () => call(rig));
        await compare(1, time(large), time(small));
        figures.push({
          name: `${name} on 100,000 nodes; on 1,000`,
          unit: 'ms',
          ...(await compare(runs, time(large), time(small))),
          atMost: 2,
        });
      }
      return figures;
    }),
  );
}
