import { describePoll } from '../../core/mesh/health.js';
import { runningLatches, type RankState } from '../../core/mesh/rank-state.js';
import { recoveryStatusOf } from '../../core/mesh/recovery.js';
import { currentHealth } from './health.js';
import type { Rank } from './rank.js';

/** "rank 1 is peer_degraded (no answer from rank 2), model running" */
export function describeRank(rank: Rank): string {
  const health = currentHealth(rank);
  const { model, recovery, planned_outage: planned } = health;
  return [
    `${describePoll({ rank: rank.state.rank, kind: 'answered', health })}, model ${model}`,
    ...(recovery && recovery.state !== 'ready' ? [`${recovery.state}: ${recovery.detail}`] : []),
    ...(planned ? [`an outage is planned: ${planned.reason}`] : []),
  ].join('; ');
}

/** Logs one line for each change. A failure, and the end of automatic recovery, are each an error once. */
export function logChanges(rank: Rank): void {
  const { log } = rank.parts;
  let last: { gist?: string; failure?: RankState['failure']; needsPerson?: string; containerFault?: string } = {};
  const logIfNew = (): void => {
    const { failure, generation, phase, containerFault } = rank.state;
    const recovery = recoveryStatusOf(rank.state);
    // A wait that has lasted too long is told once, whatever it then goes on to wait for.
    const needsPerson = recovery?.state === 'needs_person' ? (recovery.given_up ? 'given up' : 'waiting') : undefined;
    const latches = runningLatches(rank.state.latches).map(([name]) => name);
    const line = describeRank(rank);
    // How a connection to a silent peer fails changes from one poll to the next, and is no news.
    const gist = `${latches} ${line.replace(/is silent \([^;]*\)/g, '')}`;
    const fields = { generation, phase, latches };
    if (failure && failure !== last.failure) {
      log.error({ ...fields, event: 'mesh_failure', reason: failure.reason }, line);
    } else if (gist !== last.gist) {
      log[latches.length > 0 ? 'warn' : 'info'](fields, line);
    }
    if (needsPerson && needsPerson !== last.needsPerson) {
      log.error(
        { ...fields, event: 'mesh_needs_person' },
        `the mesh will not come back by itself: ${recovery?.detail}`,
      );
    }
    if (containerFault && !last.containerFault) log.warn(fields, `the gate is closed: ${containerFault}`);
    last = { gist, failure, needsPerson, containerFault };
  };
  rank.onChange(logIfNew);
  logIfNew();
}
