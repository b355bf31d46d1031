// What in slurm.conf can undo the work of a drain.
import { expandHostList } from '../../../core/site/hostlist.js';
import { someOf } from '../../../core/text.js';
import type { Concern } from '../guard.js';
import type { Settings, SlurmNode } from './parse.js';

export function concernsOf(config: Settings, partitions: readonly Settings[], nodes: readonly SlurmNode[]): Concern[] {
  const concerns: Concern[] = [];
  const sleepers = sleepersAmong(nodes, config, partitions).map(({ name }) => name);
  if (sleepers.length > 0) {
    concerns.push({
      detail: `with SuspendTime, Slurm may switch off ${someOf(sleepers)} while drained, also in mid-flash`,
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

function sleepersAmong(nodes: readonly SlurmNode[], config: Settings, partitions: readonly Settings[]): SlurmNode[] {
  const { SuspendProgram, SuspendTime = '', SuspendExcStates = '', SuspendExcNodes = '', SuspendExcParts } = config;
  if (!SuspendProgram || /\bDRAIN\b/i.test(SuspendExcStates)) return [];
  // "gpu-[1-9]:2" keeps any two awake, and never a drained one.
  const exemptNodes = new Set(SuspendExcNodes.includes(':') ? [] : expandHostList(SuspendExcNodes));
  const exemptPartitions = SuspendExcParts?.split(',') ?? [];
  const times = new Map(partitions.map((partition) => [partition.PartitionName, partition.SuspendTime]));

  return nodes.filter(({ name, partitions: own }) => {
    if (exemptNodes.has(name) || own.some((partition) => exemptPartitions.includes(partition))) return false;
    // The longest time of its partitions counts, and the cluster's only if they set none.
    const set = own.map((partition) => times.get(partition) ?? 'GLOBAL').filter((time) => time !== 'GLOBAL');
    return (set.length > 0 ? set : [SuspendTime]).every((time) => /^\d/.test(time));
  });
}
