// Scenarios for any number of ranks behind a bridge, on a fabric that another tool keeps.
import assert from 'node:assert/strict';
import { MTU } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import { assertStaysDown, planOutage, untilBack } from './recovery-steps.js';
import { ip, KEPT_ROUTE, kernelObjects, plug, PORT } from './rig.js';
import { allHearOverFabric, allStop, assertNoticed, expire, survive } from './steps.js';

export const watchedScenarios: Record<string, (drill: Drill) => Promise<void>> = {
  async 'An address is dropped and restored'(drill) {
    const last = drill.all.at(-1);
    const began = drill.dropAddress(last);
    const latches = drill.all.map((rank) => [rank, rank === last ? 'management' : 'peer']);
    await survive(drill, began, latches, () => drill.restoreAddress(last));
    await drill.untilRecorded(last, /^management_degraded/, began);
    assert.deepEqual(drill.all.map(kernelObjects), drill.keptObjects);
  },

  async 'A port loses its carrier'(drill) {
    drill.act(`${PORT} of rank 1 is unplugged`, () => ip(undefined, `link set ${plug(1, PORT)} down`));
    assertNoticed(await allStop(drill), 'fabric_fault');
    drill.act('it is plugged in', () => ip(undefined, `link set ${plug(1, PORT)} up`));
    await untilBack(drill);
  },

  async 'A route is removed'(drill) {
    drill.act('a route of rank 1 is deleted', () => ip(1, `route del ${KEPT_ROUTE}`));
    const stops = await allStop(drill);
    assertNoticed(stops, 'fabric_fault');
    assert.match(stops[1].message, /route 10\.72\.0\.9 on \w+ is missing/);
    await assertStaysDown(drill, 2 * drill.timing.checkMs);
    drill.act('the route is put back', () => ip(1, `route add ${KEPT_ROUTE}`));
    await untilBack(drill);
    assert.deepEqual(drill.all.map(kernelObjects), drill.keptObjects);
  },

  async 'A fabric fault comes inside a planned outage'(drill) {
    await planOutage(drill);
    drill.setSwitch('down');
    for (const rank of drill.all) await drill.untilLatched(rank, 'peer');
    drill.assertServing();
    const struck = drill.act(`${PORT} of rank 1 drops to MTU 1500`, () => ip(1, `link set ${PORT} mtu 1500`));
    await allHearOverFabric(drill, struck);
    ip(1, `link set ${PORT} mtu ${MTU}`);
    drill.setSwitch('up');
    await untilBack(drill);
    await drill.operator('expect-outage', '--cancel');
  },

  async 'An address stays away past the bound'(drill) {
    const reasons = drill.all.map((rank) => (rank === 1 ? ['management_outage'] : ['peer_outage', 'peer_not_ready']));
    await expire(drill, drill.dropAddress(1), reasons);
    drill.restoreAddress(1);
    await untilBack(drill);
  },
};
