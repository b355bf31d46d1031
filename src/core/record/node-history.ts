// What happened to one node in one operation, from that operation's events.
import prettyMs from 'pretty-ms';
import type { AuditEntry } from '../audit.js';
import { faultsOf } from '../operation/fault-words.js';
import { resultOf, type Phase, type NodeRecord, type Result } from '../operation/record.js';
import { storyAfter, nodesOf, type StoryEvent, type Story } from './story.js';

export interface Moment {
  at: number;
  kind: 'asked' | 'left' | 'fault' | 'held' | 'order' | 'changed' | 'moved' | 'returned';
  text: string;
}

/** Oldest first. A retry wipes a node's faults from its status, and not from the events. */
export function momentsOf(events: readonly StoryEvent[], nodeId: string): Moment[] {
  const moments: Moment[] = [];
  let story: Story | undefined;
  let before: NodeRecord | undefined;
  const told = new Set<string>();
  for (const event of events) {
    if (event.kind === 'audited') moments.push(...momentOfOrder(event.entry, story?.record.audit.length === 0));
    if (('ids' in event && !event.ids.includes(nodeId)) || event.kind === 'status') continue;
    story = storyAfter(story, [event]);
    const node = nodesOf(story).find(({ id }) => id === nodeId);
    if (!node) continue;
    const steps = node.timeline.slice(before?.timeline.length ?? 0);
    moments.push(
      ...steps.flatMap(([phase, at], place) =>
        momentOfPhase(node, phase, at, node.timeline.slice(0, node.timeline.length - steps.length + place)),
      ),
    );

    // The record may first see a fault some moments after it came, and by then the node is held for it.
    const heldAt = node.timeline.findLast(([phase]) => phase === 'held')?.[1] ?? event.at;
    const known = before ? faultsOf(before) : [];
    const fresh = [
      ...faultsOf(node).filter((text) => !known.includes(text)),
      ...(node.earlierFaults ?? []).filter((text) => !told.has(text)),
    ];
    for (const text of new Set(fresh)) {
      told.add(text);
      moments.push({
        at: node.phase === 'held' || !faultsOf(node).includes(text) ? heldAt : event.at,
        kind: 'fault',
        text,
      });
    }
    const isNew = ({ activity, outcome }: Result): boolean =>
      outcome === 'succeeded' && (before && resultOf(before, activity))?.outcome !== outcome;
    const doneAt = node.timeline.findLast((_, place) => node.timeline[place - 1]?.[0] === 'updating')?.[1];
    for (const result of node.results.filter(isNew))
      moments.push({
        at: node.phase === 'updating' ? event.at : (doneAt ?? event.at),
        kind: 'changed',
        text: describeSuccess(result),
      });
    before = node;
  }
  const order = ['asked', 'left', 'fault', 'held', 'order', 'changed', 'moved', 'returned'];
  return moments.sort((a, b) => a.at - b.at || order.indexOf(a.kind) - order.indexOf(b.kind));
}

function momentOfOrder({ at, caller, action, reason, dropped }: AuditEntry, isRequest: boolean): Moment[] {
  const text = `${isRequest ? 'asked for' : action} by ${caller.name}${reason && `: ${reason}`}`;
  return dropped ? [] : [{ at, kind: isRequest ? 'asked' : 'order', text }];
}

function momentOfPhase(node: NodeRecord, phase: Phase, at: number, earlier: NodeRecord['timeline']): Moment[] {
  const inService = earlier.findLastIndex(([one]) => ['waiting', 'booked', 'returned'].includes(one));
  const leftAt = earlier[inService + 1]?.[1];
  if (phase === 'draining' && leftAt === undefined)
    return [{ at, kind: 'left', text: `closed to new work, as it ${node.why}` }];
  if (phase === 'held') return [{ at, kind: 'held', text: 'held' }];
  if (phase === 'moved') return [{ at, kind: 'moved', text: 'taken over by a repair' }];
  if (phase !== 'returned' || leftAt === undefined) return [];
  return [{ at, kind: 'returned', text: `returned after ${prettyMs(at - leftAt, { unitCount: 2 })}` }];
}

function describeSuccess({ activity, before, after, detail, output }: Result): string {
  const versions = after && after !== before ? `, ${before || '?'} → ${after}` : after && `, ${after}`;
  return `${activity} succeeded${versions ?? ''}${[detail, output].map((more) => (more ? `: ${more}` : '')).join('')}`;
}
