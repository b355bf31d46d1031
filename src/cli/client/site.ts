import type { Command } from 'commander';
import colors from 'picocolors';
import { LIMITS } from '../../core/limits.js';
import { printable } from '../../core/text.js';
import { AuditEntry, SiteStatus } from '../../gen/mnme/v1/maintenance.js';
import { jsonText } from '../json.js';
import { time } from '../options.js';
import { table, timeOf } from '../views/style.js';
import { apiCommand, pages, print, withApi, type ApiFlags } from './api-command.js';
import { warnOfGaps } from './coverage.js';

export function pauseCommand(): Command {
  return apiCommand('pause', 'let no work start on the whole site; what has begun on hardware goes on')
    .requiredOption('--reason <text>', 'why, for the audit')
    .option('--give-back', 'also return the nodes that are only draining')
    .action((flags: ApiFlags & { reason: string; giveBack?: boolean }) =>
      withApi(flags, async (api) =>
        print(flags, SiteStatus, await api.pauseSite({ reason: flags.reason, giveBack: flags.giveBack }), siteView),
      ),
    );
}

export function resumeCommand(): Command {
  return apiCommand('resume', 'let work start again after a pause, the breaker or a rebuilt ledger')
    .option('--reason <text>', 'why, for the audit')
    .action((flags: ApiFlags & { reason?: string }) =>
      withApi(flags, async (api) => print(flags, SiteStatus, await api.resumeSite({ reason: flags.reason }), siteView)),
    );
}

export function dropCheckCommand(): Command {
  return apiCommand('drop-check', 'let all accepted work go without a check that has left the site file')
    .argument('<name>', 'the check')
    .requiredOption('--reason <text>', 'why, for the audit')
    .action((name: string, flags: ApiFlags & { reason: string }) =>
      withApi(flags, async (api) =>
        print(
          flags,
          SiteStatus,
          await api.dropCheck({ name, reason: flags.reason }),
          () => `Dropped ${printable(name)}`,
        ),
      ),
    );
}

function siteView({
  pause,
  waitingOperations,
  runningOperations,
  heldOperations,
  traysOut,
  traysLimit,
}: SiteStatus): string {
  return [
    pause
      ? `${colors.red('Paused')} by ${printable(pause.by)} at ${timeOf(pause.time)}: ${printable(pause.reason)}`
      : 'Not paused',
    `Operations: ${runningOperations} running, ${waitingOperations} waiting, ${heldOperations} held`,
    `Trays out of service: ${traysOut}${traysLimit === undefined ? '' : ` of a budget of ${traysLimit}`}`,
  ].join('\n');
}

export function auditCommand(): Command {
  return apiCommand('audit', 'list who asked for what, with every bypass and intervention; --json gives JSON lines')
    .option('--since <time>', 'from this time, or this long ago', time(-1))
    .action((flags: ApiFlags & { since?: Date }) =>
      withApi(flags, async (api) => {
        const read = [];
        for await (const page of pages((pageToken) =>
          api.listAuditEntries({ since: flags.since, pageToken, pageSize: LIMITS.pageSize }),
        ))
          read.unshift(page);
        warnOfGaps(read[0]?.coverage, flags.since);
        const entries = read.flatMap((page) => page.entries);
        if (flags.json) for (const entry of entries) console.log(jsonText(AuditEntry.toJSON(entry)));
        else console.log(table(['TIME', 'CALLER', 'ACTION', 'SUBJECT', 'REASON', 'VALUES'], entries.map(auditRow)));
      }),
    );
}

function auditRow({ time, caller, verified, action, subjectId, values, reason, dropped }: AuditEntry): string[] {
  const facts = [
    ...Object.entries(values).map(([name, value]) => `${name}=${value}`),
    ...(dropped ? [`no effect: ${dropped}`] : []),
  ];
  return [
    timeOf(time),
    verified ? caller : `${caller} (unverified)`,
    action,
    subjectId || 'site',
    reason,
    facts.join('; '),
  ];
}
