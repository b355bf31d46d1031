import { expect, test } from 'vitest';
import { useOf } from '../../src/app/use.js';
import { gpuHoursOf, splitOf } from '../../src/cli/views/report/figures.js';
import { refsOf } from '../../src/core/operation/record.js';
import { CostSum, staysOf } from '../../src/core/record/cost.js';
import { impactedNodes, scopeOf } from '../../src/core/request/scope.js';
import { withKnownGpus } from '../../src/core/site/guarding.js';
import { indexTopology } from '../../src/core/site/topology.js';
import { setStage } from '../../src/rehearsal/rehearse.js';
import { cardOf } from '../../src/web/cards.js';

const HOUR = 3_600_000;
const tray = (id, gpus = undefined) => ({ id, kind: 'compute', rack: 'r1', groups: [], gpus });
const NODES = [tray('big', 8), tray('plain'), tray('twin', 8)];
const topology = indexTopology(NODES);
const impact = () => impactedNodes(topology, { scope: scopeOf(NODES), extraSafeguardNodes: scopeOf([]) });

test("a drain is priced by each tray's own GPUs, or else the site's number", () => {
  expect(useOf([], [], refsOf(impact()), 4, 0).trays.map(({ gpus }) => gpus)).toEqual([8, 4, 8]);
});

test('so are the report, the costs and the fleet page', () => {
  const timeline = [{ phase: 'NODE_PHASE_UPDATING', time: new Date(0) }];
  const operation = {
    status: { state: 'Completed' },
    createTime: new Date(0),
    updateTime: new Date(HOUR),
    results: NODES.map(({ id, gpus }) => ({ nodeId: id, kind: 'NODE_KIND_COMPUTE', gpus, timeline })),
  };
  const report = { subject: operation, operations: [operation], gpusPerTray: 4, now: HOUR };
  const nodes = impact().map((node) => ({
    ...node,
    phase: 'updating',
    timeline: [['updating', 0]],
    results: [],
    causes: [],
  }));
  const record = { id: 'a', state: 'Completed', summary: '', reason: '', audit: [], changedAt: HOUR, nodes };
  const story = { id: 'a', subject: 'operation', record };
  const cost = new CostSum({ since: 0, until: HOUR, gpusPerTray: 4 });
  cost.add({ ...record, stays: staysOf(story) });

  expect([
    gpuHoursOf(report),
    splitOf(report).updating,
    cost.result().total.gpuHours,
    cardOf(story, 4).gpuHours,
  ]).toEqual([20, 20, 20, 20]);
});

test("a rehearsal's trays have their own GPUs", () => {
  expect(
    setStage({ topology, gpusPerTray: 4 }, [{ gpus: 1 }], {})
      .gpusByDomain.flat()
      .toSorted(),
  ).toEqual([4, 8, 8]);
});

test("a scheduler's count stands in where the inventory has none", () => {
  const reports = new Map(['a', 'b'].map((id) => [id, { id, gpus: 8 }]));
  const nodes = [{ id: 'a', gpus: 2 }, { id: 'b' }, { id: 'c' }];
  expect(withKnownGpus(nodes, [{ guard: 'slurm', reports }]).map(({ gpus }) => gpus)).toEqual([2, 8, undefined]);
});
