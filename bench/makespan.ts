// How long a day's work takes, with the real impact rules and the real ledger on a virtual clock.
import { createHash } from 'node:crypto';
import { impactOf, racksOf } from '../src/core/site/impact.js';
import { indexTopology } from '../src/core/site/topology.js';
import { buildFleet } from '../src/sim/fleet.js';
import { Crowd } from '../test/core/ledger-model.js';
import { median, range } from './figure.js';

/** Minutes, give or take a quarter. They are assumptions: RMS publishes only bounds. */
const MINUTES = { compute: 45, switch: 60, power_shelf: 40 };

/** Operations of each kind, on 40 racks. All are asked for at the start, in random order. */
const MIXES = {
  'mostly trays': { compute: 600, switch: 20, power_shelf: 5 },
  balanced: { compute: 300, switch: 80, power_shelf: 40 },
  // Nearly every operation takes a rack or more, so there is little to run side by side.
  'switches and shelves': { compute: 20, switch: 150, power_shelf: 150 },
};

function site() {
  const rack = (number) => `r${number}`;
  const fleet = buildFleet({
    racks: 40,
    splitRacks: range(10).map((at) => rack(at + 1)),
    joinedRacks: range(5).map((at) => [rack(11 + 2 * at), rack(12 + 2 * at)]),
  });
  return indexTopology(
    [...fleet.nodes.values()].map(({ id, kind, rack, domain }) => ({ id, kind, rack, domain, groups: [] })),
  );
}

function daysWork(topology, mix, seed) {
  let draws = 0;
  const random = () => createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const jobs = Object.entries(mix).flatMap(([kind, amount]) => {
    const candidates = [...topology.nodes.values()].filter((node) => node.kind === kind);
    return range(amount).map(() => {
      const target = candidates[Math.floor(random() * candidates.length)];
      const impact = [...impactOf(topology, [target]).values()].map(({ node }) => node);
      return {
        targets: [target.id],
        nodes: impact.map(({ id }) => id),
        racks: racksOf(impact),
        minutes: MINUTES[kind] * (0.75 + random() / 2),
        order: random(),
      };
    });
  });
  return jobs.sort((a, b) => a.order - b.order);
}

/** When the last job ends, if each claims what `claimOf` names. All drains end at once, as the site is empty. */
function play(jobs, claimOf, shares = true) {
  const crowd = new Crowd();
  const hours = new Map(jobs.map((job) => [crowd.arrive(claimOf(job), { shares }, job.targets), job.minutes / 60]));
  const endsAt = new Map();
  let now = 0;
  for (;;) {
    for (let [op] = crowd.in('granted'); op; [op] = crowd.in('granted')) {
      endsAt.set(op, now + hours.get(op));
      crowd.touch(op);
    }
    const [next] = [...endsAt].sort(([, a], [, b]) => a - b);
    if (!next) break;
    now = next[1];
    endsAt.delete(next[0]);
    crowd.finish(next[0]);
  }
  if (crowd.in('ended').length !== jobs.length) throw new Error('some jobs never ran');
  return now;
}

function busiestNode(jobs) {
  const work = new Map();
  for (const { nodes, minutes } of jobs) for (const id of nodes) work.set(id, (work.get(id) ?? 0) + minutes);
  return Math.max(...work.values()) / 60;
}

export function makespan() {
  const topology = site();
  return Object.entries(MIXES).flatMap(([name, mix]) => {
    const days = range(9).map((seed) => daysWork(topology, mix, seed));
    const over = (measure) => median(days.map(measure));
    const byNodes = (jobs) => play(jobs, ({ nodes }) => nodes);
    const value = over(byNodes);
    const unshared = over((jobs) => play(jobs, ({ nodes }) => nodes, false));
    return [
      {
        name: `Makespan, ${name}; a rack at a time`,
        unit: 'h',
        value,
        baseline: over((jobs) => play(jobs, ({ racks }) => racks, false)),
      },
      { name: `Makespan, ${name}; the busiest node`, unit: 'h', value, baseline: over(busiestNode), atMost: 1.15 },
      { name: '  with no shared drains', unit: 'h', value: unshared, baseline: over(busiestNode) },
    ];
  });
}
