// Whether a decision costs more when the queue is long.
import { decide } from '../src/core/ledger/decide.js';
import { groupTrays } from '../src/core/ledger/groups.js';
import { ledgerWith, packed } from '../test/core/ledger-model.js';
import { compare, range } from './figure.js';

const NODES = range(200).map((domain) => range(27).map((node) => `${node < 18 ? 't' : 's'}${domain}-${node}`));
const DOMAINS = NODES.map((nodes) => packed(nodes));
/** Three budgets per group, with room for all, so that every decision counts in them and none waits for them. */
const GROUP_SIZES = { rack: 1, row: 10, customer: 50 };
const GROUPS = NODES.map((nodes, domain) => {
  const budgetGroups = Object.entries(GROUP_SIZES).map(([by, size]) => ({ by, value: `${Math.floor(domain / size)}` }));
  return groupTrays(nodes.slice(0, 18).map((id) => ({ id, budgetGroups })));
});
const CYCLES = 4000;

/** In microseconds. In each cycle a holder ends, the next in line is granted, and a new claim joins that queue. */
function timeDecisions(queued) {
  const ledger = ledgerWith({ capacityBytes: Infinity, limit: 3600, per: { rack: 18, row: 180, customer: 900 } });
  const from = (at) => ({ id: `op${at}`, run: 'run' });
  const want = (at) =>
    decide(
      ledger,
      {
        ...from(at),
        seq: 1,
        kind: 'want',
        terms: { since: at, shares: true, groups: GROUPS[at % GROUPS.length] },
        nodes: DOMAINS[at % DOMAINS.length],
      },
      at,
    );
  const open = queued + DOMAINS.length;
  range(open).forEach(want);

  const startedAt = performance.now();
  for (let at = 0; at < CYCLES; at++) {
    decide(ledger, { ...from(at), seq: 2, kind: 'end' }, at);
    want(open + at);
  }
  const elapsed = performance.now() - startedAt;
  if (ledger.waits.size !== queued) throw new Error(`${ledger.waits.size} claims are queued, not ${queued}`);
  return (elapsed * 1000) / (2 * CYCLES);
}

export async function decision(runs) {
  timeDecisions(500);
  const times = await compare(
    runs,
    () => timeDecisions(5000),
    () => timeDecisions(500),
  );
  return [{ name: 'One decision, 5,000 queued; 500', unit: 'us', ...times, atMost: 2 }];
}
