import { setTimeout as sleep } from 'node:timers/promises';
import prettyMs from 'pretty-ms';
import colors from 'picocolors';
import { connect, type MnmeClient, type RolloutRequest } from '../../client/index.js';
import type { Remedy } from '../../gen/mnme/v1/remediation.js';
import { count, splitAtCommands } from '../../core/text.js';
import { RolloutStatus, RolloutUnit } from '../../gen/mnme/v1/rollout.js';
import type { Dev } from '../../server/dev/dev.js';
import type { Playground } from '../../server/dev/playground.js';
import { checkRecord } from '../../sim/checker.js';
import { manifestFor } from '../../sim/site.js';
import { Board } from '../views/board.js';
import { fleetView } from '../views/fleet.js';
import { estimateLines } from '../views/plan.js';
import { standingOf } from '../views/rollout-progress.js';
import { reasonOf, screenOf, stateOf } from '../views/style.js';

const DRIVER = '580.65.06';
const RECIPE = JSON.stringify({ ...JSON.parse(manifestFor('2.0.0')), inBand: [{ name: 'driver', version: DRIVER }] });
const RELEASE: RolloutRequest = {
  rollout: {
    request: {
      activities: [
        { activity: { $case: 'firmwareUpgrade', value: { firmwareVersion: RECIPE, components: ['CPLD', 'driver'] } } },
      ],
      reason: 'the demo',
    },
    allRacks: true,
    maxFailures: 1,
  },
  drain: { mode: 'patient' },
};

/** The demo. It uses the API as any client would, and is judged by what the simulated site recorded. */
export async function tellStory({ apiAddress, webUrl, uiUrl, playground }: Dev): Promise<void> {
  if (!playground) throw new Error('the demo needs the simulated site');
  const { sim, scheduler, faults } = playground;
  const api = connect({ address: apiAddress });
  const board = new Board();
  const say = (text: string): void => board.print(`\n${colors.bold(text)}`);
  const note = (text: string): void => board.print(`   ${text}`);
  const endTraining = scheduler.startTraining(
    sim
      .rack('r1')
      .trays.slice(0, 4)
      .map(({ id }) => id),
  );

  board.print(
    `A simulated cluster of ${sim.racks.length} GB200 NVL72 racks, with a job on every tray. Its minutes pass in seconds.`,
  );
  board.print('Racks r1 and r2 form one NVLink domain, and four of its trays are training for three more days.');
  board.print(`Watch it on the fleet page: ${webUrl}`);
  board.print(`Every step is in Temporal's Web UI: ${uiUrl}`);

  say('1. A release has firmware for every switch and a driver for every tray. The plan has a price.');
  estimateLines((await api.planRollout(RELEASE)).estimate).forEach(note);

  say('2. A patient rollout takes the cheap racks first. Each must pass a burn-in before it returns.');
  const id = (await api.startRolloutWithOptions(RELEASE)).rolloutId?.value ?? '';
  const until = (isReached: (units: RolloutUnit[]) => boolean): Promise<RolloutUnit[]> =>
    follow(api, id, board, isReached);
  const left = (units: RolloutUnit[]): number =>
    units.filter(({ state }) => !['Completed', 'Held'].includes(state)).length;
  // Only now, as a canary that fails stops the rollout.
  await until((units) => units.some(({ state }) => state === 'Completed'));
  const weakTray = sim.rack(sim.mutations()[0]?.rack === 'r6' ? 'r7' : 'r6').trays[6]?.id ?? '';
  faults.set(weakTray, 'GPU 2 is a third slower than its neighbours');
  const held = (await until((units) => left(units) === 1)).find(({ state }) => state === 'Held');
  expect(held !== undefined, 'a failed burn-in holds its unit');

  say('3. One tray failed the burn-in. It alone is held, and the rest of its rack is back at work.');
  const [why = ''] = splitAtCommands(held.reason);
  note(why);

  say('4. The training ends. Its domain has served jobs all this while, and only now is it drained.');
  expect(
    sim.rack('r1').nodes.every(({ id }) => !sim.record.some(({ node }) => node === id)),
    'the training is left alone',
  );
  endTraining();
  await until((units) => left(units) === 0);
  board.close();

  say('5. A GPU falls off the bus. With nobody asked, a rule restarts its tray, checks it and returns it.');
  const faultyTray = sim.rack('r3').trays[0]?.id ?? '';
  sim.raiseAlert(faultyTray, { id: 'GpuOffTheBus', classifications: ['Hardware'], curedByRestarts: 1 });
  const remedy = await firstRemedy(api);
  expect(remedy.outcome === 'mended', 'a restart mends the tray');
  note(
    `${sim.node(faultyTray).hostname}: mended by ${remedy.remedy} after ${prettyMs(Number(remedy.endTime) - Number(remedy.faultTime))}`,
  );

  say('6. The fleet, as "mnme fleet" and the fleet page show it.');
  console.log(fleetView(await api.getFleetMap(), screenOf()));
  api.close();
  console.log(`\n${colors.green(verdict(playground, weakTray, held.operationId?.value ?? ''))}`);
}

