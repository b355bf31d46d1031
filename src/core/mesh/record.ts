// What a rank's workflow knows: the rank's own reports, what its peers have witnessed, and the orders it has given.
import type { CommandAnswer } from './commands.js';
import { conditionOf, nameRanks, type LatchName } from './health.js';
import { isLive, nextDeadline, runningLatches, type Latches } from './rank-state.js';
import type { PeerReport, RankReport, Report } from './reports.js';
import { formatSeconds } from './timing.js';

export const RANK_WORKFLOW = 'rank';
export const REPORTS_SIGNAL = 'notices';
export const RECORD_QUERY = 'record';
const EVENTS_KEPT = 50;

export interface RankRef {
  /** The mesh's id. */
  mesh: string;
  rank: number;
}

export function rankWorkflowId({ mesh, rank }: RankRef): string {
  return `rank-${mesh}-${rank}`;
}

export interface RankRecord extends RankRef {
  version: 1;
  graceMs: number;
  generation?: string;
  /** The rank's latest word on this generation. */
  report?: RankReport;
  /** Peers that get no answer from the rank, and since when. */
  witnesses: Record<number, number>;
  /** The order to stop has been given, and no timer runs until there is news. */
  ordered: boolean;
  /** The latest report from each rank, so that a repeated one is dropped. */
  heard: Record<number, { run: string; sequence: number }>;
  events: { at: number; text: string }[];
}

export interface StopOrder {
  generation: string;
  latch: LatchName;
  deadline: number;
}

export function emptyRecord({ mesh, rank }: RankRef): RankRecord {
  return { version: 1, mesh, rank, graceMs: 0, witnesses: {}, ordered: false, heard: {}, events: [] };
}

/** A rank that is cut off cannot report its own latch, so its peers' word stands in for it. */
export function latchesOf({ report, witnesses }: RankRecord): Latches {
  const own = report?.latches ?? {};
  const ranks = Object.keys(witnesses);
  if (own.peer || ranks.length === 0) return own;
  const detail = `silent toward ${nameRanks(ranks)}`;
  return { ...own, peer: { since: Math.min(...Object.values(witnesses)), detail } };
}

export function conditionOfRecord(record: RankRecord): string {
  const running = runningLatches(latchesOf(record)).map(([name]) => name);
  const { report } = record;
  if (!report && running.length === 0) return 'unknown';
  return conditionOf(report?.phase ?? 'armed', running, report?.recovery?.state);
}

/** The order that falls due next, if the outage lasts. */
export function nextStopOrder(record: RankRecord): StopOrder | undefined {
  const bound = nextDeadline(latchesOf(record), record);
  return bound && record.generation && !record.ordered ? { generation: record.generation, ...bound } : undefined;
}

export function withEvent(record: RankRecord, at: number, text: string): RankRecord {
  const events = [...record.events, { at, text }].sort((one, other) => one.at - other.at);
  return { ...record, events: events.slice(-EVENTS_KEPT) };
}

export function withReport(record: RankRecord, report: Report): RankRecord {
  const { from, run, sequence, graceMs } = report;
  const last = record.heard[from];
  if (last?.run === run && sequence <= last.sequence) return record;
  const next = { ...record, graceMs, heard: { ...record.heard, [from]: { run, sequence } } };
  return report.kind === 'report' ? withOwnReport(next, report) : withPeerReport(next, report);
}

function withOwnReport(record: RankRecord, report: RankReport): RankRecord {
  const sameLife = record.generation === report.generation && isLive(report);
  const latches: Latches = {};
  // A running latch keeps the start that it was first given, so that no later report moves its deadline.
  for (const [name, { since, detail }] of runningLatches(report.latches)) {
    latches[name] = { since: (sameLife ? record.report?.latches[name]?.since : undefined) ?? since, detail };
  }
  const next = {
    ...record,
    generation: report.generation,
    report: { ...report, latches },
    witnesses: sameLife ? record.witnesses : {},
    ordered: false,
  };
  return withEvent(next, report.at, describeReport(report));
}

function describeReport({ phase, model, latches, failure, recovery, plannedOutage }: RankReport): string {
  const running = runningLatches(latches);
  const condition = conditionOf(
    phase,
    running.map(([name]) => name),
  );
  const why = failure ? `${failure.reason}: ${failure.detail}` : running.map(([, { detail }]) => detail).join('; ');
  return [
    `${condition}, model ${model}${why && ` (${why})`}`,
    ...(recovery && recovery.state !== 'ready' ? [`${recovery.state}: ${recovery.detail}`] : []),
    ...(plannedOutage ? [`an outage is planned: ${plannedOutage.reason}`] : []),
  ].join('; ');
}

function withPeerReport(record: RankRecord, { from, at, generation, silent }: PeerReport): RankRecord {
  const noted = withEvent(record, at, `rank ${from} ${silent ? 'gets no answer from it' : 'hears from it again'}`);
  const { report } = record;
  // A generation that has ended has no model left to stop, and an older one is of no interest.
  if (report && (generation === report.generation ? !isLive(report) : at < report.at)) return noted;

  const current = generation === record.generation ? noted : { ...noted, generation, report: undefined, witnesses: {} };
  const { [from]: since = at, ...others }: RankRecord['witnesses'] = current.witnesses;
  const witnesses = silent ? { ...others, [from]: since } : others;
  return { ...current, witnesses, ordered: record.ordered && Object.keys(others).length > 0 };
}

/** Takes in the agent's answer to an order, or the reason why there was none. */
export function withAnswer(
  record: RankRecord,
  order: StopOrder,
  answer: CommandAnswer | string,
  now: number,
): RankRecord {
  // News that came while the order was on its way is fresher than the answer.
  const due = nextStopOrder(record);
  const standing = due?.generation === order.generation && due.deadline === order.deadline;
  const settled = (text: string, change: Partial<RankRecord>): RankRecord =>
    withEvent(standing ? { ...record, ...change } : record, now, text);

  if (typeof answer === 'string') {
    return settled(`the order was not delivered (${answer}); the agent stops the model by itself`, { ordered: true });
  }
  if (answer.done) return settled(`the agent has stopped the model (${answer.detail})`, { ordered: true });

  const declined = `the agent declined: ${answer.detail}`;
  const { report } = record;
  if (answer.remaining_ms === undefined) {
    return settled(declined, { witnesses: {}, report: report && { ...report, latches: {} } });
  }
  // The agent's clock decides, so the timers are set again by it.
  const since = now + answer.remaining_ms - record.graceMs;
  const latches = runningLatches(report?.latches ?? {}).map(([name, latch]) => [
    name,
    { ...latch, since: Math.max(latch.since, since) },
  ]);
  return settled(`${declined} (${formatSeconds(answer.remaining_ms)})`, {
    witnesses: Object.fromEntries(Object.keys(record.witnesses).map((rank) => [rank, since])),
    report: report && { ...report, latches: Object.fromEntries(latches) as Latches },
  });
}
