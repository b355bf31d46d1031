// An operation or a rollout has one list of events that only grows. Its story is what those events add up to.

import type { AuditEntry } from '../audit.js';
import type { NodeRecord, OperationRecord, Phase, State } from '../operation/record.js';
import type { RolloutInput } from '../rollout/input.js';
import type { RolloutRecord, UnitProgress } from '../rollout/record.js';

export interface Timing {
  /** Its acceptance, or its start time if that is later. */
  from: number;
  finishBy?: number;
  isPatient: boolean;
}

interface Head {
  id: string;
  summary: string;
  /** Tells the request that was accepted from another with the same token. */
  fingerprint?: string;
  /** What it was made for, if not for a request of its own: `rollout ID` or `rack ID`. */
  origin?: string;
  /** Those that the request asked for. */
  bypasses: string[];
  timing: Timing;
  /** How it first ended. */
  ending?: { state: State; reason: string; changedAt: number };
  /** A recovery has taken the place of its workflow. */
  isRecovered?: true;
}

export interface OperationStory extends Head {
  subject: 'operation';
  record: OperationRecord & { revision: number };
}

export interface RolloutStory extends Head {
  subject: 'rollout';
  input: RolloutInput;
  record: RolloutRecord;
}

export type Story = OperationStory | RolloutStory;
export type Subject = Story['subject'];

/** The fields that have changed, with null for one that has gone. */
export type Changes = Record<string, unknown>;

/** They are stored, so a kind or a field is never given another meaning. */
export type StoryEvent = { at: number } & (
  | { kind: 'accepted'; story: Story }
  | { kind: 'audited'; entry: AuditEntry }
  | { kind: 'joined'; nodes: NodeRecord[] }
  | { kind: 'left'; ids: string[] }
  | { kind: 'phase'; ids: string[]; phase: Phase }
  | { kind: 'nodes'; ids: string[]; changes: Changes }
  | { kind: 'unit'; unit: number; progress: UnitProgress }
  | { kind: 'status'; changes: Changes }
  | { kind: 'recovered' }
  | { kind: 'ended' }
);

/** The story after these events. Without `known`, they must begin with the acceptance. */
export function storyAfter(known: Story | undefined, events: readonly StoryEvent[]): Story {
  const [first] = events;
  const start = known ?? (first?.kind === 'accepted' ? first.story : undefined);
  if (!start) throw new Error('a story begins with its acceptance');
  const story = { ...start, record: { ...start.record, audit: [...start.record.audit] } } as Story;
  const nodes = new Map(nodesOf(story).map((node) => [node.id, node]));
  const units = story.subject === 'rollout' ? [...story.record.units] : [];
  const change = (ids: readonly string[], changed: (node: NodeRecord) => NodeRecord): void => {
    for (const node of ids.flatMap((id) => nodes.get(id) ?? [])) nodes.set(node.id, changed(node));
  };

  for (const event of events) {
    switch (event.kind) {
      case 'accepted':
        break;
      case 'audited':
        story.record.audit.push(event.entry);
        break;
      case 'joined':
        for (const node of event.nodes) nodes.set(node.id, node);
        break;
      case 'left':
        for (const id of event.ids) nodes.delete(id);
        break;
      case 'phase': {
        const { ids, phase, at } = event;
        change(ids, (node) => ({ ...node, phase, timeline: [...node.timeline, [phase, at]] }));
        break;
      }
      case 'nodes':
        change(event.ids, (node) => withChanges(node, event.changes));
        break;
      case 'unit':
        units[event.unit] = event.progress;
        break;
      case 'status':
        story.record = withChanges(story.record, event.changes);
        break;
      case 'recovered':
        story.isRecovered = true;
        break;
      case 'ended': {
        const { state, reason, changedAt } = story.record;
        story.ending ??= { state, reason, changedAt };
      }
    }
  }
  if (story.subject === 'rollout') story.record.units = units;
  else story.record.nodes = [...nodes.values()];
  return story;
}

export function nodesOf(story: Story): NodeRecord[] {
  return story.subject === 'operation' ? story.record.nodes : [];
}

function withChanges<T extends object>(value: T, changes: Changes): T {
  return Object.fromEntries(Object.entries({ ...value, ...changes }).filter(([, field]) => field !== null)) as T;
}
