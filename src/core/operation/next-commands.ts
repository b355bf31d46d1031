// The commands that a person would type next. They hold only ids that mnme made, so they are safe to paste.
import { splitAtCommands } from '../text.js';
import { isTaken, type OperationHeader, type State } from './record.js';

export interface NextCommand {
  command: string;
  effect: string;
}

export function commandsForOperation({
  id,
  state,
  wasReset,
  take,
}: Pick<OperationHeader, 'id' | 'state' | 'wasReset' | 'take'>): NextCommand[] {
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
    { command: `mnme schedule --repairs ${id} ...`, effect: 'Mend the nodes with other work' },
    { command: `mnme force-release ${id} --reason ...`, effect: 'Free them as they are' },
  ];
}

export function commandsForRollout(id: string, state: State, isStopped: boolean): NextCommand[] {
  const status = { command: `mnme rollout status ${id}`, effect: 'See each unit' };
  const abort = { command: `mnme rollout abort ${id}`, effect: 'End it' };
  if (state === 'Held') return [isStopped ? { command: `mnme rollout resume ${id}`, effect: 'Go on' } : status, abort];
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
