// Hearing of a peer's failure while the management network is down, by asking it at the addresses of its ports.
import type { AnsweredPoll } from '../../core/mesh/health.js';
import { observeOverFabric } from '../../core/mesh/rank.js';
import type { Path } from '../protocol/client.js';
import { monotonicNow, type Rank } from './rank.js';

export class FabricPolls {
  private readonly underWay = new Set<number>();
  /** The path by which each peer answered last. While it works, the others are not tried. */
  private readonly proven = new Map<number, Path>();

  constructor(private readonly rank: Rank) {}

  /** Each peer is asked by itself, so that one whose link is dead does not hold up the news from another. */
  askSilentPeers(onError: (error: unknown) => void): void {
    for (const peer of this.rank.state.silentPeers) {
      if (this.underWay.has(peer)) continue;
      this.underWay.add(peer);
      void this.ask(peer)
        .catch(onError)
        .finally(() => this.underWay.delete(peer));
    }
  }

  private ask(peer: number): Promise<void> {
    const { rank } = this;
    return rank.probe(async () => {
      const overFabric = await this.firstAnswer(peer);
      // Every change of state is looked over by all who wait on it, so the answers that change nothing stay here.
      const isNews = overFabric && observeOverFabric(rank.state, overFabric, monotonicNow()) !== rank.state;
      return isNews ? { overFabric } : undefined;
    });
  }

  /** No answer is no news, and neither is a stranger's: not every fabric carries TCP between every two ranks. */
  private async firstAnswer(peer: number): Promise<AnsweredPoll | undefined> {
    const { state, parts } = this.rank;
    const proven = this.proven.get(peer);
    const paths = proven
      ? [proven]
      : (state.peerPorts[peer] ?? []).flatMap((host) => {
          const port = parts.network.portToward(host);
          return port ? [{ host, localAddress: port.address }] : [];
        });
    const asks = paths.map(async (path) => ({ path, poll: await parts.peers.pollAlong(peer, path) }));
    const answer = await Promise.any(asks).catch(() => undefined);
    if (answer) this.proven.set(peer, answer.path);
    else this.proven.delete(peer);
    return answer?.poll;
  }
}
