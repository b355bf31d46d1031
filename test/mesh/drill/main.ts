// The fault drill: four real agents in network namespaces, judged by their models' processes.
//   npm run drill -- [--grace SECONDS] [--only WORDS]
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { parseArgs } from 'node:util';
import { messageOf } from '../../../src/core/text.js';
import { findTemporalCli } from '../../../src/server/dev/temporal-cli.js';
import { FEATURES, recoveryScenarios } from './recovery-scenarios.js';
import { scenarios } from './scenarios.js';

const INSIDE = 'MNME_DRILL_INSIDE';
const { values } = parseArgs({
  options: { grace: { type: 'string', default: '10' }, only: { type: 'string' } },
});
const graceSeconds = Number(values.grace);
if (!(graceSeconds >= 10 && graceSeconds <= 3600)) {
  console.error('drill: --grace takes a number of seconds from 10 to 3600');
  process.exit(2);
}

/** Each part has a ring of its own. They mostly wait, so they run side by side. */
const parts = [{ all: scenarios }, { all: recoveryScenarios, features: FEATURES }]
  .map(({ all, features }) => ({
    features,
    chosen: Object.entries(all).filter(([title]) => title.includes(values.only ?? '')),
  }))
  .filter(({ chosen }) => chosen.length > 0);
if (parts.length === 0) {
  console.error(`drill: no scenario has "${values.only}" in its title`);
  process.exit(2);
}

if (process.env[INSIDE]) process.exit(await drill(parts[Number(process.env[INSIDE])]));
process.exitCode = await enterNamespaces();

/** The drill gets a network, mounts and processes of its own: it cannot touch the host's, and leaves nothing. */
async function enterNamespaces() {
  const asRoot = process.getuid?.() === 0 ? [] : ['--user', '--map-root-user'];
  const unshare = [...asRoot, '--net', '--mount', '--pid', '--fork', '--mount-proc', '--kill-child'];
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  const needs = [
    'mount -t tmpfs drill /run',
    'mount -t tmpfs drill /sys/class',
    'ip netns add trial',
    'nsenter --net=/run/netns/trial true',
    'ip link add switch type bridge',
    'ip link add port type veth',
    'tc qdisc add dev port clsact',
  ];
  const trial = spawnSync('unshare', [...unshare, 'sh', '-ec', needs.join('\n')], { env, encoding: 'utf8' });
  if (trial.status !== 0) {
    const reason = trial.error?.message ?? trial.stderr.trim();
    console.log(`Skipped: the drill needs Linux, iproute2, util-linux and the right to make namespaces (${reason}).`);
    return 0;
  }
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const inside = { ...env, MNME_TEMPORAL_CLI: await findTemporalCli() };
  const began = performance.now();
  const runs = parts.map((_, index) => {
    const options = { env: { ...inside, [INSIDE]: `${index}` }, stdio: ['ignore', 'pipe', 'inherit'] };
    const child = spawn('unshare', [...unshare, ...again], options);
    // A later part's timeline waits here for its turn.
    return { output: child.stdout.pipe(new PassThrough({ highWaterMark: 2 ** 26 })), exit: once(child, 'exit') };
  });
  for (const { output } of runs) for await (const chunk of output) process.stdout.write(chunk);
  if ((await Promise.all(runs.map(({ exit }) => exit))).some(([code]) => code !== 0)) return 1;

  const total = parts.flatMap(({ chosen }) => chosen).length;
  const took = Math.round((performance.now() - began) / 1000);
  console.log(`\n${total} of ${total} scenarios held, with a grace of ${graceSeconds} s, in ${took} s.`);
  return 0;
}

async function drill({ chosen, features }) {
  const { Drill } = await import('./drill.js');
  const drill = await Drill.begin(graceSeconds);
  // The first process of a namespace gets only the signals that it handles.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  for (const [title, scenario] of chosen) {
    try {
      await drill.serve(features);
      drill.timeline.open(title);
      await scenario(drill);
      drill.timeline.close();
    } catch (error) {
      console.error(`\nFAILED: ${title}: ${messageOf(error)}\n${drill.lastWords()}`);
      return 1;
    }
  }
  return 0;
}
