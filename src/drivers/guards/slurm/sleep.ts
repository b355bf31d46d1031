// Slurm's power saving switches off idle nodes, drained or not. Since 23.02, SuspendExcNodes can be changed to stop it.
import { expandHostList } from '../../../core/site/hostlist.js';
import { hasOwner, isOwner, withoutOwner } from '../../../core/site/owners.js';
import { someOf } from '../../../core/text.js';
import type { Concern } from '../guard.js';
import { convergeNodes, type Call } from './converge.js';
import type { Settings, SlurmNode } from './parse.js';
import { listsOf, type Slurm } from './slurm.js';

/** In a node's Comment, which outlives a resume. It tells our entry in SuspendExcNodes from the site's own. */
const NOTES = / ?\[mnme v1: ([\w@.-]+) keeps it awake\]/g;

function keepersOf({ comment }: SlurmNode): string[] {
  return [...comment.matchAll(NOTES)].map(([, owner = '']) => owner);
}

/** SuspendExcStates came with the same release. A list with counts, such as "gpu-[1-9]:2", cannot be added to. */
export function canKeepAwake(config: Settings): boolean {
  return 'SuspendExcStates' in config && !config.SuspendExcNodes?.includes(':');
}

export async function findSleepers(slurm: Slurm, config: Settings, nodes: readonly SlurmNode[]): Promise<string[]> {
  if (!config.SuspendProgram) return [];
  return sleepersAmong(nodes, config, await slurm.partitions()).map(({ name }) => name);
}

export function describeSleep(sleepers: readonly string[], config: Settings): Concern[] {
  if (sleepers.length === 0) return [];
  const when = canKeepAwake(config) ? ', if it is restarted or reconfigured meanwhile' : '';
  const spare =
    'SuspendExcStates' in config ? 'add DRAIN to SuspendExcStates in slurm.conf' : 'list them in SuspendExcNodes';
  return [
    {
      detail: `with SuspendTime, Slurm may switch off ${someOf(sleepers)} in mid-flash${when}`,
      fix: `${spare}, or set sparedBySuspendProgram on the guard if SuspendProgram skips the nodes that mnme has`,
    },
  ];
}

export async function keepAwake(call: Call, config: Settings, readNodes: () => Promise<SlurmNode[]>): Promise<void> {
  if (!config.SuspendProgram || !canKeepAwake(config)) return;
  const sleepers = new Set(await findSleepers(call.slurm, config, await readNodes()));
  // The note comes first and goes last, so that a call cut short leaves no entry without one.
  await convergeNodes(call, readNodes, (node, owner) => {
    const needsNote = sleepers.has(node.name) || keepersOf(node).length > 0;
    if (!needsNote || hasOwner(keepersOf(node), owner)) return undefined;
    return [`comment=${`${node.comment} [mnme v1: ${owner} keeps it awake]`.trim()}`];
  });
  await changeExemptions(call, '+=', [...sleepers]);
}

export async function letSleep(
  call: Call,
  nodes: readonly SlurmNode[],
  readNodes: () => Promise<SlurmNode[]>,
): Promise<void> {
  const isKept = (node: SlurmNode): boolean => hasOwner(keepersOf(node), call.owner);
  const kept = nodes.filter(isKept);
  if (kept.length === 0) return;
  const lastOut = kept.filter((node) => withoutOwner(keepersOf(node), call.owner).length === 0).map(({ name }) => name);
  await changeExemptions(call, '-=', lastOut);
  await convergeNodes(call, readNodes, (node, owner) =>
    isKept(node)
      ? [`comment=${node.comment.replace(NOTES, (note, keeper) => (isOwner(keeper, owner) ? '' : note)).trim()}`]
      : undefined,
  );
}

async function changeExemptions({ slurm, checkWanted }: Call, sign: '+=' | '-=', names: string[]): Promise<void> {
  for (const list of listsOf(names)) {
    await checkWanted?.();
    await slurm.change(['update', `SuspendExcNodes${sign}${list}`]);
  }
}

/** The nodes that Slurm would put to sleep while they are drained. */
export function sleepersAmong(
  nodes: readonly SlurmNode[],
  config: Settings,
  partitions: readonly Settings[],
): SlurmNode[] {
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
    if (set.length === 0 && own.some((partition) => !times.has(partition))) return true;
    return !(set.length > 0 ? set : [SuspendTime]).some((time) => /^(?:INFINITE|NONE)$/.test(time));
  });
}
