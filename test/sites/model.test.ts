// The rehearsal's model of a scheduler against a real Slurm. Both get one seeded stream of jobs and the same rules for
// draining, and a second stands for five minutes. Slurm's time limits are whole minutes, so these jobs have none.
import { expect, test } from 'vitest';
import { setTimeout as sleep } from 'node:timers/promises';
import { expandHostList } from '../../src/core/site/hostlist.js';
import { createSlurmGuard } from '../../src/drivers/guards/slurm/index.js';
import { seededRandom } from '../../src/rehearsal/random.js';
import { Rollout } from '../../src/rehearsal/rollout.js';
import { Scheduler, TICK } from '../../src/rehearsal/scheduler.js';
import { drainNow, drainPatiently, reserveByHand } from '../../src/rehearsal/strategies.js';
import { startSlurm } from './slurm.js';

const [DOMAINS, TRAYS, WARM_UP, WORK, LOAD] = [4, 4, 30, 4, 0.7];
const GPUS = Array(DOMAINS).fill(Array(TRAYS).fill(1));
const nameOf = ({ name }) => `n${name}`;

function streamOf(seed) {
  const random = seededRandom(seed);
  const meanTicks = 16;
  let at = 0;
  return Array.from({ length: 2000 }, () => {
    at -= (Math.log(1 - random()) * meanTicks) / (LOAD * DOMAINS * TRAYS);
    return { at: Math.ceil(at), ticks: Math.round(4 + 24 * random()) };
  });
}

function inModel(jobs, strategy, byTray) {
  let row = 0;
  const next = (now) =>
    jobs[row].at * TICK <= now ? { gpus: 1, durationS: (jobs[row++].ticks * TICK) / 1000 } : undefined;
  const scheduler = new Scheduler(GPUS, { next, queueDepth: 100, mostBusy: 1 });
  const rollout = rolloutOn(scheduler, byTray);
  for (let [now, idle] = [0, 0]; ; now += TICK) {
    scheduler.endJobs(now);
    rollout.finishWork(now);
    if (rollout.shareDone === 1) return { idle, took: now / TICK - WARM_UP };
    if (now >= WARM_UP * TICK) strategy(rollout, now);
    rollout.startWork(now);
    scheduler.startJobs(now);
    idle += rollout.idleGpus;
  }
}

function rolloutOn(scheduler, byTray) {
  const units = byTray ? scheduler.domains.flat().map((tray) => [tray]) : scheduler.domains;
  // Against the order in which a scheduler fills them, as a site's names do not follow its load.
  const mixed = units.toSorted((a, b) => [2, 0, 3, 1][a[0].domain] - [2, 0, 3, 1][b[0].domain]);
  return new Rollout(scheduler, mixed, TRAYS, WORK * TICK, WARM_UP * TICK);
}

function show(tray, facts) {
  tray.pool.remove(tray);
  tray.pool.add(Object.assign(tray, facts));
}

/** Slurm places every job. The model's scheduler is only a picture of it, for the rules to look at. */
async function inSlurm(jobs, strategy, isAsap, { onTestFinished }) {
  const picture = new Scheduler(GPUS, { next: () => undefined, queueDepth: 0, mostBusy: 1 });
  const trays = picture.domains.flat();
  const slurm = await startSlurm(trays.map(nameOf));
  onTestFinished(slurm.stop);
  const guard = createSlurmGuard({ ...slurm.guard, env: process.env });
  const rollout = rolloutOn(picture, isAsap);
  const startedAt = Date.now();
  const inTicks = (time) => (time - startedAt) / 1000;
  const refsOf = (some) => some.map((tray) => ({ id: nameOf(tray), kind: 'compute' }));
  const held = () => [...rollout.emptying.keys(), ...rollout.inWork.keys()].flatMap((unit) => unit.trays);

  async function look() {
    const lines = (await slurm.run('squeue', '--noheader', '--states=RUNNING,COMPLETING', '--format=%N %S')).split(
      '\n',
    );
    const starts = new Map(
      lines.flatMap((line) => expandHostList(line.split(' ')[0]).map((name) => [name, Date.parse(line.split(' ')[1])])),
    );
    for (const tray of trays) {
      const start = starts.get(nameOf(tray));
      show(tray, { users: start ? [{ start: inTicks(start) * TICK }] : [], freeGpus: start ? 0 : 1 });
    }
  }

  let [row, idle, closed, steered] = [0, 0, [], ''];
  for (let last = 0; rollout.shareDone < 1; await sleep(1000 - ((Date.now() - startedAt) % 1000))) {
    const tick = Math.floor(inTicks(Date.now()));
    for (; jobs[row].at <= tick; row++)
      await slurm.run('sbatch', '--output=/dev/null', `--wrap=exec sleep ${jobs[row].ticks}`);
    await look();
    rollout.finishWork(tick * TICK);
    if (tick >= WARM_UP) strategy(rollout, tick * TICK);
    for (const tray of closed.filter((one) => !held().includes(one)))
      await (isAsap
        ? slurm.reboot(nameOf(tray))
        : slurm.run('scontrol', 'update', `nodename=${nameOf(tray)}`, 'state=undrain'));
    const fresh = held()
      .filter((tray) => !closed.includes(tray))
      .map(nameOf)
      .join();
    const close = isAsap
      ? ['reboot', 'ASAP', 'nextstate=resume', fresh]
      : ['update', `nodename=${fresh}`, 'state=drain', 'reason=update'];
    if (fresh) await slurm.run('scontrol', ...close).then(look);
    closed = held();
    const wanted = trays.filter(({ isSteered }) => isSteered);
    if (steered !== (steered = wanted.map(nameOf).join()))
      await guard.steer('steering@model.1', refsOf(wanted), refsOf(trays.filter((tray) => !tray.isSteered)));

    const states = await slurm.run('sinfo', '--noheader', '--Node', '--format=%N %T');
    const stateOf = (tray) => new RegExp(`^${nameOf(tray)} (.*)`, 'm').exec(states)[1];
    // A node is in work from when Slurm restarts it.
    if (isAsap)
      for (const tray of [...rollout.emptying.keys()].flatMap((unit) => unit.trays))
        if (!/\^|reboot_issued/i.test(stateOf(tray))) show(tray, { freeGpus: 0 });
    rollout.startWork(tick * TICK);
    const waiting = [...rollout.emptying.keys()].flatMap((unit) => unit.trays);
    idle += (tick - last) * waiting.filter((tray) => /^(drained|reboot|idle)/i.test(stateOf(tray))).length;
    last = tick;
  }
  return { idle, took: Math.floor(inTicks(Date.now())) - WARM_UP };
}

test.concurrent.for([
  ['now', () => drainNow],
  ['by-hand', () => reserveByHand],
  ['patient', () => drainPatiently({ canBook: false })],
  ['reboot ASAP', () => drainNow],
])(
  '%s ends on a real Slurm, and its idle time is set beside the model',
  { timeout: 600_000 },
  async ([name, strategy], context) => {
    const isAsap = name === 'reboot ASAP';
    const others = Array.from({ length: 41 }, (_, seed) => inModel(streamOf(seed + 2), strategy(), isAsap).idle).sort(
      (a, b) => a - b,
    );
    const [model, real] = [
      inModel(streamOf(1), strategy(), isAsap),
      await inSlurm(streamOf(1), strategy(), isAsap, context),
    ];
    console.log(`${name}: node-seconds idle and seconds taken`, {
      real,
      model,
      otherStreams: [others[4], others[20], others[36]],
    });
    expect(real.took).toBeGreaterThanOrEqual(DOMAINS * WORK);
  },
);
