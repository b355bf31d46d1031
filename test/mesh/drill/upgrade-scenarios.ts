// Scenarios in which some ranks run release 0.1.0. `previous` is that release's program.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { readGate } from '../../../src/mesh/protocol/gate.js';
import { RANKS } from '../../../src/sim/mesh/files.js';
import type { Drill } from './drill.js';
import { readJson } from './rig.js';
import { allStop, assertNoticed, expire, killModel, restartAgent, stopAgents, survive } from './steps.js';

export function upgradeScenarios(previous: string): Record<string, (drill: Drill) => Promise<void>> {
  /** Has these ranks run the previous release, and the model run on all. */
  const mix = async (drill: Drill, oldRanks: number[]) => {
    await stopAgents(drill);
    drill.programs = Object.fromEntries(oldRanks.map((rank) => [rank, previous]));
    await drill.serve();
    const { polls } = await readGate(drill.client);
    assert.deepEqual(
      RANKS.filter((rank) => !polls[rank].health.revision),
      oldRanks,
    );
  };
  const asBefore = async (drill: Drill, ...args: string[]) => {
    const { ok, output } = await drill.mnmeOf(previous, ...args);
    assert(ok, output);
  };
  const untilServes = (drill: Drill, starts: number) =>
    drill.until('the model runs', () => drill.restarts().every((model) => model.alive && model.starts === starts));
  const failures = (drill: Drill) => RANKS.flatMap((rank) => drill.logs(rank)).filter(({ reason }) => reason);

  return {
    async 'Mixed ranks survive an outage, and the commands of both releases stop and start them'(drill) {
      await mix(drill, [0, 2]);
      const latches = RANKS.map((rank) => [rank, rank === 1 ? 'management' : 'peer']);
      await survive(drill, drill.dropAddress(1), latches, () => drill.restoreAddress(1));
      await asBefore(drill, 'stop');
      await drill.operator('start');
      await untilServes(drill, 1);
      await drill.operator('stop');
      await asBefore(drill, 'start');
      await untilServes(drill, 2);
      await drill.operator('status', '--check');
      assert.deepEqual(failures(drill), []);

      const outage = await drill.mnme('expect-outage', '--for', '1m', '--reason', 'a new switch');
      assert.match(outage.output, /the grace is unchanged: rank 0: its agent is of release 0\.1\.0/);
    },

    async 'Mixed ranks stop at the bound'(drill) {
      await mix(drill, [0, 2]);
      const peer = ['peer_outage', 'peer_not_ready'];
      await expire(drill, drill.dropAddress(2), [peer, peer, ['management_outage'], peer]);
      drill.restoreAddress(2);
    },

    async 'An old agent is killed, and this release cleans up after it'(drill) {
      await mix(drill, RANKS);
      delete drill.programs[2];
      await restartAgent(drill, 2);
      assertNoticed(await allStop(drill, [0, 1, 3]), 'peer_restarted');
    },

    async 'The ranks are upgraded one by one, with the model serving in between'(drill) {
      await mix(drill, RANKS);
      for (const rank of RANKS) {
        await drill.operator('stop');
        await drill.agentExit(rank, 'SIGTERM');
        delete drill.programs[rank];
        await drill.startAgent(rank);
        await drill.until('it answers', async () => (await drill.client.poll([rank]))[0].kind === 'answered');
        await drill.operator('recover');
        await drill.operator('start');
        await untilServes(drill, rank + 1);
      }
    },

    async 'Recovery is switched on while one rank is still old'(drill) {
      const auto_recover = { backoff_seconds: 0, settle_seconds: 0 };
      for (const { config } of drill.ranks.slice(0, 3)) {
        writeFileSync(config, JSON.stringify({ ...readJson(config), auto_recover }));
      }
      await mix(drill, [3]);
      assert.match((await drill.mnme('status', '--check')).output, /auto_recover is not in force.*rank 3/);
      killModel(drill, 3);
      await allStop(drill);
      await sleep(3 * drill.timing.checkMs);
      assert.deepEqual(drill.restarts(), Array(4).fill({ starts: 0, alive: false }));
      assert.match((await drill.mnme('status')).output, /will not come back by itself: rank 3 does not have/);
    },
  };
}
