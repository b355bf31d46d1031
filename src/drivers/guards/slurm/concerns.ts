// What in slurm.conf can undo the work of a drain.
import { someOf } from '../../../core/text.js';
import type { Concern } from '../guard.js';
import type { Settings, SlurmNode } from './parse.js';
import { canKeepAwake, sleepersAmong } from './sleep.js';

export function concernsOf(config: Settings, partitions: readonly Settings[], nodes: readonly SlurmNode[]): Concern[] {
  const concerns: Concern[] = [];
  const sleepers = sleepersAmong(nodes, config, partitions).map(({ name }) => name);
  if (sleepers.length > 0) {
    const when = canKeepAwake(config) ? ', if it is restarted or reconfigured meanwhile' : '';
    concerns.push({
      detail: `with SuspendTime, Slurm may switch off ${someOf(sleepers)} in mid-flash${when}`,
      fix:
        'SuspendExcStates' in config
          ? 'add DRAIN to SuspendExcStates in slurm.conf'
          : 'list them in SuspendExcNodes, or have SuspendProgram skip nodes whose reason starts with "mnme v1:"',
    });
  }
  if (config.Epilog) {
    concerns.push({
      detail:
        'if the Epilog fails on a node that mnme is draining, Slurm keeps no sign of it, and mnme resumes the node',
      fix: 'have the epilog drain the node with a reason of its own before it fails; see docs/guards/slurm.md',
    });
  }
  return concerns;
}
