// Views of the past as the record grows, and what keeping it asks of Temporal.

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { readNamespace } from '../src/app/namespace.js';
import { acceptanceOf, newsIn } from '../src/core/record/news.js';
import { storyAfter } from '../src/core/record/story.js';
import { stateFolder } from '../src/server/open-record.js';
import { openStore } from '../src/store/store.js';
import { mnme } from '../test/support/cli.js';
import { firmware } from '../test/support/operator.js';
import { latency, median, range } from './figure.js';
import { withRig } from './rig.js';

const RACKS = 300;
const SIZES = [10_000, 100_000];
/** So 100,000 operations are about a year's. */
const APART_MS = 300_000;

export async function record(runs) {
  return [...(await views(runs)), ...(await following(runs))];
}

/** One real operation on a whole rack is copied to other racks and earlier times, through the store's own code. */
export async function fillRecord(rig) {
  const { sim, api, temporal } = rig;
  const id = await rig.schedule(sim.racks[0]);
  await rig.completed(id);
  await api.findMultiNodeMaintenanceOperationsByIds({ maintenanceOperationIds: [{ value: id }] });
  const store = openStore({ folder: stateFolder(), namespaceId: (await readNamespace(temporal)).id });
  const [[{ story: first }], { story: last }] = [await store.loadEvents(id), await store.load(id)];
  const places = new Map(sim.racks[0].nodes.map((node, at) => [node.id, at]));

  function copyOf({ record, ending, ...story }, copyId, rack, agoMs) {
    const nodes = record.nodes.map((node) => ({
      ...node,
      id: rack.nodes[places.get(node.id)].id,
      timeline: node.timeline.map(([phase, at]) => [phase, at - agoMs]),
    }));
    const audit = last.record.audit.map((entry) => ({ ...entry, at: entry.at - agoMs }));
    return {
      ...story,
      id: copyId,
      record: { ...record, id: copyId, nodes, audit, changedAt: record.changedAt - agoMs },
    };
  }
  let made = 1;
  async function growTo(size) {
    for (; made < size; made++) {
      const copyId = randomUUID();
      const [from, to] = [first, last].map((story) =>
        copyOf(story, copyId, sim.racks[made % sim.racks.length], made * APART_MS),
      );
      const events = [...acceptanceOf(from), ...newsIn(from, to, true)];
      const kept = { story: storyAfter(undefined, events), eventCount: events.length, historyLength: 1 };
      while (!(await store.save(undefined, kept, events).catch(() => false))) await sleep(100);
      if (made % 100 === 0) await sleep(1);
    }
  }

  return { growTo, close: store.close };
}

function views(runs) {
  return withRig({ sim: { racks: RACKS }, web: true }, async (rig) => {
    const { sim, address, server } = rig;
    const { growTo, close } = await fillRecord(rig);
    const command =
      (...args) =>
      async () => {
        const { code, stdout, stderr } = await mnme([...args, '--api', address]);
        if (code !== 0) throw new Error(`mnme ${args[0]}: ${stderr}`);
        return stdout;
      };
    const tray = sim.racks[1].trays[0].id;
    const report = command('report', '--since', '400d', '--by', 'rack');
    const measure = async (size) => {
      await growTo(size);
      const times = {
        list: await latency(3 * runs, command('list')),
        'audit --since 1d': await latency(3 * runs, command('audit', '--since', '1d')),
        node: await latency(3 * runs, command('node', tray)),
        'list --node': await latency(3 * runs, command('list', '--node', tray)),
      };
      // It must need nothing of Temporal, which is frozen meanwhile.
      server.process.kill('SIGSTOP');
      const whole = async () =>
        (await report()).includes(`${size} Completed`) || Promise.reject(new Error('some are missing'));
      return { ...times, 'report --since': await latency(runs, whole).finally(() => server.process.kill('SIGCONT')) };
    };
    const [small, large] = [await measure(SIZES[0]), await measure(SIZES[1])];
    await close();
    return Object.keys(small).map((name) => ({
      name: `${name}, 100,000 operations; 10,000`,
      unit: 'ms',
      value: large[name],
      baseline: small[name],
      atMost: name.startsWith('report') ? 12 : 2,
    }));
  });
}

/** With the site's default intervals. */
function following(runs) {
  const site = { safeguard: { pollInterval: '10s' }, rms: { pollInterval: '1s' } };
  return withRig(
    { sim: { racks: 4 }, site, web: true },
    async ({ sim, temporal, schedule, webUrl, metricsUrl, countListCalls }) => {
      const store = openStore({ folder: stateFolder(), namespaceId: (await readNamespace(temporal)).id });
      const lags = [];
      for (const at of range(3 * runs)) {
        const id = await schedule(sim.racks[0].trays[0], [firmware(`2.0.${at}`)]);
        await temporal.workflow.getHandle(`maintenance-${id}`).result();
        const endedAt = performance.now();
        while (!(await store.load(id)).story.ending) await sleep(10);
        lags.push(performance.now() - endedAt);
      }
      await store.close();

      for (const { trays } of sim.racks) {
        sim.holdJob(trays[1].id);
        await schedule(trays[1]);
      }
      const [before, startedAt] = [await countListCalls(), performance.now()];
      while (performance.now() < startedAt + 30_000)
        await Promise.all([
          sleep(1000),
          ...[metricsUrl, ...range(10).map(() => `${webUrl}/overview`)].map(async (url) => (await fetch(url)).text()),
        ]);
      const perSecond = ((await countListCalls()) - before) / ((performance.now() - startedAt) / 1000);
      console.error(`  from an end to the store: median ${Math.round(median(lags))} ms`);
      return [
        {
          name: 'Slowest from an end to the store; the limit',
          unit: 'ms',
          value: Math.max(...lags),
          baseline: 3000,
          atMost: 1,
        },
        {
          name: 'List calls, ten pages and a scrape a second; the limit',
          unit: '/s',
          value: perSecond,
          baseline: 2,
          atMost: 1,
        },
      ];
    },
  );
}
