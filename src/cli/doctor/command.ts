import { Command, InvalidArgumentError } from 'commander';
import colors from 'picocolors';
import { count, printable } from '../../core/text.js';
import { EXIT } from '../exit.js';
import { printJson } from '../json.js';
import { address } from '../options.js';
import type { DoctorOptions } from './doctor.js';
import type { Finding } from './finding.js';
import type { Whereabouts } from './stray-marks.js';

const PAINT = { ok: colors.green, skipped: colors.dim, warning: colors.yellow, failure: colors.red };

export function doctorCommands(): Command[] {
  return [doctorCommand(), unmarkCommand()];
}

function doctorCommand(): Command {
  return new Command('doctor')
    .description('check the site file and everything that it names, and say how to fix what is wrong')
    .requiredOption('--site <file>', 'the site file')
    .option('--temporal <host:port>', 'check this Temporal too', address)
    .option('--namespace <name>', "Temporal's namespace", 'default')
    .option('--json', 'print JSON')
    .action(async ({ json, ...options }: DoctorOptions & { json?: boolean }) => {
      const { diagnose } = await import('./doctor.js');
      const findings = await diagnose(options);
      const healthy = findings.every(({ status }) => status !== 'failure');
      if (json) printJson({ healthy, findings });
      else console.log(findingsView(findings));
      process.exitCode = healthy ? EXIT.ok : EXIT.failed;
    });
}

function unmarkCommand(): Command {
  return new Command('unmark')
    .description('remove the drains, cordons and bookings that an ended operation has left behind')
    .argument('<id>', 'the operation, as "mnme doctor" names it', operationId)
    .requiredOption('--site <file>', 'the site file')
    .requiredOption('--temporal <host:port>', 'the Temporal that knows which operations are open', address)
    .option('--namespace <name>', "Temporal's namespace", 'default')
    .option('--other-namespace', "remove the marks of another namespace's operation, which you know to have ended")
    .action(async (id: string, where: Whereabouts) => (await import('./stray-marks.js')).unmark(id, where));
}

/** In another letter case it would be an operation that Temporal does not know, and so not open. */
function operationId(text: string): string {
  if (/^\w[\w.-]{0,199}$/.test(text)) return text.toLowerCase();
  throw new InvalidArgumentError('Expected the id of an operation.');
}

function findingsView(findings: readonly Finding[]): string {
  const width = Math.max(...findings.map(({ check }) => check.length));
  const lines = findings.flatMap(({ check, status, detail, fix }) => [
    `${PAINT[status](status.padEnd(7))}  ${printable(check.padEnd(width))}  ${printable(detail)}`,
    ...(fix ? [`${' '.repeat(width + 11)}${colors.bold('fix:')} ${printable(fix)}`] : []),
  ]);
  const tally = (wanted: Finding['status']): string =>
    count(findings.filter(({ status }) => status === wanted).length, wanted);
  return [...lines, '', `${tally('failure')}, ${tally('warning')}`].join('\n');
}
