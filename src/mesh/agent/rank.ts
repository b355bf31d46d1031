import { EventEmitter, once } from 'node:events';
import type { Logger } from 'pino';
import type { Observation, RankState } from '../../core/mesh/rank-state.js';
import { observe } from '../../core/mesh/rank.js';
import type { MeshClient } from '../protocol/client.js';
import type { RankConfig } from '../protocol/config.js';
import type { BeforeStart } from './check-programs.js';
import type { Markers } from './markers.js';
import type { Marks } from './marks.js';
import type { MemoryFile } from './memory.js';
import type { Model } from './model-kind.js';
import type { Network } from './network.js';

/** The agent's clock. It is monotonic, so a step of the wall clock neither shortens a grace nor stretches it. */
export const monotonicNow = (): number => performance.now();

export interface AgentParts {
  config: RankConfig;
  log: Logger;
  network: Network;
  markers: Markers;
  model: Model;
  marks: Marks;
  memory: MemoryFile;
  beforeStart: BeforeStart;
  peers: MeshClient;
}

/** The state machine's current state, shared by the probes that feed it and by those who act on it. */
export class Rank {
  /** Settles when the latest launch of the model has. No sample or stop may overtake it. */
  launch: Promise<void> = Promise.resolve();
  private readonly changes = new EventEmitter();

  constructor(
    public state: RankState,
    readonly parts: AgentParts,
  ) {}

  update(change: (state: RankState, now: number) => RankState): void {
    this.state = change(this.state, monotonicNow());
    this.changes.emit('change');
  }

  /** Runs a probe and takes in what it found, unless the rank has started anew in the meantime. */
  async probe(look: () => Promise<Observation | undefined>): Promise<void> {
    const { generation } = this.state;
    const probedAt = monotonicNow();
    const seen = await look();
    if (seen && this.state.generation === generation)
      this.update((state, now) => observe(state, { probedAt, ...seen }, now));
  }

  /** Resolves once a restart of the agent would not undo anything that the state says now. */
  save(): Promise<void> {
    return this.parts.memory.save(this.state, monotonicNow());
  }

  onChange(listener: () => void): void {
    this.changes.on('change', listener);
  }

  async until(condition: (state: RankState) => boolean): Promise<void> {
    while (!condition(this.state)) await once(this.changes, 'change');
  }
}
