// Whether an operation may go ahead, judged by the site alone. What it owes to other claims is the ledger's business.
import { aimDrain, closedAt, missedOpening, type Emptying, type NodesCalendar } from '../calendar/aim.js';
import type { Remedy } from '../remediation/ladder.js';
import { alertsAgainst, type Rule } from '../remediation/rules.js';
import type { Activity } from '../request/activities.js';
import type { ImpactedNode, Selection } from '../request/scope.js';
import {
  downAmong,
  noteOn,
  reportsOn,
  unknownToGuards,
  usersEndOn,
  withKnownGpus,
  type GuardAnswer,
  type SiteHealth,
} from '../site/guarding.js';
import { blockingAlerts, describeAlert, knownAlertsOf, type Alert } from '../site/health.js';
import { findStrangers } from '../site/strangers.js';
import { someOf } from '../text.js';
import type { Assessment } from './admit.js';
import type { OperationRef } from './input.js';
import type { PromisedChecks } from './promised-checks.js';

export interface AssessmentRequest {
  ref: OperationRef;
  /** In the queue a topology of bounded age will do. Before a mutation only the impact is in question. */
  at: 'queue' | 'grant' | 'mutation';
  selection: Selection;
  racks: string[];
  /** The digest of the impact that the operation knows. */
  known: string;
  activities: Activity[];
  ignored: string[] | 'all';
  /** The health of the nodes that these operations hold does not count. */
  repairs?: string[];
  /** Only these nodes' health counts. In the queue, the others' reboots under other work would look like sickness. */
  suspects?: string[];
  /** The grant holds only if every impacted tray is down. */
  ifDown?: boolean;
  /** The ledger knows one of the nodes as retired. */
  hasRetired?: true;
  ignoresWindows?: boolean;
  /** Without it, the drain begins only when the calendar is open. */
  drain?: Omit<Emptying, 'usersEnd'>;
  /** The opening that its drain has aimed at. */
  aimAt?: number;
  /** Nothing is drained that could not be checked afterwards. */
  promised?: PromisedChecks;
  remedy?: Remedy;
  mayBeCalledOff?: true;
}

export interface SiteSight extends SiteHealth {
  impact: readonly ImpactedNode[];
  fabrics: string[][];
  calendar: NodesCalendar;
  /** The nodes of the operations that it repairs. */
  held: ReadonlySet<string>;
  guards: string[];
  rules?: readonly Rule[];
}

/** Before each change to hardware. */
export function objectionOfCalendar(
  { aimAt }: AssessmentRequest,
  calendar: NodesCalendar,
  now: number,
): Assessment | undefined {
  const closed = closedAt(calendar, now);
  return closed && { kind: 'unready', unwell: [], closed: missedOpening(calendar, aimAt ?? now, now) ?? closed };
}

/** Work that skips safeguarding has no drain, in which it would see a stranger who came at the same moment. */
export function objectionOfStrangers(
  impact: readonly ImpactedNode[],
  answers: readonly GuardAnswer[],
): Assessment | undefined {
  const problem = findStrangers(impact, answers);
  return problem ? { kind: 'unready', unwell: [], problem, givesWay: true } : undefined;
}

/** In the queue, and again at the grant. The first rule that objects gives the answer. */
export function judgeReadiness(question: AssessmentRequest, sight: SiteSight, now: number): Assessment {
  const { ref, ignored } = question;
  const { impact, alerts, answers, calendar, held, fabrics, guards } = sight;
  const [ambiguous] = impact.flatMap(({ id }) =>
    reportsOn(id, answers).flatMap(({ guard, ambiguity }) => (ambiguity ? `${guard}: ${ambiguity}` : [])),
  );
  if (ambiguous && !ref.skipSafeguarding) return { kind: 'refused', reason: ambiguous };

  // The impact leaves the tray out as soon as this process has heard of it too.
  if (question.hasRetired && !question.selection.withRetired)
    return { kind: 'unready', unwell: [], problem: 'one of its trays has just been retired' };

  const usersEnd = question.drain?.graceMs === 0 ? [] : usersEndOn(impact, answers);
  const aim = aimDrain(calendar, { graceMs: 0, isPatient: false, ...question.drain, usersEnd }, now);
  if ('why' in aim) return { kind: 'unready', unwell: [], closed: aim };

  // Before health, as a stranger's restarts look like sickness.
  const stranger = findStrangers(impact, answers);
  if (stranger) return { kind: 'unready', unwell: [], problem: stranger };

  const { remedy } = question;
  const against = (id: string, all: Alert[], classifications: string[]): Alert[] => {
    if (id === remedy?.node) return alertsAgainst(sight.rules ?? [], remedy.fault.rule, all);
    return held.has(id) ? [] : blockingAlerts(all, classifications);
  };
  const suspects = question.suspects && new Set(question.suspects);
  const unwell = [...alerts].flatMap(([id, all]) => {
    const blocking = ignored === 'all' || suspects?.has(id) === false ? [] : against(id, all, ignored);
    return blocking.length > 0 ? [noteOn(id, blocking.map(describeAlert))] : [];
  });
  if (unwell.length > 0) return { kind: 'unready', unwell };

  const trays = impact.filter(({ id, kind }) => kind === 'compute' && !held.has(id));
  if (question.ifDown && downAmong(trays, sight).length < trays.length)
    return { kind: 'unready', unwell: [], problem: 'the budget is spent, and its trays are no longer all down' };

  const strays = unknownToGuards(impact, answers);
  if (strays.length > 0 && !ref.skipSafeguarding) {
    const names = someOf(strays.map(({ id }) => id));
    return { kind: 'refused', reason: `no guard knows ${names}, so nothing could keep users off; see "mnme doctor"` };
  }
  const knownAlerts = [...alerts].flatMap(([id, all]) => (all.length > 0 ? [{ id, note: knownAlertsOf(all) }] : []));
  const counted = withKnownGpus(impact, answers).filter((node, at) => node !== impact[at]);
  const gpus = counted.length > 0 ? counted.map(({ id, gpus }) => ({ id, gpus })) : undefined;
  return { kind: 'ready', ...aim, knownAlerts, fabrics, guards, gpus };
}
