import type { Command } from 'commander';
import {
  PlanMultiNodeMaintenanceResponse,
  ScheduleMultiNodeMaintenanceResponse,
} from '../../gen/mnme/v1/maintenance.js';
import { planView } from '../views/plan.js';
import { apiCommand, print, withApi, type ApiFlags } from './api-command.js';
import { confirm } from './confirm.js';
import { refused } from '../exit.js';
import { requestOf, withRequestOptions, type RequestFlags } from './request.js';
import { showRolloutPlan, withRolloutOptions, type RolloutFlags } from './rollout.js';
import { versionLines } from './versions.js';
import { followOrHint, watchOperation } from './watch.js';

export function planCommand(): Command {
  const command = withRequestOptions(
    apiCommand('plan', 'show what a request would take out of service, and change nothing'),
    'operation',
  ).option('--rollout', 'plan it as a rollout, in waves');
  return withRolloutOptions(command).action((nodes: string[], flags: ApiFlags & RolloutFlags & { rollout?: boolean }) =>
    withApi(flags, async (api) => {
      if (flags.rollout) return showRolloutPlan(api, nodes, flags);
      if ((flags.allRacks ?? flags.canary ?? flags.waveSize ?? flags.maxFailures ?? flags.unit) !== undefined)
        throw refused('--all-racks, --canary, --wave-size, --max-failures and --unit need --rollout');
      if ((flags.soak ?? flags.pauseAfterCanary) !== undefined)
        throw refused('--soak and --pause-after-canary need --rollout');
      const { request, drain, options } = await requestOf(api, nodes, flags);
      const plan = await api.planMultiNodeMaintenance({ request, drain, options });
      const versions = flags.json ? [] : await versionLines(api, request, options);
      print(flags, PlanMultiNodeMaintenanceResponse, plan, () => [...versions, planView(plan)].join('\n'));
    }),
  );
}

export function scheduleCommand(): Command {
  return withRequestOptions(apiCommand('schedule', 'ask for maintenance of some nodes, and print its id'), 'operation')
    .option('-y, --yes', 'do not show the plan and ask')
    .option('--watch', 'follow it to its end; the exit code tells the outcome')
    .action((nodes: string[], flags: ApiFlags & RequestFlags & { yes?: boolean; watch?: boolean }) =>
      withApi(flags, async (api) => {
        const { request, drain, options } = await requestOf(api, nodes, flags);
        await confirm(flags.yes, async () => planView(await api.planMultiNodeMaintenance({ request, drain, options })));
        const response = await ((drain ?? options)
          ? api.scheduleMaintenanceWithOptions({ request, drain, options })
          : api.scheduleMultiNodeMaintenance(request));
        const id = response.maintenanceId?.value ?? '';
        if (!flags.watch) print(flags, ScheduleMultiNodeMaintenanceResponse, response, () => id);
        await followOrHint(id, flags.watch, () => watchOperation(api, id, flags));
      }),
    );
}
