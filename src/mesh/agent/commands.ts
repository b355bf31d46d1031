// What the agent does for a request that has proved its right to ask.
import {
  judgeGraceStop,
  objectionToOutage,
  objectionToStart,
  OVERTAKEN,
  type Command,
  type CommandAnswer,
} from '../../core/mesh/commands.js';
import {
  beginLaunch,
  cancelExpectedStop,
  expectStop,
  leaveOffAfterMark,
  takeStopOrder,
} from '../../core/mesh/model.js';
import { callOffOutage, planOutage } from '../../core/mesh/planned-outage.js';
import { fail, type RankState } from '../../core/mesh/rank-state.js';
import { resetByHand } from '../../core/mesh/rank.js';
import { awaitsAutomaticStart, forgetFailures } from '../../core/mesh/recovery.js';
import { messageOf } from '../../core/text.js';
import { currentHealth } from './health.js';
import type { Probes } from './probes.js';
import { monotonicNow, type Rank } from './rank.js';

const DONE: CommandAnswer = { done: true, detail: '' };
const refusal = (detail: string): CommandAnswer => ({ done: false, detail });

type CommandOf<Action> = Extract<Command, { action: Action }>;

/** Every command may be repeated. */
export async function runCommand(rank: Rank, probes: Probes, command: Command): Promise<CommandAnswer> {
  const change = (transition: (state: RankState, now: number) => RankState): CommandAnswer => {
    rank.update(transition);
    return DONE;
  };
  /** What a person has decided is on disk before they are told that it is done. */
  const decide = async (transition: Parameters<typeof change>[0]): Promise<CommandAnswer> => {
    rank.update(transition);
    await rank.save();
    return DONE;
  };
  switch (command.action) {
    case 'inspect':
      await probes.inspect();
      return DONE;
    case 'prepare':
      return prepare(rank, command);
    case 'start':
      return start(rank, command);
    case 'quiesce':
      return change(expectStop);
    case 'unquiesce':
      return change(cancelExpectedStop);
    case 'stop':
      return decide(takeStopOrder);
    case 'reset':
      return reset(rank, command.generation);
    case 'grace-stop':
      return graceStop(rank, probes, command.generation);
    case 'expect-outage': {
      const { id, reason, for_ms } = command;
      const objection = objectionToOutage(currentHealth(rank), id, for_ms);
      return objection ? refusal(objection) : decide((state, now) => planOutage(state, id, reason, for_ms, now));
    }
    case 'call-off-outage':
      return decide((state) => callOffOutage(state, command.id));
    case 'release':
      if (rank.parts.marks.operations('held').includes(command.operation)) await decide(leaveOffAfterMark);
      await rank.parts.marks.release(command.operation);
      return DONE;
    default:
      await rank.parts.marks[command.action](command.operation);
      return DONE;
  }
}

/** Answers at once, as the program may take longer than a command may. */
function prepare({ state, parts }: Rank, { generation, attempt }: CommandOf<'prepare'>): CommandAnswer {
  const objection = objectionToStart(state, generation, parts.marks.held);
  if (objection) return refusal(objection);
  // The memory that the program asks for is gone once the model runs.
  if (state.intent === 'run') return DONE;
  const result = parts.beforeStart.runFor(generation, attempt);
  if (!result) return { ...refusal('before_start is running'), pending: true };
  return result.fault ? refusal(`before_start failed: ${result.fault}`) : DONE;
}

function start(rank: Rank, { generation, attempt, stops, automatic }: CommandOf<'start'>): CommandAnswer {
  const { marks, model, beforeStart } = rank.parts;
  const objection = objectionToStart(rank.state, generation, marks.held);
  if (objection) return refusal(objection);
  if (rank.state.intent !== 'run') {
    if (rank.state.stops !== stops) return refusal(OVERTAKEN);
    if (automatic && !awaitsAutomaticStart(rank.state)) return refusal('it is no longer recovering');
    if (!beforeStart.hasPassed(generation, attempt)) {
      return refusal('before_start has not passed for this start');
    }
    rank.launch = rank.launch
      .then(() => model.start())
      .catch((error) => rank.update((state) => fail(state, 'model_exit', `the launch failed: ${messageOf(error)}`)));
    rank.update(beginLaunch);
  }
  if (!automatic) rank.update(forgetFailures);
  return DONE;
}

function reset(rank: Rank, generation: string): CommandAnswer {
  const { phase } = rank.state;
  if (rank.state.generation !== generation || phase === 'disarmed') return DONE;
  if (phase !== 'failed') return refusal(`it is ${phase}`);
  rank.update(resetByHand);
  return DONE;
}

async function graceStop(rank: Rank, probes: Probes, generation: string): Promise<CommandAnswer> {
  if (judgeGraceStop(rank.state, generation, monotonicNow()) === 'probe') await probes.probeLatches();
  const answer = judgeGraceStop(rank.state, generation, monotonicNow());
  // Only a latch that reached its bound while the probe ran is left undecided, and the agent's own timer has that.
  return answer === 'probe' ? { ...refusal('its own latch is being confirmed'), remaining_ms: 0 } : answer;
}