async function follow(
  api: MnmeClient,
  id: string,
  board: Board,
  isReached: (units: RolloutUnit[]) => boolean,
): Promise<RolloutUnit[]> {
  let last: RolloutStatus | undefined;
  for await (last of api.watchRollout({ rolloutId: { value: id } })) {
    for (const unit of last.units) board.show(unit.label, unit.state, standingOf(unit));
    if (isReached(last.units)) return last.units;
    if (stateOf(last) === 'Held') break;
  }
  throw new Error(`the demo's story did not hold: the rollout stopped early (${last && reasonOf(last)})`);
}

async function firstRemedy(api: MnmeClient): Promise<Remedy> {
  for (;;) {
    const [remedy] = (await api.getRemediation()).remedies;
    if (remedy && remedy.outcome !== 'open') return remedy;
    await sleep(250);
  }
}

function verdict({ sim, scheduler }: Playground, weakTray: string, heldOperation: string): string {
  const violations = checkRecord(sim.record, { held: [heldOperation] }).map(
    ({ rule, message }) => `${rule}: ${message}`,
  );
  expect(violations.length === 0, `every promise is kept (${violations.join('; ')})`);
  const nodes = sim.racks.flatMap((rack) => rack.nodes);
  const switches = nodes.filter(({ kind }) => kind === 'switch');
  const trays = nodes.filter(({ kind }) => kind === 'compute');
  const changes = sim.mutations();
  const flashes = changes.filter(({ kind }) => kind === 'firmware');
  expect(
    flashes.length === switches.length && switches.every(({ id }) => sim.firmwareOf(id).includes('2.0.0')),
    'each switch is flashed once',
  );
  expect(
    trays.every(({ software }) => software?.driver === DRIVER),
    'each tray runs the driver',
  );
  const isUnderJob = ({ node, at }: (typeof flashes)[number]): boolean =>
    sim.node(node).kind === 'compute'
      ? scheduler.hadJob(node, at)
      : trays.some(({ id, domain }) => domain === sim.node(node).domain && scheduler.hadJob(id, at));
  expect(!changes.some(isUnderJob), 'nothing is changed under a job');
  const marked = nodes.filter(({ id }) => sim.marksOn(id).length > 0).map(({ id }) => id);
  expect(marked.join() === weakTray, 'only the weak tray stays out of service');
  return `The site's own record agrees: ${count(flashes.length, 'flash', 'flashes')} and ${count(trays.length, 'driver')}, none under a job, and only the weak tray is still out.`;
}

function expect(holds: boolean, what: string): asserts holds {
  if (!holds) throw new Error(`the demo's story did not hold: expected that ${what}`);
}
