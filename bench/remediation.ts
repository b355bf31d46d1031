// How soon a fault is acted on, what looking for faults costs, and what the rules would do on a public trace.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readSymptoms } from '../src/app/faults.js';
import { remediationSchema } from '../src/config/remediation.js';
import { readSiteFile } from '../src/config/site-file.js';
import { HOLD } from '../src/core/remediation/ladder.js';
import { noticesOfRemediation } from '../src/core/remediation/record.js';
import { review } from '../src/core/remediation/review.js';
import { findFault } from '../src/core/remediation/rules.js';
import { DAY, HOUR, MINUTE } from '../src/core/time.js';
import { seededRandom } from '../src/rehearsal/random.js';
import { openSite } from '../src/server/open-site.js';
import { power } from '../test/support/operator.js';
import { latency, median, range } from './figure.js';
import { withRig } from './rig.js';

const RULES = { rules: [{ name: 'any', when: { alert: 'Fault' }, try: ['restart', 'hard-restart'] }], settle: '100ms' };
const SITE = { checks: [{ name: 'none', run: ['true'] }], remediation: RULES };

function toRestart(runs) {
  return withRig({ sim: { racks: 3 * runs }, site: SITE }, async ({ sim, api, schedule, temporal }) => {
    const offAt = async ({ id }) => {
      while (sim.mutations(id).length < 2) await sleep(20);
      await sleep(2000);
      return sim.mutations(id)[0].at;
    };
    const history = async () => (await temporal.workflow.getHandle('remediation').describe()).historyLength;
    await sleep(2000);
    const before = await history();
    await sleep(3000);
    if ((await history()) > before) throw new Error('a look that found no fault added to the history');

    const [remedies, requests] = [[], []];
    for (const { trays } of sim.racks) {
      const askedAt = Date.now();
      await schedule(trays[0], [power]);
      requests.push((await offAt(trays[0])) - askedAt);
      sim.raiseAlert(trays[1].id, { id: 'Fault', curedByRestarts: 1 });
      const at = await offAt(trays[1]);
      // The second sight is no earlier than one rest after the first.
      const { faultTime } = (await api.getRemediation()).remedies.find(({ nodeId }) => nodeId === trays[1].id);
      remedies.push(at - faultTime - 250);
    }
    return { value: median(remedies), baseline: median(requests) };
  });
}

/** Through a real `command` guard's program and an inventory file, as one look does it. */
function toLook(runs) {
  return withRig({ sim: { racks: 1 } }, async ({ dir }) => {
    const time = async (nodes) => {
      const rows = range(nodes).map((at) => `t${at},compute,r${Math.floor(at / 18)},`);
      writeFileSync(join(dir, 'nodes.csv'), ['id,kind,rack,nvlink_domain', ...rows].join('\n'));
      const answer =
        "const {nodes}=JSON.parse(fs.readFileSync(0));console.log(JSON.stringify({nodes:nodes.map(({id})=>({id,state:'serving',marked:false}))}))";
      const rms = { address: '127.0.0.1:1', insecure: true };
      const credentials = { bmc: { username: 'admin', passwordFile: 'password' } };
      const guards = [{ kind: 'command', run: [process.execPath, '-e', answer] }];
      writeFileSync(
        join(dir, 'large.yaml'),
        JSON.stringify({ inventory: { file: 'nodes.csv' }, rms, credentials, guards, ...SITE }),
      );
      const file = readSiteFile(join(dir, 'large.yaml'));
      const site = openSite(file);
      const all = [...(await site.inventory.topology()).nodes.values()];
      return latency(runs, async () => {
        const { of } = await readSymptoms(site, all);
        if (all.some(({ id }) => findFault(file.remediation.rules, of(id)))) throw new Error('it found a fault');
      }).finally(site.close);
    };
    return { baseline: await time(10_000), value: await time(100_000) };
  });
}

const REMEDY_MS = 30 * MINUTE;

