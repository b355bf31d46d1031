import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { firmware, nmx, nodeIn, nvos, power } from '../support/operator.js';
import { startStack } from '../support/stack.js';

describe.for(['old', 'new'])("through NICo's %s layout, on NVL72 racks", (layout) => {
  let site;
  beforeAll(async () => {
    site = await startStack({
      sim: { layout, racks: 7, shape: {}, joinedRacks: [['r6', 'r7']], durations: { flash: 50, tenantLeave: 200 } },
    });
  });
  afterAll(async () => {
    await site.stop();
    expect(checkRecord(site.sim.record)).toEqual([]);
  });

  const marked = (id) =>
    site.sim.record.filter((event) => event.type === 'mark-placed' && event.operation === id).map(({ node }) => node);
  const ids = (...lists) =>
    lists
      .flat()
      .map(({ id }) => id)
      .sort();

  test.concurrent('firmware on a tray takes out only that tray, and is read back', async () => {
    const [tray] = site.nextRack().trays;
    const id = await site.schedule(tray);
    const status = await site.until(id, 'Completed');
    expect(site.sim.firmwareOf(tray.id)).toBe('2.0.0');
    expect(marked(id)).toEqual([tray.id]);
    expect(nodeIn(status, tray).activities).toMatchObject([
      {
        outcome: 'OUTCOME_SUCCEEDED',
        versionBefore: '1.0.0',
        versionAfter: '2.0.0',
        rmsJobId: expect.stringMatching(/^[\da-f-]{36}$/),
      },
    ]);
  });

  test.concurrent('NVOS on a switch takes out its domain, in both its racks', async () => {
    const racks = ['r6', 'r7'].map(site.sim.rack);
    const id = await site.schedule(racks[0].switches[3], [nvos()]);
    await site.until(id, 'Completed');
    expect(racks[0].switches[3].nvos).toContain('2.0.0');
    expect(marked(id)).toEqual(
      expect.arrayContaining(ids(...racks.flatMap(({ trays, switches }) => [trays, switches]))),
    );
  });

  test.concurrent('power restarts the trays in scope, and no others', async () => {
    const rack = site.nextRack();
    await site.until(await site.schedule(rack.trays.slice(0, 2), [power]), 'Completed');
    expect(rack.trays.map(({ id }) => site.sim.mutations(id).length).slice(0, 3)).toEqual([2, 2, 0]);
    expect(rack.trays[0].power).toBe('on');
  });

  test.concurrent('NMX on one switch configures its whole fabric', async () => {
    const { switches } = site.nextRack();
    await site.until(await site.schedule(switches[4], [nmx]), 'Completed');
    expect(switches.filter(({ fabric }) => fabric?.primary)).toHaveLength(1);
    expect(switches.map(({ id }) => site.sim.mutations(id).length)).toEqual(Array(9).fill(1));
  });

  test.concurrent('a whole rack gets all four in the fixed order, whatever order was asked for', async () => {
    const rack = site.nextRack();
    const id = await site.schedule(rack, [nmx, power, nvos(), firmware()]);
    await site.until(id, 'Completed');
    expect(rack.nodes.map(({ id }) => site.sim.firmwareOf(id))).toEqual(Array(35).fill('2.0.0'));
    const kinds = site.sim
      .mutations()
      .filter(({ node }) => ids(rack.nodes).includes(node))
      .map(({ kind }) => kind);
    expect(kinds.filter((kind, at) => kind !== kinds[at - 1])).toEqual([
      'firmware',
      'nvos',
      'power-off',
      'power-on',
      'fabric',
    ]);
  });
});
