import { ScheduleNotFoundError } from '@temporalio/client';
import { Command, InvalidArgumentError, Option } from 'commander';
import { randomInt } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stateOf } from '../support/operator.js';
import { administer } from './admin.js';
import { breakProduct, BREAKS, TRAP_LAYOUT, traps } from './breaks.js';
import { judge } from './judge.js';
import type { Request } from './requests.js';
import { copyProduct, countOpen, insist, progress, startRig, type Layout, type Rig } from './rig.js';
import { layoutFor, storm } from './storm.js';
import { restoreAndJudge } from './record.js';

/** A healed site on which nothing has happened for this long is stuck. A dead worker costs 20 s. */
const STILL_MAX_MS = 90_000;
const ENDING_MAX_MS = 15 * 60_000;

interface Trial {
  layout: Layout;
  prepare?(dir: string): void;
  story(rig: Rig, requests: Request[]): Promise<void>;
  /** Whether these are the rules that should have been violated. */
  passes(rules: string[]): boolean;
}

async function run({ layout, prepare, story, passes }: Trial): Promise<boolean> {
  const startedAt = Date.now();
  const dir = mkdtempSync(join(tmpdir(), 'mnme-chaos-'));
  progress(`logs and Temporal's database are in ${dir}, and stay there if the run fails`);
  copyProduct(dir);
  prepare?.(dir);

  const rig = await startRig(dir, layout);
  const requests: Request[] = [];
  const goHome = new AbortController();
  const admin = administer(rig, requests, goHome.signal);
  progress('serving');
  await story(rig, requests);
  rig.sim.heal();
  progress('the site is healed; waiting for everything to end');
  await untilAllHaveEnded(rig);
  goHome.abort();
  await admin;

  progress('judging');
  const judgeAll = async () => {
    const found = await judge(rig, requests, layout.budget);
    // A product that was broken on purpose is not expected to come to rest.
    if (!prepare && found.violations.length === 0)
      found.violations.push(...(await restoreAndJudge(rig, found.operations)));
    return found;
  };
  const verdict = await judgeAll().finally(rig.stop);
  report(rig, layout, verdict, Date.now() - startedAt);
  const passed = passes(verdict.violations.map(({ rule }) => rule));
  if (passed) rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
  else writeFileSync(join(dir, 'evidence.json'), JSON.stringify({ ...verdict, record: rig.sim.record }));
  return passed;
}

async function untilAllHaveEnded(rig: Rig) {
  const { api, sim } = rig;
  const deadline = Date.now() + ENDING_MAX_MS;
  await stopSurveys(rig);
  for (let last = '', changedAt = Date.now(); Date.now() < Math.min(deadline, changedAt + STILL_MAX_MS);) {
    const site = await insist(() => api.getSiteStatus());
    const count = await countOpen(rig);
    if (count === 0 && site.ledgerBytes === 0 && !site.pause) return;
    const now = `${count} ${sim.record.length}`;
    if (now !== last) [last, changedAt] = [now, Date.now()];
    await sleep(1000);
  }
}

/** One that ended late would start a rollout under the judge's eyes. */
async function stopSurveys({ temporal }: Rig) {
  const schedule = temporal.schedule.getHandle('baseline');
  await insist(() =>
    schedule.pause().catch((error) => error instanceof ScheduleNotFoundError || Promise.reject(error)),
  );
  const surveys = "WorkflowType = 'survey' AND ExecutionStatus = 'Running'";
  do await sleep(2000);
  while ((await insist(() => temporal.workflow.count(surveys))).count > 0);
}

function report({ tally, sim }: Rig, layout: Layout, verdict: Awaited<ReturnType<typeof judge>>, tookMs: number) {
  const { operations, violations, peakTrays } = verdict;
  const states = operations.map(({ status }) => stateOf(status));
  const outcomes = [...new Set(states)].sort().map((one) => `${states.filter((state) => state === one).length} ${one}`);
  if (tally.size > 0) console.log('faults and orders:');
  for (const [what, times] of [...tally].sort()) console.log(`${String(times).padStart(6)}  ${what}`);
  console.log(`operations: ${operations.length} in ${Math.round(tookMs / 1000)} s (${outcomes.join(', ')})`);
  console.log(`changes to devices: ${sim.mutations().length}`);
  console.log(`most trays marked under the budget: ${peakTrays} of ${layout.budget}`);
  console.log(`violations: ${violations.length}`);
  for (const { rule, message } of violations) console.log(`  ${rule}: ${message}`);
}

async function isCaught(name: string): Promise<boolean> {
  const { promise } = BREAKS[name];
  console.log(`\nwith ${name} broken, ${promise} must be violated, and nothing else`);
  const caught = await run({
    layout: TRAP_LAYOUT,
    prepare: (dir) => breakProduct(dir, BREAKS[name]),
    story: traps,
    passes: (rules) => rules.length > 0 && rules.every((rule) => rule === promise),
  });
  console.log(caught ? 'caught' : 'NOT CAUGHT as it should be');
  return caught;
}

const numberFrom = (low: number, high: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= low && Number(text) <= high) return Number(text);
  throw new InvalidArgumentError(`Expected a whole number from ${low} to ${high}.`);
};

const options = new Command('npm run chaos --')
  .option('--seed <n>', 'fixes the requests and the faults', numberFrom(0, 1e9), randomInt(1e6))
  .option('--operations <n>', 'how many requests to send, repairs aside', numberFrom(1, 10_000), 300)
  .option('--bmcs', 'update half of the trays through Redfish, on a site with an inventory file')
  .addOption(
    new Option('--break [rules...]', 'break these rules, or all, in a copy of mnme, and demand that each is caught')
      .choices(Object.keys(BREAKS))
      .conflicts(['seed', 'operations', 'bmcs']),
  )
  .parse()
  .opts();

// Each child is killed when this process exits, which a signal's default action would skip.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => process.exit(130));

const results: boolean[] = [];
if (options.break)
  for (const name of options.break === true ? Object.keys(BREAKS) : options.break) results.push(await isCaught(name));
else {
  const { seed, operations, bmcs } = options;
  console.log(`seed: ${seed}`);
  const story = (rig: Rig, requests: Request[]) => storm(rig, requests, seed, operations);
  results.push(
    await run({ layout: { ...layoutFor(seed, operations), bmcs }, story, passes: (rules) => rules.length === 0 }),
  );
}
process.exit(results.every(Boolean) ? 0 : 1);
