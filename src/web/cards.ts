// Operations as the page shows them.
import type { Client } from '@temporalio/client';
import type { Memo } from '../app/messages/listing.js';
import { endedAbruptly, findRun, readRecord } from '../app/runs.js';
import type { ListedRun } from '../api/visibility.js';
import type { AuditEntry } from '../core/audit.js';
import type { Card, OperationCard } from '../core/fleet-page.js';
import { operationIdOf } from '../core/names.js';
import { commandsForOperation, withoutCommands } from '../core/operation/next-commands.js';
import { isFinal, type OperationRecord, type State } from '../core/operation/record.js';
import { mergeSpans, outOfServiceMs, spansIn } from '../core/operation/spans.js';
import { gpusIn } from '../core/site/node.js';
import { shortenIds } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';

const ANSWER_MS = 3000;
/** More than the units of the largest rollout. */
const ENDED_KEPT = 30_000;

export function cardOf(record: OperationRecord, workflowId: string, gpusPerTray: number): OperationCard {
  const end = isFinal(record.state) ? record.changedAt : siteTime();
  const nodes = record.nodes.filter(({ phase }) => phase !== 'elsewhere');
  const spansOf = (some: typeof nodes): ReturnType<typeof spansIn> =>
    some.flatMap(({ timeline }) => spansIn(timeline, end));
  const gpuMs = nodes.reduce((sum, node) => sum + gpusIn([node], gpusPerTray) * outOfServiceMs(spansOf([node])), 0);
  return {
    id: record.id,
    workflowId,
    state: record.state,
    summary: shortenIds(record.summary),
    reason: shortenIds(withoutCommands(record.reason)),
    request: requestOf(record.audit),
    commands: commandsForOperation(record),
    gpuHours: gpuMs / 3_600_000,
    phases: tally(nodes.map(({ phase }) => phase)),
    lane: mergeSpans(spansOf(nodes)),
  };
}

export function requestOf([accepted]: readonly AuditEntry[]): Card['request'] {
  return { by: accepted?.caller.name ?? '', at: accepted?.at ?? 0, reason: accepted?.reason ?? '' };
}

export function tally(words: readonly string[]): Record<string, number> {
  const counts: Record<string, number> = {};
  for (const word of words) counts[word] = (counts[word] ?? 0) + 1;
  return counts;
}

/** Reads each open operation once in a round, and each ended one once for good. */
export class Cards {
  private readonly ended = new Map<string, OperationCard>();
  private readonly open = new Map<string, Promise<OperationCard | undefined>>();

  constructor(
    private readonly temporal: Client,
    private readonly gpusPerTray: number,
  ) {}

  newRound(): void {
    this.open.clear();
  }

  known(id: string): OperationCard | undefined {
    return this.ended.get(id);
  }

  /** Nothing if it does not answer in time. */
  read(id: string): Promise<OperationCard | undefined> {
    const known = this.ended.get(id);
    if (known) return Promise.resolve(known);
    const reading =
      this.open.get(id) ??
      this.temporal.withDeadline(Date.now() + ANSWER_MS, () => this.ask(id)).catch(() => undefined);
    this.open.set(id, reading);
    return reading;
  }

  async readListed({ workflowId, state, memo }: ListedRun): Promise<OperationCard> {
    return (await this.read(operationIdOf(workflowId))) ?? silentCard(workflowId, state as State, memo);
  }

  private async ask(id: string): Promise<OperationCard | undefined> {
    const run = await findRun(this.temporal, id);
    const record = run && !endedAbruptly(run) && (await readRecord(this.temporal, run));
    if (!record) return undefined;
    const card = cardOf(record, run.workflowId, this.gpusPerTray);
    if (isFinal(card.state)) this.ended.set(id, card);
    const [oldest = ''] = this.ended.keys();
    if (this.ended.size > ENDED_KEPT) this.ended.delete(oldest);
    return card;
  }
}

function silentCard(workflowId: string, state: State, { summary = '', audit = [] }: Memo): OperationCard {
  const id = operationIdOf(workflowId);
  return {
    id,
    workflowId,
    state,
    summary: shortenIds(summary),
    reason: 'its workflow does not answer',
    request: requestOf(audit),
    commands: commandsForOperation({ id, state }),
    gpuHours: 0,
    phases: {},
    lane: [],
  };
}