/** The production rules on a virtual clock. A fault that is not curable lasts as long as it did in the trace. */
function replay(events, curableShare) {
  const settings = remediationSchema.parse(RULES);
  const random = seededRandom(1);
  const faults = events
    .filter(({ event_type }) => event_type === 'fault_start')
    .map((start) => {
      const isEnd = (event) =>
        event.event_type === 'fault_end' &&
        event.node_id === start.node_id &&
        event.event_time >= start.event_time &&
        event.fault_type.Desc === start.fault_type.Desc;
      const [from, to] = [start, events.find(isEnd)].map(({ event_time }) => event_time * DAY);
      return { node: start.node_id, from, to, endsAt: to, isCurable: random() < curableShare };
    });
  const topology = {
    nodes: new Map(faults.map(({ node }) => [node, { id: node, kind: 'compute' }])),
    domains: new Map(),
  };
  const [past, notices] = [new Map(), new Set()];
  let record = { excused: '', faults: [] };
  const lastEnd = Math.max(...faults.map(({ to }) => to)) + DAY;
  for (let now = 0; now < lastEnd; now += 2 * MINUTE) {
    let standing = faults.filter(({ from, endsAt }) => from <= now && now < endsAt);
    for (const { node } of record.faults) {
      const last = past.get(node)?.at(-1);
      const own = standing.filter((fault) => fault.node === node);
      if (last?.outcome === 'open' && now >= last.at + REMEDY_MS) {
        for (const fault of own) if (fault.isCurable && last.name !== HOLD) fault.endsAt = now;
        Object.assign(last, {
          at: now,
          outcome: own.some(({ endsAt }) => endsAt > now) || last.name === HOLD ? 'held' : 'mended',
        });
        if (last.outcome === 'held' && !last.hasNext) notices.add(last.id);
        // A person has repaired it.
      } else if (last?.outcome === 'held' && !last.hasNext && own.length === 0)
        Object.assign(last, { at: now, outcome: 'stopped' });
    }
    standing = standing.filter(({ endsAt }) => now < endsAt);
    if (standing.length + record.faults.length === 0) continue;
    const { starts, ...found } = review(settings, record, {
      ...{ now, topology, past, stops: new Map(), isPaused: false },
      faults: new Map(standing.map(({ node, from }) => [node, { rule: 'any', text: '', alert: 'Fault', since: from }])),
      before: new Map(record.faults.map((one) => [one.node, one])),
    });
    record = found;
    for (const { key } of noticesOfRemediation(record, now)) notices.add(key);
    for (const { remedy } of starts) {
      const own = past.get(remedy.node) ?? [];
      for (const earlier of own) if (earlier.outcome === 'held') earlier.outcome = 'not-mended';
      past.set(remedy.node, [
        ...own,
        { ...remedy, id: `${remedy.node} ${now}`, outcome: 'open', at: now, startedAt: now, showed: '' },
      ]);
    }
  }
  const starts = [...past.values()].map((own) =>
    own.filter(({ name }) => name !== HOLD).map(({ startedAt }) => startedAt),
  );
  const most = Math.max(
    ...starts.flatMap((times) =>
      times.map((from) => times.filter((at) => from <= at && at < from + settings.rememberMs).length),
    ),
  );
  const hours = (end) => faults.reduce((sum, fault) => sum + fault[end] - fault.from, 0) / HOUR;
  const name = `${Math.round(100 * curableShare)}% curable`;
  return [
    { name: `${name}: most remedies for a node in a week; rungs`, unit: '', value: most, baseline: 2, atMost: 1 },
    { name: `${name}: notices; faults`, unit: '', value: notices.size, baseline: faults.length },
    {
      name: `${name}: node-hours saved; down in the trace`,
      unit: 'h',
      value: hours('to') - hours('endsAt'),
      baseline: hours('to'),
    },
  ];
}

export async function remediation(runs, { faults }) {
  const events = faults && JSON.parse(readFileSync(faults, 'utf8'));
  return [
    {
      name: 'From the second sight of a fault to its restart; --power',
      unit: 'ms',
      ...(await toRestart(runs)),
      atMost: 2,
    },
    { name: 'A look for faults on 100,000 nodes; on 10,000', unit: 'ms', ...(await toLook(runs)), atMost: 12 },
    ...(events ? [0, 1 / 3, 1].flatMap((share) => replay(events, share)) : []),
  ];
}
