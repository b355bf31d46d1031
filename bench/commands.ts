// Each command, its RPCs and each view, on a large site and on a small one. The CLI's times include its start.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { manifestFor } from '../src/sim/site.js';
import { mnme } from '../test/support/cli.js';
import { writeDomains } from '../test/support/domains.js';
import { power } from '../test/support/operator.js';
import { compare, latency, range } from './figure.js';
import { withRig } from './rig.js';

/** A guard with no users, which keeps each mark as a file. */
const GUARD = `
const { operationId, nodes } = JSON.parse(fs.readFileSync(0));
const verb = process.argv[1];
const marks = new Set(fs.readdirSync('.'));
const fileOf = (id) => 'mark ' + id + ' ' + operationId;
for (const { id } of verb === 'guard' ? nodes : []) fs.writeFileSync(fileOf(id), '');
for (const { id } of verb === 'release' ? nodes : []) fs.rmSync(fileOf(id), { force: true });
const report = ({ id }) => ({ id, state: marks.has(fileOf(id)) ? 'guarded' : 'serving' });
if (verb === 'status') console.log(JSON.stringify({ nodes: nodes.map(report) }));`;

function timeAll(nodes, runs) {
  const site = ({ dir }) => {
    writeFileSync(join(dir, 'firmware.json'), manifestFor('2.0.0'));
    return {
      inventory: writeDomains(
        dir,
        range(nodes / 20).map((at) => `r${at}`),
        19,
      ),
      guards: [{ kind: 'command', run: [process.execPath, '-e', GUARD] }],
      safeguard: { pollInterval: '10s' },
    };
  };
  return withRig(
    { sim: { racks: 1 }, site, web: true },
    async ({ dir, address, server, api, until, webUrl, metricsUrl }) => {
      const command = async (line) => {
        const { code, stdout, stderr } = await mnme(line.split(' '), { cwd: dir, env: { MNME_API: address } });
        // The site has no checks, and its nodes have drifted.
        if (code !== 0 && !(code === 1 && /^(drift|doctor)/.test(line))) throw new Error(`mnme ${line}: ${stderr}`);
        return stdout.trim();
      };
      const later = 'schedule r1-1 --power --start 30d --yes';
      const id = await command(later);
      const lines = [
        later,
        'plan --rack r1 --firmware firmware.json',
        'fleet',
        'list',
        'nodes --where rack=r1',
        'node r1-1',
        'audit',
        'remediation',
        'baseline',
        'report --since 30d',
        'drift r1-1 --firmware firmware.json',
        `doctor --site site.yaml --temporal ${server.address}`,
      ];
      const times = new Map();
      for (const line of lines) times.set(`mnme ${line.split(' ')[0]}`, await latency(runs, () => command(line)));
      times.set('mnme status', await latency(runs, () => command(`status ${id}`)));
      times.set('mnme report ID', await latency(runs, () => command(`report ${id}`)));
      const scope = { racks: [{ id: 'r1' }] };
      const calls = {
        getSiteStatus: {},
        getFleetMap: {},
        listNodes: { pageSize: 100 },
        getNodeHistory: { nodeId: 'r1-1' },
        planMultiNodeMaintenance: { request: { scope, activities: [power] } },
      };
      for (const [name, request] of Object.entries(calls))
        times.set(name, await latency(runs, () => api[name](request)));

      // An order can be given once.
      const once = async (name, line) => {
        let printed;
        times.set(`mnme ${name}`, await latency(1, async () => (printed = await command(`${name} ${line}`.trim()))));
        return printed;
      };
      await once('cancel', id);
      await once('pause', '--reason bench');
      const rollout = await once('rollout', `r[0-${Math.min(nodes / 20, 2000) - 1}]-sw --firmware firmware.json --yes`);
      await once('rollout status', rollout);
      await once('rollout abort', rollout);
      await once('resume', '');
      const taken = await once('take', 'r2-1 --for 1h --reason bench --yes');
      await until(taken, /safe to touch/);
      await once('extend', `${taken} --for 1h`);
      await once('give-back', taken);
      const retired = await once('retire', 'r3-1 --reason bench');
      await until(retired, /away for repair/);
      await once('reinstate', 'r3-1');

      // Answers are shared for a while, so only the first of each counts.
      for (const path of ['overview', 'rack?name=r1', 'node?name=r1-1', 'node?name=1-1', 'versions', 'calendar'])
        times.set(`the page's /${path}`, await latency(1, async () => (await fetch(`${webUrl}/${path}`)).json()));
      return times.set('/metrics', await latency(runs, async () => (await fetch(metricsUrl)).text()));
    },
  );
}

export async function commands(runs) {
  const start = await compare(
    runs,
    () => latency(3, () => mnme(['--version'])),
    () => latency(3, () => execFileSync(process.execPath, ['-e', ''])),
  );
  const [small, large] = [await timeAll(100, runs), await timeAll(100_000, runs)];
  return [
    { name: 'mnme --version; an empty Node', unit: 'ms', ...start },
    ...[...small].map(([name, baseline]) => ({
      name: `${name}, 100,000 nodes; 100`,
      unit: 'ms',
      value: large.get(name),
      baseline,
    })),
  ];
}
