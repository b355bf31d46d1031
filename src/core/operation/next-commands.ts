// The commands that a person would type next. They hold only ids that mnme made and plain names, so they are safe to paste.
import type { RolloutRecord } from '../rollout/record.js';
import { foldHostList } from '../site/hostlist.js';
import { splitAtCommands } from '../text.js';
import { isTaken, type OperationHeader, type NodeRecord } from './record.js';

export interface NextCommand {
  command: string;
  effect: string;
}

export function commandsForOperation({
  id,
  state,
  wasReset,
  take,
  nodes = [],
}: Pick<OperationHeader, 'id' | 'state' | 'wasReset' | 'take'> & { nodes?: readonly NodeRecord[] }): NextCommand[] {
  if (isTaken({ take }))
    return [
      { command: `mnme give-back ${id}`, effect: 'Check the nodes, and return them' },
      { command: `mnme extend ${id} --for ...`, effect: 'Keep them for longer' },
    ];
  if (state === 'Scheduled') return [{ command: `mnme cancel ${id}`, effect: 'End it, with no effect' }];
  if (state === 'In Progress') return [{ command: `mnme abort ${id}`, effect: 'Stop, and release what is safe' }];
  if (state !== 'Held') return [{ command: `mnme status ${id}`, effect: 'See each node' }];
  return [
    ...(wasReset ? [] : [{ command: `mnme retry ${id}`, effect: 'Try again' }]),
    { command: `mnme schedule ${namesToRepair(nodes)}--repairs ${id} ...`, effect: 'Mend the nodes with other work' },
    { command: `mnme force-release ${id} --reason ...`, effect: 'Free them as they are' },
  ];
}

function namesToRepair(nodes: readonly NodeRecord[]): string {
  const names = nodes.flatMap(({ id, hostname, phase, causes }) =>
    phase === 'held' && causes.length > 0 ? (hostname ?? id) : [],
  );
  const list = foldHostList(names).join();
  return list && list.length < 400 && names.every((name) => /^\w[\w.-]*$/.test(name)) ? `'${list}' ` : '';
}

export function commandsForRollout(id: string, record: Pick<RolloutRecord, 'state' | 'stop' | 'units'>): NextCommand[] {
  const { state, stop, units } = record;
  const status = { command: `mnme rollout status ${id}`, effect: 'See each unit' };
  const abort = { command: `mnme rollout abort ${id}`, effect: 'End it' };
  const resume = `mnme rollout resume ${id}`;
  if (state === 'Held' && stop?.kind !== 'paused') return [status, abort];
  if (state === 'Held' && units.some((unit) => isFailedCanary(unit) && !unit.isUntouched && !unit.excused))
    return [
      { ...status, effect: 'See how to mend the canary, or to go back' },
      abort,
      { command: resume, effect: 'Try the same image on the next unit' },
    ];
  if (state === 'Held') return [{ command: resume, effect: 'Go on' }, abort];
  if (state === 'Scheduled' || state === 'In Progress')
    return [{ command: `mnme rollout pause ${id}`, effect: 'Start nothing new' }, abort];
  return [status];
}

export const RESUME_SITE: NextCommand = { command: 'mnme resume', effect: 'Let work start again' };
export const SEE_MESH: NextCommand = { command: 'mnme mesh status', effect: 'See each rank' };

/** For a view that shows the commands by themselves. */
export function withoutCommands(reason: string): string {
  return (splitAtCommands(reason)[0] ?? '').replace(/\. To go on: mnme rollout resume [\da-f-]+$/, '');
}

export function isFailedCanary({ wave, state }: { wave?: number; state: string }): boolean {
  return wave === 0 && (state === 'Held' || state === 'Failed');
}
