import { describePoll } from '../../core/mesh/health.js';
import { runningLatches, type RankState } from '../../core/mesh/rank.js';
import { currentHealth } from './commands.js';
import type { Rank } from './rank.js';

/** "rank 1 is peer_degraded (no answer from rank 2), model running" */
export function describeRank(rank: Rank): string {
  const health = currentHealth(rank);
  return `${describePoll({ rank: rank.parts.config.rank, kind: 'answered', health })}, model ${health.model}`;
}

/** Logs one line for each change, and a failure once. */
export function logChanges(rank: Rank): void {
  const { log } = rank.parts;
  let last: { gist?: string; failure?: RankState['failure'] } = {};
  const logIfNew = (): void => {
    const { failure, generation, phase } = rank.state;
    const latches = runningLatches(rank.state.latches).map(([name]) => name);
    const line = describeRank(rank);
    // How a connection to a silent peer fails changes from one poll to the next, and is no news.
    const gist = `${latches} ${line.replace(/is silent \(.*\)/, '')}`;
    if (gist === last.gist) return;
    const fields = { generation, phase, latches };
    if (failure && failure !== last.failure)
      log.error({ ...fields, event: 'mesh_failure', reason: failure.reason }, line);
    else log[latches.length > 0 ? 'warn' : 'info'](fields, line);
    last = { gist, failure };
  };
  rank.onChange(logIfNew);
  logIfNew();
}
