// One look at the site's faults: which remedies start, and what is remembered.
import { unpack, keyOf, pack } from '../ledger/claim.js';
import type { Topology } from '../site/topology.js';
import { nextRemedy, holderAmong, type PastRemedy, type Next, type Remedy } from './ladder.js';
import type { StandingFault, RemediationRecord, Standing } from './record.js';
import type { Fault, RemediationSettings } from './rules.js';
import { findStorm } from './storm.js';

export interface Look {
  now: number;
  topology: Pick<Topology, 'nodes' | 'domains'>;
  /** By node. None is on a node that mnme is working on, unless for a remedy. */
  faults: ReadonlyMap<string, Fault>;
  /** The faults of the look before, each with when it was first seen. */
  before: ReadonlyMap<string, StandingFault>;
  /** By node, oldest first. It has every node whose remedy is open or recent. */
  past: ReadonlyMap<string, readonly PastRemedy[]>;
  /** Why no more may be tried on a node. */
  stops: ReadonlyMap<string, string>;
  isPaused: boolean;
}

export interface Review extends Pick<RemediationRecord, 'storm' | 'excused'> {
  faults: StandingFault[];
  starts: (Next & { kind: 'start' })[];
}

export function review(
  settings: RemediationSettings,
  record: Pick<RemediationRecord, 'storm' | 'excused'>,
  look: Look,
): Review {
  const { now, before, past, stops } = look;
  const cases = [...casesIn(look)].map(([node, fault]) => ({
    node,
    fault,
    next: nextRemedy(
      settings,
      { node, fault },
      past.get(node) ?? [],
      now,
      settings.observeOnly && holderAmong(past.get(node) ?? []) ? 'remediation now only observes' : stops.get(node),
    ),
  }));
  const isFirst = ({ next }: (typeof cases)[number]): boolean => next.kind === 'start' && !next.repairs;
  const { storm, excused } = withStorms(
    settings,
    record,
    look,
    new Set(cases.flatMap(({ node, next }) => (next.kind === 'leave' ? [] : node))),
    cases.filter(isFirst).map(({ node }) => node),
  );
  const inStorm = unpack(storm?.nodes ?? '');

  const starts: Review['starts'] = [];
  const standingOf = ({ node, fault, next }: (typeof cases)[number]): [Standing, string] => {
    if (next.kind !== 'start') return [next.kind === 'wait' ? 'mending' : 'left', next.why];
    if (inStorm.size > 0 && inStorm.has(keyOf(node))) return ['storm', 'a storm holds it back'];
    const known = before.get(node);
    if (!next.repairs && (known?.fault.rule !== fault.rule || known.standing === 'mending'))
      return ['seen', 'it has been seen once'];
    if (settings.observeOnly && !next.repairs) return ['observed', `the remedy would be ${next.remedy.name}`];
    if (look.isPaused) return ['waiting', 'the site is paused'];
    starts.push(next);
    const stop = stops.get(node);
    return stop ? ['left', stop] : ['mending', `${next.remedy.name} is starting`];
  };
  const faults = cases.map((one) => {
    const [standing, detail] = standingOf(one);
    return { node: one.node, fault: one.fault, standing, detail };
  });
  return { storm, excused, faults, starts };
}

/** A node that a remedy has is a case until that has ended, also while its fault cannot be seen. */
function casesIn({ faults, before, past, now }: Look): Map<string, Remedy['fault']> {
  const cases = new Map<string, Remedy['fault']>();
  for (const [node, fault] of faults) {
    const known = before.get(node)?.fault;
    const last = past.get(node)?.at(-1);
    const hasCleared = last?.outcome === 'mended' && (last.settleMs !== undefined || !last.fault.alert);
    const isSame = known?.rule === fault.rule && !(hasCleared && known.since <= last.at);
    cases.set(node, { ...fault, since: fault.since ?? (isSame ? known.since : now) });
  }
  for (const [node, remedies] of past) {
    const last = remedies.at(-1);
    if (last && (last.outcome === 'open' || holderAmong(remedies))) cases.set(node, last.fault);
  }
  return cases;
}

function withStorms(
  settings: RemediationSettings,
  record: Pick<RemediationRecord, 'storm' | 'excused'>,
  { now, past, topology }: Look,
  faulty: ReadonlySet<string>,
  fresh: readonly string[],
): Pick<RemediationRecord, 'storm' | 'excused'> {
  const isRecent = ({ fault, outcome }: PastRemedy): boolean =>
    outcome !== 'called-off' && fault.since > now - settings.storm.withinMs;
  const lately = [...past].flatMap(([node, remedies]) => (remedies.some(isRecent) ? node : []));
  const among = (ids: Iterable<string>, packed = ''): string[] => {
    const keys = unpack(packed);
    return keys.size > 0 ? [...ids].filter((id) => keys.has(keyOf(id))) : [];
  };
  const packed = (ids: Iterable<string>): string => pack([...new Set(ids)].sort().map((id) => [keyOf(id), 0]));
  const excused = new Set(among([...faulty, ...lately], record.excused));
  const heldBack = among(faulty, record.storm?.nodes);
  // While a storm is young, what comes after it is more of the same. Later it must not keep single faults unmended.
  const old = new Set(record.storm && record.storm.at <= now - settings.storm.withinMs ? heldBack : []);
  const recent = [...new Set([...fresh, ...lately])].filter((id) => !excused.has(id) && !old.has(id));
  const found =
    fresh.length > 0
      ? findStorm(
          settings.storm,
          topology,
          recent.flatMap((id) => topology.nodes.get(id) ?? []),
        )
      : undefined;
  const nodes = packed([...heldBack, ...(found?.ids.filter((id) => faulty.has(id)) ?? [])]);
  const storm = nodes ? { at: record.storm?.at ?? now, why: found?.why ?? record.storm?.why ?? '', nodes } : undefined;
  return { storm, excused: packed(excused) };
}
