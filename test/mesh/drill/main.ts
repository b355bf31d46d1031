// The fault drill: real agents in network namespaces, judged by their models' processes.
//   npm run drill -- [--grace SECONDS] [--only WORDS]...
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { parseArgs } from 'node:util';
import which from 'which';
import { messageOf } from '../../../src/core/text.js';
import { findTemporalCli } from '../../../src/server/dev/temporal-cli.js';
import { decisionScenarios } from './decision-scenarios.js';
import { recoveryScenarios } from './recovery-scenarios.js';
import { FEATURES } from './recovery-steps.js';
import { scenarios } from './scenarios.js';
import { watchedScenarios } from './watched-scenarios.js';

const INSIDE = 'MNME_DRILL_INSIDE';
const { values } = parseArgs({
  options: { grace: { type: 'string', default: '10' }, only: { type: 'string', multiple: true, default: [''] } },
});
const graceSeconds = Number(values.grace);
if (!(graceSeconds >= 10 && graceSeconds <= 3600)) {
  console.error('drill: --grace takes a number of seconds from 10 to 3600');
  process.exit(2);
}

/** Each part has a mesh of its own. They mostly wait, so they run side by side. */
const parts = [
  { name: 'Ring', all: scenarios },
  { name: 'Ring', all: recoveryScenarios, features: FEATURES },
  { name: 'Pair', all: watchedScenarios, features: FEATURES, switchedRanks: 2 },
  { name: 'Pair', all: decisionScenarios, features: FEATURES, switchedRanks: 2 },
  { name: 'Eight', all: watchedScenarios, features: FEATURES, switchedRanks: 8 },
]
  .map(({ name, all, ...site }) => ({
    ...site,
    chosen: Object.entries(all)
      .map(([title, scenario]) => [`${name}. ${title}`, scenario])
      .filter(([title]) => values.only.some((words) => title.includes(words))),
  }))
  .filter(({ chosen }) => chosen.length > 0);
if (parts.length === 0) {
  console.error(`drill: no scenario has "${values.only.join('" or "')}" in its title`);
  process.exit(2);
}

if (process.env[INSIDE]) process.exit(await drill(parts[Number(process.env[INSIDE])]));
process.exitCode = await enterNamespaces();

/** The drill gets a network, mounts and processes of its own: it cannot touch the host's, and leaves nothing. */
async function enterNamespaces() {
  const asRoot = process.getuid?.() === 0 ? [] : ['--user', '--map-root-user'];
  const unshare = [...asRoot, '--net', '--mount', '--pid', '--fork', '--mount-proc', '--kill-child'];
  const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  installPrograms(env);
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
    console.error(`drill: it needs Linux, iproute2, util-linux and the right to make namespaces (${reason})`);
    return 2;
  }
  const again = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const inside = { ...env, MNME_TEMPORAL_CLI: await findTemporalCli() };
  const began = performance.now();
  const runs = parts.map((_, index) => {
    const options = { env: { ...inside, [INSIDE]: `${index}` }, stdio: ['ignore', 'pipe', 'inherit', 'ipc'] };
    const child = spawn('unshare', [...unshare, ...again], options);
    // A later part's timeline waits here for its turn.
    const output = child.stdout.pipe(new PassThrough({ highWaterMark: 2 ** 26 }));
    return { child, output, exit: once(child, 'exit') };
  });
  // Setting a mesh up takes both cores, which would starve the agents of one that is in the middle of an outage.
  await Promise.all(runs.map(({ child, exit }) => Promise.race([once(child, 'message'), exit])));
  for (const { child } of runs) child.send('begin', () => undefined);
  for (const { output } of runs) for await (const chunk of output) process.stdout.write(chunk);
  if ((await Promise.all(runs.map(({ exit }) => exit))).some(([code]) => code !== 0)) return 1;

  const total = parts.flatMap(({ chosen }) => chosen).length;
  const took = Math.round((performance.now() - began) / 1000);
  console.log(`\n${total} of ${total} scenarios held, with a grace of ${graceSeconds} s, in ${took} s.`);
  return 0;
}

function installPrograms(env) {
  const packages = { ip: 'iproute2', tc: 'iproute2', nsenter: 'util-linux', flock: 'util-linux', curl: 'curl' };
  const lacks = (program: string) => !which.sync(program, { path: env.PATH, nothrow: true });
  const missing = [...new Set(Object.entries(packages).flatMap(([program, name]) => (lacks(program) ? name : [])))];
  if (missing.length === 0) return;
  if (process.getuid?.() !== 0 || lacks('apt-get')) throw new Error(`the drill needs ${missing.join(', ')}`);
  const options = { env: { ...env, DEBIAN_FRONTEND: 'noninteractive' }, stdio: ['ignore', 2, 2] };
  execFileSync('apt-get', ['update', '-qq'], options);
  execFileSync('apt-get', ['install', '-qqy', '--no-install-recommends', ...missing], options);
}

async function drill({ chosen, features, switchedRanks }) {
  const { Drill } = await import('./drill.js');
  const drill = await Drill.begin(graceSeconds, switchedRanks);
  // The first process of a namespace gets only the signals that it handles.
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));
  await drill.serve(features);
  process.send('serving');
  await once(process, 'message');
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
