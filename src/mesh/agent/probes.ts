// Each probe keeps its own cadence, so neither a slow command nor a silent peer can hold up the others.
import { setTimeout as sleep } from 'node:timers/promises';
import type { PollResult } from '../../core/mesh/health.js';
import { hasHadTimeToLoad } from '../../core/mesh/model.js';
import { fail, isLive, nextDeadline, type NetworkCheck, type Observation } from '../../core/mesh/rank-state.js';
import { peerFault } from '../../core/mesh/rank.js';
import { messageOf } from '../../core/text.js';
import type { CheckProgram } from '../protocol/config.js';
import { resultOf, runCheckProgram } from './check-programs.js';
import { FabricPolls } from './fabric-polls.js';
import { monotonicNow, type Rank } from './rank.js';

export class Probes {
  private lastCheck: Promise<unknown> = Promise.resolve();
  private lastInspection: Promise<void> = Promise.resolve();
  private lastFullCheckAt = monotonicNow();

  constructor(private readonly rank: Rank) {}

  /** Runs until `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { mesh, liveness } = this.rank.parts.config;
    const { roundMs, checkMs } = mesh.timing;
    const repeat = async (pauseMs: () => number, step: () => Promise<void>): Promise<void> => {
      while (!signal.aborted) {
        await step().catch((error) => this.failClosed(error));
        await sleep(pauseMs(), undefined, { signal }).catch(() => undefined);
      }
    };
    const fabric = new FabricPolls(this.rank);
    const watchFabric = (): Promise<void> => Promise.resolve(fabric.askSilentPeers((error) => this.failClosed(error)));
    // The site's program may run for minutes, and the agent's exit does not wait for it.
    if (liveness)
      void repeat(
        () => liveness.everyMs,
        () => this.watchLiveness(liveness),
      );
    await Promise.all([
      repeat(() => roundMs, this.watchPeers),
      repeat(() => roundMs, watchFabric),
      repeat(() => checkMs, this.watchNetwork),
      repeat(() => roundMs, this.watchMarkers),
      repeat(() => roundMs, this.watchModel),
      repeat(() => checkMs, this.inspectContainer),
      repeat(() => checkMs, this.watchFailedHost),
      repeat(() => Math.min(roundMs, Math.max(1, this.untilBound())), this.watchBound),
    ]);
  }

  /** The fresh look at both latches that decides whether a grace has run out. */
  probeLatches(): Promise<void> {
    return this.rank.probe(async () => {
      const network = await this.checkNetwork();
      // With the address still gone at its bound, nothing that the peers could say would matter.
      if (network.result !== 'passed' && this.untilBound('management') <= 0) return { network };
      return { network, ...(await this.pollPeers()) };
    });
  }

  /** The fresh look that a gate takes, since a health reply is up to a check old. */
  async inspect(): Promise<void> {
    await Promise.all([this.watchNetwork(), this.inspectContainer()]);
  }

  /** One look at a time, so that an older result never lands after a newer one. */
  private readonly inspectContainer = (): Promise<void> => {
    const { rank } = this;
    const look = (): Promise<void> =>
      rank.probe(async () => ({ container: await resultOf(rank.parts.model.verify()) }));
    return (this.lastInspection = this.lastInspection.then(look));
  };

  private async watchLiveness(program: CheckProgram): Promise<void> {
    const { rank } = this;
    if (!hasHadTimeToLoad(rank.state, monotonicNow())) return;
    await rank.probe(async () => {
      const liveness = await runCheckProgram(program);
      if (liveness.didNotRun) rank.parts.log.error(`liveness cannot be run: ${liveness.fault}`);
      else if (liveness.fault) {
        rank.parts.log.warn(`liveness failed: ${liveness.fault}`);
        // The program may have run into an outage before the other probes have noticed it.
        if (rank.state.phase === 'armed') await this.probeLatches();
      }
      return { liveness };
    });
  }

  private readonly watchFailedHost = async (): Promise<void> => {
    const { state, parts } = this.rank;
    if (state.phase !== 'failed' || !state.recoveryRules || state.recovery.needsPerson) return;
    const checkHost = async (): Promise<void> => {
      await parts.network.checkBeforeUp();
      await parts.model.verify();
      parts.markers.verify();
    };
    await this.rank.probe(async () => ({ host: await resultOf(checkHost()), ...(await this.pollPeers()) }));
  };

  private readonly watchBound = async (): Promise<void> => {
    if (this.untilBound() <= 0) await this.probeLatches();
  };

  private readonly watchPeers = async (): Promise<void> => {
    const { state } = this.rank;
    if (!state.ready && state.phase !== 'disarmed') return;
    await this.rank.probe(async () => {
      const seen = await this.pollPeers();
      // Losing our own address silences every peer. Looking now starts both latches together, so the right one is named.
      return this.opensOutage(seen.peers) ? { ...seen, network: await this.checkNetwork() } : seen;
    });
  };

  private readonly watchNetwork = async (): Promise<void> => {
    if (this.rank.state.ready) await this.rank.probe(async () => ({ network: await this.checkNetwork() }));
  };

  private readonly watchMarkers = async (): Promise<void> => {
    const { state, parts } = this.rank;
    if (state.ready) await this.rank.probe(() => Promise.resolve({ markerExit: parts.markers.exited() }));
  };

  private readonly watchModel = async (): Promise<void> => {
    const { rank } = this;
    const { model, log } = rank.parts;
    const { launch } = rank;
    await launch;
    await rank.probe(async (): Promise<Observation> => {
      const found = await model.isRunning().then(
        (running) => (running ? 'running' : 'stopped'),
        (error) => {
          if (rank.state.model !== 'unknown') log.warn(`cannot tell whether the model runs: ${messageOf(error)}`);
          return 'unknown' as const;
        },
      );
      // A sample that began before a launch says nothing about it.
      return rank.launch === launch ? { model: found } : {};
    });
    if (rank.state.model === 'running' && !isLive(rank.state) && rank.state.phase !== 'stopping') {
      log.error(`killing a model that was started while the rank is ${rank.state.phase}`);
      await model.kill();
    }
  };

  private async pollPeers(): Promise<{ peers: PollResult[]; held: boolean }> {
    const { peers, config, marks } = this.rank.parts;
    return { peers: await peers.poll(peers.ranks.filter((rank) => rank !== config.rank)), held: marks.held };
  }

  private opensOutage(polls: PollResult[]): boolean {
    const { state } = this.rank;
    if (state.phase !== 'armed' || state.latches.peer || polls.some((poll) => peerFault(state, poll))) return false;
    return polls.some(({ kind }) => kind === 'silent');
  }

  /** One check at a time, so that an older result never lands after a newer one. */
  private checkNetwork(): Promise<NetworkCheck> {
    const { network, config } = this.rank.parts;
    const check = this.lastCheck.then(() => {
      const full = monotonicNow() - this.lastFullCheckAt >= config.mesh.timing.fullCheckMs;
      if (full) this.lastFullCheckAt = monotonicNow();
      return network.check(full);
    });
    this.lastCheck = check;
    return check;
  }

  private untilBound(only?: 'management'): number {
    const { state } = this.rank;
    return (
      (nextDeadline(only ? { [only]: state.latches[only] } : state.latches, state)?.deadline ?? Infinity) -
      monotonicNow()
    );
  }

  /** A rank that cannot be watched must not serve. */
  private failClosed(error: unknown): void {
    this.rank.parts.log.error(`a probe failed: ${messageOf(error)}`);
    this.rank.update((state) => fail(state, 'agent_error', messageOf(error)));
  }
}
