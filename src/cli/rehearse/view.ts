// What `mnme rehearse` prints.
import { jsonText } from '../json.js';
import { DAY } from '../../core/time.js';
import { count } from '../../core/text.js';
import type { History } from '../../rehearsal/history/read.js';
import type { Stage } from '../../rehearsal/play.js';
import type { Played } from '../../rehearsal/rehearse.js';
import { amountOf, durationOf, table, wrap, type Screen } from '../views/style.js';
import { idleChart } from './chart.js';

/** What the reader should know before trusting the figures. */
export function notesOn(history: History, stage: Stage, played: readonly Played[]): string[] {
  const tooLarge = history.jobs.length - stage.jobs.length;
  const unlimited = stage.jobs.filter(({ limitS }) => limitS === undefined).length;
  const endsOnDay = played.find(({ historyEndsOnDay }) => historyEndsOnDay !== undefined)?.historyEndsOnDay;
  return [
    history.leftOut > 0 && `Left out ${count(history.leftOut, 'job')} that never ran or had no GPU.`,
    tooLarge > 0 && `Left out ${count(tooLarge, 'job')} larger than the site.`,
    unlimited > 0 &&
      `The history gives no time limit for ${amountOf(unlimited)} of its ${amountOf(stage.jobs.length)} jobs. ` +
        'Such a job cannot fill a booking, and its end is guessed from its age.',
    endsOnDay !== undefined &&
      `The history's last job is submitted on day ${Math.floor(endsOnDay) + 1} of the rollout, and the site runs ` +
        'empty after it, which makes waiting look cheap. Use a longer history, or --saturate.',
  ].filter((note) => note !== false);
}

export function asJson(stage: Stage, played: readonly Played[], notes: readonly string[]): string {
  const { gpusByDomain, budget, jobs, load, seed } = stage;
  const rounded = (amount: number): number => Number(amount.toFixed(3));
  const strategies = played.map(({ name, idleGpuHours, jobGpuHours, jobGpuHoursWithout, days, idleGpusByHour }) => ({
    name,
    idleGpuHours: rounded(idleGpuHours),
    jobGpuHours: rounded(jobGpuHours),
    jobGpuHoursWithoutRollout: rounded(jobGpuHoursWithout),
    days: rounded(days),
    idleGpusByHour: idleGpusByHour.map(rounded),
  }));
  const trays = gpusByDomain.flat();
  const gpusPerTray = rounded(trays.reduce((sum, gpus) => sum + gpus, 0) / trays.length);
  const site = { domains: gpusByDomain.length, trays: trays.length, gpusPerTray, budget };
  return jsonText({ strategies, ...site, jobs: jobs.length, saturate: load !== undefined, load, seed, notes }, 2);
}

export function asText(stage: Stage, played: readonly Played[], notes: readonly string[], screen: Screen): string {
  const { gpusByDomain, budget, jobs, load, workMs } = stage;
  const [now] = played;
  const setting =
    `A rollout over ${count(gpusByDomain.length, 'domain')} (${count(gpusByDomain.flat().length, 'tray')}, at most ${budget} out ` +
    `at once), with ${durationOf(workMs)} of work on each, against ${count(jobs.length, 'job')} ` +
    `${load ? 'in a queue that is kept full' : 'at their own times'}. ` +
    `The site is ${Math.round(100 * (now?.busyAtStart ?? 0))}% busy when it begins.`;
  const rows = played.map(({ name, idleGpuHours, days, jobGpuHours, jobGpuHoursWithout }) => [
    name,
    amountOf(Math.round(idleGpuHours)),
    now?.idleGpuHours ? `${Number(((100 * idleGpuHours) / now.idleGpuHours).toFixed(1))}%` : '',
    durationOf(Math.round(days * DAY)),
    amountOf(Math.round(jobGpuHours)),
    amountOf(Math.round(jobGpuHoursWithout)),
  ]);
  const prose = (text: string): string => wrap(text, Math.min(screen.columns, 80)).join('\n');
  return [
    prose(setting),
    table(['DRAIN', 'IDLE GPU-HOURS', 'AGAINST NOW', 'TAKES', 'JOBS GET', 'WITH NO ROLLOUT'], rows),
    prose(
      'The last two columns are the GPU-hours that jobs get in those days. by-hand is a reservation on the domain that frees soonest.',
    ),
    idleChart(played, screen.columns).join('\n'),
    ...notes.map(prose),
    prose('The scheduler is a model, and this is one run of it. Try another --seed to see how much the figures vary.'),
  ].join('\n\n');
}
