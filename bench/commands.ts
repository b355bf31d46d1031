// Each command and view that reads, on a large site and on a small one. The CLI's times include its start.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { manifestFor } from '../src/sim/site.js';
import { mnme } from '../test/support/cli.js';
import { writeDomains } from '../test/support/domains.js';
import { compare, latency, range } from './figure.js';
import { withRig } from './rig.js';

const ANSWER =
  "const {nodes}=JSON.parse(fs.readFileSync(0));console.log(JSON.stringify({nodes:nodes.map(({id})=>({id,state:'serving',marked:false}))}))";

function timeAll(nodes, runs) {
  const site = ({ dir }) => {
    writeFileSync(join(dir, 'firmware.json'), manifestFor('2.0.0'));
    return {
      inventory: writeDomains(
        dir,
        range(nodes / 20).map((at) => `r${at}`),
        19,
      ),
      guards: [{ kind: 'command', run: [process.execPath, '-e', ANSWER] }],
      safeguard: { pollInterval: '10s' },
    };
  };
  return withRig({ sim: { racks: 1 }, site, web: true }, async ({ dir, address, webUrl, metricsUrl }) => {
    const command = async (line) => {
      const { code, stdout, stderr } = await mnme([...line.split(' '), '--api', address], { cwd: dir });
      if (code !== 0) throw new Error(`mnme ${line}: ${stderr}`);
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
    ];
    const times = new Map();
    for (const line of lines) times.set(`mnme ${line.split(' ')[0]}`, await latency(runs, () => command(line)));
    times.set('mnme status', await latency(runs, () => command(`status ${id}`)));
    // Answers are shared for a while, so only the first of each counts.
    for (const path of ['overview', 'rack?name=r1', 'node?name=r1-1', 'node?name=1-1', 'versions', 'calendar'])
      times.set(`the page's /${path}`, await latency(1, async () => (await fetch(`${webUrl}/${path}`)).json()));
    return times.set('/metrics', await latency(runs, async () => (await fetch(metricsUrl)).text()));
  });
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
