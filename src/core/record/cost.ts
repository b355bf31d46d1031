// What maintenance cost over a period.

import { isFinal, type State } from '../operation/record.js';
import { isOutOfService, spansIn } from '../operation/spans.js';
import { HOUR } from '../time.js';
import { nodesOf, type Story } from './story.js';

/** Trays that were out of service at the same times. */
export interface Stay {
  trays: string[];
  /** Of each, where the inventory says. */
  gpus?: number;
  /** A span without an end still goes on. */
  spans: [from: number, to: number | null, isHeld: 0 | 1][];
}

export interface Cost {
  name: string;
  operations: number;
  trays: number;
  gpuHours: number;
  /** The part of `gpuHours` for which trays waited for a person. */
  heldGpuHours: number;
}

export interface CostQuestion {
  since: number;
  until: number;
  gpusPerTray: number;
  groupOf?(nodeId: string): string;
}

export interface Costs {
  states: Map<State, number>;
  total: Cost;
  /** The dearest first. */
  groups: Cost[];
}

export function staysOf(story: Story): Stay[] {
  const end = isFinal(story.record.state) ? story.record.changedAt : Infinity;
  const stays = new Map<string, Stay>();
  for (const { id, gpus, timeline } of nodesOf(story).filter(({ kind }) => kind === 'compute')) {
    const spans: Stay['spans'] = [];
    for (const { phase, from, to } of spansIn(timeline, end).filter(isOutOfService)) {
      const [last, isHeld, until] = [spans.at(-1), phase === 'held' ? 1 : 0, to === Infinity ? null : to] as const;
      if (last?.[1] === from && last[2] === isHeld) last[1] = until;
      else spans.push([from, until, isHeld]);
    }
    const key = JSON.stringify([gpus, spans]);
    if (spans.length > 0) stays.set(key, stays.get(key) ?? { trays: [], gpus, spans });
    stays.get(key)?.trays.push(id);
  }
  return [...stays.values()];
}

interface Sum {
  operations: number;
  lastOperation?: string;
  trays: Set<string>;
  gpuMs: number;
  heldGpuMs: number;
}

/** Adds operations up one at a time, so that years of them need not be in memory together. */
export class CostSum {
  private readonly counted = new Set<string>();
  private readonly states = new Map<State, number>();
  private readonly total = newSum();
  private readonly groups = new Map<string, Sum>();

  constructor(private readonly question: CostQuestion) {}

  /** Only the time within the period counts. An operation that is given twice counts once. */
  add({ id, state, stays }: { id: string; state: State; stays: readonly Stay[] }): void {
    if (this.counted.has(id)) return;
    this.counted.add(id);
    this.states.set(state, (this.states.get(state) ?? 0) + 1);
    const { since, until, gpusPerTray, groupOf } = this.question;
    for (const { trays, gpus = gpusPerTray, spans } of stays) {
      let [ms, heldMs] = [0, 0];
      for (const [from, to, isHeld] of spans) {
        const within = Math.max(0, Math.min(to ?? until, until) - Math.max(from, since));
        [ms, heldMs] = [ms + within, heldMs + isHeld * within];
      }
      for (const tray of ms > 0 ? trays : []) {
        for (const sum of groupOf ? [this.total, this.sumOf(groupOf(tray) || '(none)')] : [this.total]) {
          if (sum.lastOperation !== id) [sum.operations, sum.lastOperation] = [sum.operations + 1, id];
          sum.trays.add(tray);
          sum.gpuMs += gpus * ms;
          sum.heldGpuMs += gpus * heldMs;
        }
      }
    }
  }

  result(): Costs {
    const groups = [...this.groups].map(([name, sum]) => costOf(name, sum));
    return {
      states: this.states,
      total: costOf('total', this.total),
      groups: groups.sort((a, b) => b.gpuHours - a.gpuHours),
    };
  }

  private sumOf(group: string): Sum {
    const sum = this.groups.get(group) ?? newSum();
    this.groups.set(group, sum);
    return sum;
  }
}

function newSum(): Sum {
  return { operations: 0, trays: new Set(), gpuMs: 0, heldGpuMs: 0 };
}

function costOf(name: string, { operations, trays, gpuMs, heldGpuMs }: Sum): Cost {
  return { name, operations, trays: trays.size, gpuHours: gpuMs / HOUR, heldGpuHours: heldGpuMs / HOUR };
}
