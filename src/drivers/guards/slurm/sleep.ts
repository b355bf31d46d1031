// Slurm's power saving switches off idle nodes, drained or not. Since 23.02, SuspendExcNodes can be changed to stop it.
import { expandHostList } from '../../../core/site/hostlist.js';
import { convergeNodes, type Call } from './converge.js';
import type { Settings, SlurmNode } from './parse.js';
import { listsOf } from './slurm.js';

/** In a node's Comment, which outlives a resume. It tells our entry in SuspendExcNodes from the site's own. */
const NOTES = / ?\[mnme v1: [\w.-]+ keeps it awake\]/g;

function noteOf(operationId: string): string {
  return `[mnme v1: ${operationId} keeps it awake]`;
}

/** SuspendExcStates came with the same release. A list with counts, such as "gpu-[1-9]:2", cannot be added to. */
export function canKeepAwake(config: Settings): boolean {
  return 'SuspendExcStates' in config && !config.SuspendExcNodes?.includes(':');
}

export async function keepAwake(call: Call, readNodes: () => Promise<SlurmNode[]>): Promise<void> {
  const config = await call.slurm.config();
  if (!config.SuspendProgram || !canKeepAwake(config)) return;
  const sleepers = new Set(
    sleepersAmong(await readNodes(), config, await call.slurm.partitions()).map(({ name }) => name),
  );
  // The note comes first and goes last, so that a call cut short leaves no entry without one.
  await convergeNodes(call, readNodes, ({ name, comment }, operationId) => {
    const needsNote = sleepers.has(name) || comment.search(NOTES) >= 0;
    if (!needsNote || comment.includes(noteOf(operationId))) return undefined;
    return [`comment=${`${comment} ${noteOf(operationId)}`.trim()}`];
  });
  await changeExemptions(call, '+=', [...sleepers]);
}

export async function letSleep(
  call: Call,
  nodes: readonly SlurmNode[],
  readNodes: () => Promise<SlurmNode[]>,
): Promise<void> {
  const own = noteOf(call.operationId);
  const kept = nodes.filter(({ comment }) => comment.includes(own));
  if (kept.length === 0) return;
  const lastOut = kept.filter(({ comment }) => comment.match(NOTES)?.length === 1).map(({ name }) => name);
  await changeExemptions(call, '-=', lastOut);
  await convergeNodes(call, readNodes, ({ comment }) =>
    comment.includes(own)
      ? [`comment=${comment.replace(NOTES, (note) => (note.endsWith(own) ? '' : note)).trim()}`]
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
    return (set.length > 0 ? set : [SuspendTime]).every((time) => /^\d/.test(time));
  });
}
