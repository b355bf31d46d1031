// The time that mnme itself adds, against what Temporal alone costs.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import pMap from 'p-map';
import { firmware } from '../test/support/operator.js';
import { compare, latency, median, range } from './figure.js';
import { cpuMs, withRig } from './rig.js';

const CALLERS = 32;
const BATCH = 128;
const QUIET_MS = 20_000;

export function overhead(runs) {
  return withRig({ sim: { racks: 8 } }, async ({ sim, server, serve, temporal, launch, schedule, completed }) => {
    const bareWorker = launch([
      '--import',
      'tsx',
      fileURLToPath(new URL('bare-worker.ts', import.meta.url)),
      server.address,
    ]);
    const bare = (activities) => () =>
      temporal.workflow.execute('bare', { taskQueue: 'bare', workflowId: randomUUID(), args: [activities] });
    const trays = sim.racks.flatMap((rack) => rack.trays);
    // Each has a version of its own, with no order, so that none is skipped as up to date or as a downgrade.
    let sent = 0;
    const send = (tray = trays[sent % trays.length], rest = {}) => schedule(tray, [firmware(`2.0-${++sent}`)], rest);
    const operation = async () => completed(await send());

    const perSecond = async (call, worker) => {
      // Or the follower's lists of the last batch would be a load on this one, and flatter the ratio.
      await sleep(QUIET_MS);
      const processes = { Temporal: server.process, worker, 'site and load': process };
      const [startedAt, before] = [performance.now(), Object.values(processes).map(cpuMs)];
      await pMap(range(BATCH), () => call(), { concurrency: CALLERS });
      const costs = Object.entries(processes).map(
        ([name, each], at) => `${name} ${Math.round((cpuMs(each) - before[at]) / BATCH)}`,
      );
      console.error(`  processor ms for each ${worker === serve ? 'operation' : 'bare workflow'}: ${costs.join(', ')}`);
      return BATCH / ((performance.now() - startedAt) / 1000);
    };

    /** From one operation's mark going to the next one's coming, by the site's clock, along a queue for one tray. */
    const handOver = async () => {
      const [tray] = trays;
      const letGo = sim.holdJob(tray.id);
      const from = sim.record.length;
      // Work that skips safeguarding shares no drain, so each mark goes before the next comes.
      const ids = await pMap(range(12), () => send(tray, { dangerSkipSafeguarding: true }), { concurrency: 1 });
      letGo();
      await pMap(ids, completed);
      const marks = sim.record.slice(from).filter(({ type }) => type.startsWith('mark-'));
      return median(range(ids.length - 1).map((at) => marks[2 * at + 2].at - marks[2 * at + 1].at));
    };

    await pMap(range(64), () => Promise.all([bare(8)(), operation()]), { concurrency: 16 });
    const throughput = await compare(
      runs,
      () => perSecond(operation, serve),
      () => perSecond(bare(8), bareWorker),
    );
    const alone = await compare(
      runs,
      () => latency(11, operation),
      () => latency(11, bare(8)),
    );
    const gap = await compare(runs, handOver, () => latency(21, bare(1)));
    if (sim.mutations().length !== sent) throw new Error(`${sent} operations made ${sim.mutations().length} flashes`);
    return [
      { name: 'Disjoint operations; 8 bare activities', unit: '/s', ...throughput, atLeast: 0.55 },
      { name: 'One operation; 8 bare activities', unit: 'ms', ...alone, atMost: 3 },
      { name: 'Hand-over; 1 bare activity', unit: 'ms', ...gap, atMost: 5 },
    ];
  });
}
