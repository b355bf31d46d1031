// Operations as the page shows them.
import type { AuditEntry } from '../core/audit.js';
import type { Card, OperationCard } from '../core/fleet-page.js';
import { commandsForOperation, withoutCommands } from '../core/operation/next-commands.js';
import { describeCauses } from '../core/operation/fault-words.js';
import { isFinal, inPhase, type OperationRecord, type NodeRecord } from '../core/operation/record.js';
import { mergeSpans, outOfServiceMs, spansIn } from '../core/operation/spans.js';
import { workflowOf } from '../core/record/listing.js';
import type { OperationStory, Story } from '../core/record/story.js';
import { foldHostList } from '../core/site/hostlist.js';
import { gpusIn } from '../core/site/node.js';
import { shortenIds, someOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { addTo } from '../drivers/guards/names.js';

const FAULTS_SHOWN = 10;

export function cardOf(story: OperationStory, gpusPerTray: number): OperationCard {
  const { record } = story;
  const end = isFinal(record.state) ? record.changedAt : siteTime();
  const nodes = record.nodes.filter(({ phase }) => phase !== 'elsewhere');
  const spansOf = (some: typeof nodes): ReturnType<typeof spansIn> =>
    some.flatMap(({ timeline }) => spansIn(timeline, end));
  const gpuMs = nodes.reduce((sum, node) => sum + gpusIn([node], gpusPerTray) * outOfServiceMs(spansOf([node])), 0);
  return {
    id: record.id,
    workflowId: workflowOf(story),
    state: record.state,
    summary: shortenIds(record.summary),
    reason: shortenIds(withoutCommands(record.reason)),
    request: requestOf(record.audit),
    commands: commandsForOperation(record),
    gpuHours: gpuMs / 3_600_000,
    phases: tally(nodes.map(({ phase }) => phase)),
    lane: mergeSpans(spansOf(nodes)),
    faults: record.state === 'Held' && !record.remedy ? faultsIn(record) : [],
    waitsForBudget: record.wait?.kind === 'budget',
  };
}

/** A bad image fails a whole rack in the same words. */
function faultsIn(record: OperationRecord): OperationCard['faults'] {
  const byFault = new Map<string, NodeRecord[]>();
  for (const node of inPhase(record, 'held'))
    if (node.causes.length > 0) addTo(byFault, describeCauses([node], false), node);
  return [...byFault].slice(0, FAULTS_SHOWN).map(([text, nodes]) => ({
    text: shortenIds(text),
    hosts: someOf(foldHostList(nodes.map(({ id, hostname }) => hostname ?? shortenIds(id))), 4),
    search: (nodes.length === 1 && nodes[0]?.id) || record.id,
  }));
}

export function requestOf([accepted]: readonly AuditEntry[]): Card['request'] {
  return { by: accepted?.caller.name ?? '', at: accepted?.at ?? 0, reason: accepted?.reason ?? '' };
}

export function tally(words: readonly string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const word of words) counts[word] = (counts[word] ?? 0) + 1;
  return counts;
}

export function cardsOf(stories: readonly Story[], gpusPerTray: number): OperationCard[] {
  return stories.flatMap((story) => (story.subject === 'operation' ? cardOf(story, gpusPerTray) : []));
}
