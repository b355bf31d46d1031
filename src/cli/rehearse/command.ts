import { Presets, SingleBar } from 'cli-progress';
import { Command, InvalidArgumentError, Option } from 'commander';
import parseDuration from 'parse-duration';
import { DAY, HOUR, MINUTE } from '../../core/time.js';
import { messageOf } from '../../core/text.js';
import { readHistory, SACCT_COMMAND, type History } from '../../rehearsal/history/read.js';
import type { Stage } from '../../rehearsal/play.js';
import { rehearse, setStage, type Played, type Site } from '../../rehearsal/rehearse.js';
import { EXIT, ExitError } from '../exit.js';
import { nonEmpty, wholeNumber } from '../options.js';
import { screenOf } from '../views/style.js';
import { asJson, asText, notesOn } from './view.js';

interface Flags {
  site: string;
  jobs: string;
  work: number;
  saturate?: boolean;
  load?: number;
  seed: number;
  json?: boolean;
}

export function rehearseCommand(): Command {
  return new Command('rehearse')
    .description('play a rollout against your job history, to see what each way to drain would cost')
    .requiredOption('--site <file>', 'the site file, for the topology and the budget', nonEmpty)
    .requiredOption('--jobs <file>', 'sacct output, or a CSV with submit_s, duration_s, gpus and limit_s', nonEmpty)
    .addOption(new Option('--work <duration>', 'how long one domain takes').argParser(workTime).default(HOUR, '1h'))
    .option('--saturate', 'keep the queue full, in place of submitting each job at its own time')
    .option('--load <percent>', 'how busy the open trays may be, 90% by default; it implies --saturate', loadShare)
    .option('--seed <number>', 'another seed plays another rollout', wholeNumber(0, 2 ** 32 - 1), 1)
    .option('--json', 'print JSON')
    .addHelpText('after', `\nTo save a job history:\n  ${SACCT_COMMAND} > jobs.txt`)
    .action(async (flags: Flags) => {
      const { history, stage } = await readInputs(flags).catch((error: unknown) => {
        throw new ExitError(EXIT.refused, messageOf(error));
      });
      const played = rehearseWithProgress(stage);
      const notes = notesOn(history, stage, played);
      console.log(flags.json ? asJson(stage, played, notes) : asText(stage, played, notes, screenOf()));
    });
}

function workTime(text: string): number {
  const ms = /^(\d{1,6}(\.\d+)?[smhd])+$/.test(text) ? (parseDuration(text) ?? 0) : 0;
  if (ms < MINUTE || ms > 7 * DAY) throw new InvalidArgumentError('Expected a duration from 1m to 7d, such as 90m.');
  return ms;
}

function loadShare(text: string): number {
  const amount = /^\d{0,3}([.,]\d+)?%?$/.test(text) ? parseFloat(text.replace(',', '.')) : NaN;
  const share = amount > 1 || text.endsWith('%') ? amount / 100 : amount;
  if (!(share >= 0.1 && share <= 1))
    throw new InvalidArgumentError('Expected a load from 10% to 100%, such as 97% or 0.97.');
  return share;
}

async function readInputs(flags: Flags): Promise<{ history: History; stage: Stage }> {
  const site = await readSite(flags.site);
  const history = readHistory(flags.jobs);
  const how = { load: flags.load ?? (flags.saturate ? 0.9 : undefined), seed: flags.seed, workMs: flags.work };
  return { history, stage: setStage(site, history.jobs, how) };
}

async function readSite(path: string): Promise<Site> {
  const [{ checkWindows }, { openSite }, { readSiteFile }] = await Promise.all([
    import('../../app/calendar.js'),
    import('../../server/open-site.js'),
    import('../../config/site-file.js'),
  ]);
  const file = readSiteFile(path);
  const { inventory, close } = openSite(file);
  const topology = await inventory.topology().finally(close);
  const { gpusPerTray, budget, windows, freezes, safeguard } = file;
  checkWindows(file, topology);
  const limits = { calendar: file, groupBudgets: budget.per, graceMs: safeguard.graceMs, beginsAt: Date.now() };
  const hasLimits = windows.length + freezes.length + budget.per.length > 0;
  return { topology, gpusPerTray, budget: budget.maxUnavailable, limits: hasLimits ? limits : undefined };
}

/** The bar is drawn only on a terminal. */
function rehearseWithProgress(stage: Stage): Played[] {
  const bar = new SingleBar(
    { format: 'Rehearsing {bar} {percentage}%', clearOnComplete: true, linewrap: true },
    Presets.shades_classic,
  );
  bar.start(1, 0);
  try {
    return rehearse(stage, (shareDone) => bar.update(shareDone));
  } finally {
    bar.stop();
  }
}
