// What the agent does for a request that has proved its right to ask.
import { judgeGraceStop, objectionToStart, type Command, type CommandAnswer } from '../../core/mesh/commands.js';
import type { RankHealth } from '../../core/mesh/health.js';
import { deadlineOf, disarm, expectStop, fail, reportedModelState, runningLatches } from '../../core/mesh/rank.js';
import { messageOf } from '../../core/text.js';
import { digest } from '../protocol/signing.js';
import type { Probes } from './probes.js';
import { monotonicNow, type Rank } from './rank.js';

const DONE: CommandAnswer = { done: true, detail: '' };
const refusal = (detail: string): CommandAnswer => ({ done: false, detail });

export function currentHealth({ state, parts }: Rank): RankHealth {
  const { generation, phase, ready, view, latches, graceMs, failure } = state;
  return {
    generation,
    phase,
    local_ready: ready,
    view_digest: phase === 'armed' ? digest({ ...view, [parts.config.rank]: generation }) : null,
    peer_health_degraded: latches.peer !== undefined,
    management_degraded: latches.management !== undefined,
    docker_status_degraded: state.model === 'unknown',
    model: reportedModelState(state),
    latches: runningLatches(latches).map(([latch, running]) => ({
      latch,
      remaining_ms: Math.max(0, Math.round(deadlineOf(running, graceMs) - monotonicNow())),
      detail: running.detail,
    })),
    held: parts.marks.operations('held'),
    releasing: parts.marks.operations('releasing'),
    waiting_for: state.waitingFor,
    reason: failure?.reason,
    error: failure?.detail,
  };
}

/** Every command may be repeated. */
export async function runCommand(rank: Rank, probes: Probes, command: Command): Promise<CommandAnswer> {
  switch (command.action) {
    case 'start':
      return start(rank, command.generation);
    case 'quiesce':
      rank.update((state) => expectStop(state, monotonicNow()));
      return DONE;
    case 'stop':
      return stop(rank);
    case 'reset':
      return reset(rank, command.generation);
    case 'grace-stop':
      return graceStop(rank, probes, command.generation);
    default:
      await rank.parts.marks[command.action](command.operation);
      return DONE;
  }
}

function start(rank: Rank, generation: string): CommandAnswer {
  const objection = objectionToStart(rank.state, generation, rank.parts.marks.held);
  if (objection) return refusal(objection);
  if (rank.state.intent === 'run') return DONE;
  rank.launch = rank.launch
    .then(() => rank.parts.model.start())
    .catch((error) => rank.update((state) => fail(state, 'model_exit', `the launch failed: ${messageOf(error)}`)));
  rank.update((state) => ({ ...state, intent: 'run' }));
  return DONE;
}

/** Answers at once: the model may take its time, and the rank's health says when it has gone. */
function stop(rank: Rank): CommandAnswer {
  // Many programs take a second SIGTERM as an order to quit without finishing.
  if (rank.state.intent === 'none' || rank.state.intent === 'stop') return DONE;
  rank.update((state) => ({ ...state, intent: 'stop' }));
  rank.launch
    .then(() => rank.parts.model.stop())
    .catch((error) => {
      rank.parts.log.error(`the planned stop failed, and may be asked for again: ${messageOf(error)}`);
      rank.update((state) =>
        state.intent === 'stop' ? expectStop({ ...state, intent: 'run' }, monotonicNow()) : state,
      );
    });
  return DONE;
}

function reset(rank: Rank, generation: string): CommandAnswer {
  const { phase } = rank.state;
  if (rank.state.generation !== generation || phase === 'disarmed') return DONE;
  if (phase !== 'failed') return refusal(`it is ${phase}`);
  rank.update(disarm);
  return DONE;
}

async function graceStop(rank: Rank, probes: Probes, generation: string): Promise<CommandAnswer> {
  if (judgeGraceStop(rank.state, generation, monotonicNow()) === 'probe') await probes.probeLatches();
  const answer = judgeGraceStop(rank.state, generation, monotonicNow());
  // Only a latch that reached its bound while the probe ran is left undecided, and the agent's own timer has that.
  return answer === 'probe' ? { ...refusal('its own latch is being confirmed'), remaining_ms: 0 } : answer;
}
