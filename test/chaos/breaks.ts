// The checker's proof: a copy of the product with one rule taken out must be caught.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isFinal } from '../../src/core/operation/record.js';
import { stateOf } from '../support/operator.js';
import { send, unlessRefused, type Request } from './requests.js';
import { insist, type Layout, type Rig } from './rig.js';

export const BREAKS = {
  exclusion: {
    promise: 'P2',
    file: 'dist/workflows.bundle.js',
    code: 'const conflict = conflictOf(ledger, claim);',
    broken: 'const conflict = undefined;',
  },
  'guard-wait': {
    promise: 'P1',
    file: 'dist/core/site/guarding.js',
    code: 'export function unguarded(nodes, answers) {',
    broken: 'export function unguarded(nodes, answers) { return [];',
  },
  'no-repeat': {
    promise: 'P3',
    file: 'dist/workflows.bundle.js',
    // A lost answer then falls through to the branch that sends the change again.
    code: "else if (kind === 'unknown')",
    broken: 'else if (false)',
  },
  calendar: {
    promise: 'P10',
    file: 'dist/core/calendar/calendar.js',
    code: 'const freeze = freezeAt(freezes, from);',
    broken: 'const freeze = undefined;',
  },
  checks: {
    promise: 'P11',
    file: 'dist/activities/checks.js',
    code: 'async listChecks(promised) {',
    broken: 'async listChecks(promised) { return [];',
  },
  'read-back': {
    promise: 'P12',
    file: 'dist/core/operation/change-outcome.js',
    code: "if (matches !== 'no')",
    broken: "if (matches !== 'no' || change === 'firmware')",
  },
  'promised-checks': {
    promise: 'P13',
    file: 'dist/app/binding.js',
    code: 'if (!promised || ',
    broken: 'if (true || ',
  },
  secrets: {
    promise: 'P8',
    file: 'dist/drivers/keyring.js',
    code: 'const nonce = randomBytes(NONCE_BYTES);',
    broken: 'const nonce = randomBytes(NONCE_BYTES); console.error(secret);',
  },
  record: {
    promise: 'P14',
    file: 'dist/core/record/news.js',
    code: 'share(node.id, event, place);',
    broken: '',
  },
  unsteer: {
    promise: 'P5',
    file: 'dist/drivers/guards/command.js',
    code: "await order('release')(owner, others, checkWanted);",
    broken: '',
  },
  unbook: {
    promise: 'P5',
    file: 'dist/workflows.bundle.js',
    code: "(record, 'booked', 'draining', 'guarded', 'updating');",
    broken: "(record, 'draining', 'guarded', 'updating');",
  },
};

export const TRAP_LAYOUT: Layout = { racks: 1, budget: 4, workers: 1, jobTimeout: '10m', onGraceExpiry: 'fail' };

export function breakProduct(dir: string, { file, code, broken }: { file: string; code: string; broken: string }) {
  const parts = readFileSync(join(dir, file), 'utf8').split(code);
  if (parts.length !== 2)
    throw new Error(`the patch no longer applies: ${file} has "${code}" ${parts.length - 1} times`);
  writeFileSync(join(dir, file), parts.join(broken));
}

/** One trap for each rule. Every broken copy meets them all, so it also shows that the rules left in are kept. */
export async function traps(rig: Rig, requests: Request[]) {
  const [occupied, contested, , unanswered] = rig.sim.rack('r1').trays;
  const until = (id: string, wanted: string | RegExp) => insist(() => rig.operator.until(id, wanted, 180_000));
  const flash = (tray: typeof occupied, options: Request['options'] = {}) => {
    const token = `2.0.${requests.length}`;
    requests.push({ token, targets: [tray], activities: ['firmware'], force: true, options });
    return send(rig, requests.at(-1));
  };

  rig.sim.loseNextReply('ApplyFirmwareObject');
  await until(await flash(unanswered), 'Completed');

  rig.sim.completeWithoutEffect(unanswered.id);
  const idle = await flash(unanswered);
  // The admin reads the record, which one of the copies keeps badly.
  for (let state = ''; !isFinal(state); await sleep(500)) {
    state = stateOf(await insist(() => rig.operator.status(idle)));
    if (state !== 'Held') continue;
    requests.find(({ id }) => id === idle).isForced = true;
    await unlessRefused(insist(() => rig.operator.forceRelease(idle)));
  }

  const freeze = rig.calendar.closeFor(9000);
  await sleep(3500);
  await until(await flash(unanswered), 'Completed');
  await freeze;

  let promised: string;
  await rig.daemons.workers[0].restartWith({ siteFile: rig.oneSite.staleFile }, async () =>
    until((promised = await flash(unanswered)), /promised the check|done/),
  );
  await until(promised, 'Completed');

  rig.scheduler.startJob(unanswered.id, { limitMs: 3 * 86_400_000, ends: 'never' });
  const waiter = await flash(unanswered, { drain: { mode: 'patient' } });
  await until(waiter, /steered away/);
  await insist(() => rig.operator.abort(waiter));

  rig.scheduler.startJob(unanswered.id, { limitMs: 1_800_000, ends: 'never' });
  const booker = await flash(unanswered, { drain: { mode: 'patient' } });
  await until(booker, /booked from/);
  await insist(() => rig.operator.abort(booker));
  await until(booker, 'Cancelled');

  rig.sim.tenantStays(occupied.id);
  const finishJob = rig.sim.holdJob(contested.id);
  await until(await flash(contested), /waiting for RMS/);
  const [rival, intruder] = await Promise.all([flash(contested), flash(occupied)]);
  await until(rival, /waiting for (operation|someone else)/);
  finishJob();
  await until(intruder, /tenant instance|waiting for RMS|done/);
}
