import { writeFile } from 'node:fs/promises';
import { Option, type Command } from 'commander';
import type { MnmeClient } from '../../client/index.js';
import { summariseRemedies } from '../../core/remediation/summary.js';
import { messageOf, printable } from '../../core/text.js';
import { MultiNodeMaintenanceStatus } from '../../gen/mnme/v1/maintenance.js';
import { RolloutStatus } from '../../gen/mnme/v1/rollout.js';
import { refused } from '../exit.js';
import { jsonText } from '../json.js';
import { nonEmpty, time } from '../options.js';
import { costToJson, costView, costToCsv } from '../views/cost.js';
import { remediesInWords } from '../views/remediation.js';
import { gpuHoursOf, splitOf, type Report } from '../views/report/figures.js';
import { reportPage } from '../views/report/page.js';
import { apiCommand, pages, withApi, type ApiFlags } from './api-command.js';
import { warnOfGaps } from './coverage.js';
import { findOperations, findSubject } from './subject.js';

export function reportCommand(): Command {
  return apiCommand('report', 'write an operation or a rollout as one HTML page, for a change ticket')
    .argument('[id]', 'the operation or rollout')
    .option('--since <time>', 'in place of an id, print the cost of all work since then, such as 30d', time(-1))
    .option('--until <time>', 'end that period at this time, or this long ago', time(-1))
    .option('--by <label>', 'split that cost by rack, nvlink_domain or a label', nonEmpty)
    .addOption(new Option('--csv', 'print that cost as CSV, for a spreadsheet').conflicts('json'))
    .option('-o, --output <file>', 'where to write it (default: standard output, or mnme-ID.html at a terminal)')
    .action(
      (
        id: string | undefined,
        flags: ApiFlags & { output?: string; since?: Date; until?: Date; by?: string; csv?: boolean },
      ) =>
        withApi(flags, async (api) => {
          if (flags.since && id === undefined && flags.output === undefined) {
            const { since, until, by } = flags;
            const cost = await api.getCostReport({ since, until, by });
            warnOfGaps(cost.coverage, since);
            if (flags.csv) return void process.stdout.write(costToCsv(cost, by));
            const remedies = [];
            for await (const page of pages((pageToken) => api.getRemediation({ since, pageToken })))
              remedies.push(...page.remedies.filter(({ faultTime }) => !until || Number(faultTime) <= Number(until)));
            if (flags.json)
              return console.log(jsonText({ ...costToJson(cost, by), remediation: summariseRemedies(remedies) }, 2));
            return console.log([costView(cost, by), ...remediesInWords(remedies).map(printable)].join('\n'));
          }
          if (id === undefined || flags.since || flags.until || flags.by || flags.csv)
            throw refused('give either an id, perhaps with --output, or --since, perhaps with --until, --by and --csv');
          const report = await gather(api, id);
          const text = flags.json ? jsonText(toJson(report), 2) : reportPage(report);
          const file = flags.output ?? (process.stdout.isTTY && !flags.json ? `mnme-${id}.html` : undefined);
          if (file === undefined) return console.log(text);
          await writeFile(file, `${text}\n`).catch((error: unknown) =>
            Promise.reject(refused(`--output: ${messageOf(error)}`)),
          );
          console.error(`Wrote ${file}`);
        }),
    );
}

async function gather(api: MnmeClient, id: string): Promise<Report> {
  const subject = await findSubject(api, id);
  const { gpusPerTray } = await api.getSiteStatus();
  if (!('units' in subject)) return { subject, operations: [subject], gpusPerTray, now: Date.now() };
  const ids = subject.units.flatMap(({ operationId, repairId, earlierOperationIds }) =>
    [operationId ?? [], repairId ?? [], earlierOperationIds].flat(),
  );
  const operations = [...(await findOperations(api, ids)).values()];
  return { subject, operations, gpusPerTray, now: Date.now() };
}

function toJson(report: Report): object {
  return {
    rollout: 'units' in report.subject ? RolloutStatus.toJSON(report.subject) : undefined,
    operations: report.operations.map((operation) => MultiNodeMaintenanceStatus.toJSON(operation)),
    gpuHours: gpuHoursOf(report),
    gpuHoursByUse: splitOf(report),
  };
}
