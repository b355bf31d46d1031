// Holds 100,000 nodes and 5,000 accepted operations at once, which is more than the ledger has room for.
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { checkRecord } from '../src/sim/checker.js';
import { firmware } from '../test/support/operator.js';
import { range } from './figure.js';
import { peakMiB, withRig } from './rig.js';
import { racksFor } from './site-size.js';

const OPERATIONS = 5000;

export function hold() {
  return withRig({ sim: { racks: racksFor(100_000) } }, async ({ sim, serve, temporal, api, schedule }) => {
    const startedAt = Date.now();
    const note = (text) => console.error(`  ${Math.round((Date.now() - startedAt) / 1000)} s: ${text}`);
    const countOf = async (query) => (await temporal.workflow.count(`WorkflowType = 'maintenance' AND ${query}`)).count;
    const ledger = () => api.getSiteStatus().catch(() => sleep(1000).then(ledger));

    // Paused, so that all are open at the same time.
    await api.pauseSite({ reason: 'filling the queue' });
    const switchOf = (at) => sim.racks[at % sim.racks.length].switches[Math.floor(at / sim.racks.length)];
    await pMap(range(OPERATIONS), (at) => schedule(switchOf(at), [firmware()]), { concurrency: 64 });
    note(`${OPERATIONS} accepted`);
    let fullest = await ledger();
    for (; fullest.ledgerCapacityBytes - fullest.ledgerBytes > 1000; fullest = await ledger()) await sleep(2000);
    note(`the ledger is full with ${fullest.waitingOperations} claims, and the rest wait outside it`);

    await api.resumeSite({});
    let peakBytes = fullest.ledgerBytes;
    for (let open = OPERATIONS; open > 0; open = await countOf("ExecutionStatus = 'Running'")) {
      const { ledgerBytes, runningOperations } = await ledger();
      peakBytes = Math.max(peakBytes, ledgerBytes);
      note(`${open} open, ${runningOperations} running, ${Math.round(peakMiB(serve))} MiB at most`);
      await sleep(20_000);
    }

    const violations = checkRecord(sim.record);
    if (violations.length > 0) throw new Error(violations[0].message);
    const flashedOnce = range(OPERATIONS).filter((at) => sim.firmwareOf(switchOf(at).id) === '2.0.0').length;
    if (sim.mutations().length !== flashedOnce) throw new Error('a switch was flashed twice');
    note('all have ended');
    return [
      {
        name: 'Completed; accepted',
        unit: '',
        value: await countOf("MnmeState = 'Completed'"),
        baseline: OPERATIONS,
        atLeast: 1,
      },
      { name: 'Switches flashed; asked for', unit: '', value: flashedOnce, baseline: OPERATIONS, atLeast: 1 },
      { name: 'Peak memory of mnme serve; 1.5 GiB', unit: 'MiB', value: peakMiB(serve), baseline: 1536, atMost: 1 },
      {
        name: 'Fullest ledger; its cap',
        unit: 'kB',
        value: peakBytes / 1000,
        baseline: fullest.ledgerCapacityBytes / 1000,
        atMost: 1,
      },
    ];
  });
}
