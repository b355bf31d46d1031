import type { Command } from 'commander';
import { RemediationStatus, RetirementResponse } from '../../gen/mnme/v1/remediation.js';
import { remediationView } from '../views/remediation.js';
import { apiCommand, withApi, print, type ApiFlags } from './api-command.js';
import { scopeOf } from './names.js';
import { time, nonEmpty } from '../options.js';

export function remediationCommand(): Command {
  const resume = apiCommand('resume', 'start remedies for the nodes that a storm holds back')
    .option('--reason <text>', 'why, for the audit')
    .action((_: unknown, command: Command) => {
      const flags = command.optsWithGlobals<ApiFlags & { reason?: string }>();
      return withApi(flags, async (api) =>
        print(flags, RemediationStatus, await api.resumeRemediation({ reason: flags.reason }), remediationView),
      );
    });
  return apiCommand('remediation', "show the site's faults, what was done about them, and the retired trays")
    .option('--since <time>', 'the remedies from this time, or this long ago', time(-1))
    .allowExcessArguments(false)
    .addCommand(resume)
    .action((flags: ApiFlags & { since?: Date }) =>
      withApi(flags, async (api) =>
        print(flags, RemediationStatus, await api.getRemediation({ since: flags.since }), remediationView),
      ),
    );
}

export function retirementCommands(): Command[] {
  const forTrays = (name: string, help: string, rpc: 'retireNodes' | 'reinstateNodes'): Command =>
    apiCommand(name, help)
      .argument('<nodes...>', 'ids, host names or Slurm host lists such as gpu-r1-[01-18]')
      .action((nodes: string[], flags: ApiFlags & { reason?: string }) =>
        withApi(flags, async (api) => {
          const { machineIds, switchIds, powerShelfIds } = await scopeOf(api, nodes);
          const names = [machineIds, switchIds, powerShelfIds].flatMap((ids) => ids ?? []);
          const response = await api[rpc]({ machineIds: names, reason: flags.reason });
          print(flags, RetirementResponse, response, ({ maintenanceIds }) =>
            maintenanceIds.map(({ value }) => value).join('\n'),
          );
        }),
      );
  return [
    forTrays(
      'retire',
      'keep trays closed while they are away for repair, outside the budgets and all other work',
      'retireNodes',
    ).requiredOption('--reason <text>', 'why, such as a ticket', nonEmpty),
    forTrays(
      'reinstate',
      "bring retired trays to the site's manifest, check them and return them",
      'reinstateNodes',
    ).option('--reason <text>', 'why, for the audit'),
  ];
}
