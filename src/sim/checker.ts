import type { Mutation, SiteEvent } from './record.js';

/** What admins asked for, which the site cannot see. All ids are operations'. */
export interface Allowances {
  skippedSafeguarding?: readonly string[];
  skippedExclusion?: readonly string[];
  /** Work on a retired tray's domain goes on under their marks. */
  retirements?: readonly string[];
  /** They displace work that is only draining, whose mark may then come after theirs. */
  urgent?: readonly string[];
  /** For each repair, the held operations whose nodes it may take over. */
  repairs?: Readonly<Record<string, readonly string[]>>;
  /** Who asked for each version, where no two did. Otherwise a change counts as the newest mark's. */
  authors?: Readonly<Record<string, string>>;
  /** How often an admin told each operation to try again. */
  retries?: Readonly<Record<string, number>>;
  /** Operations that may still have marks at the end of the record. */
  held?: readonly string[];
  /** The most trays that may be marked at once. */
  budget?: number;
}

export interface Violation {
  rule: 'P1' | 'P2' | 'P3' | 'P5' | 'P6' | 'mid-flash' | 'one-shelf' | 'budget';
  message: string;
}

type Rule = (record: readonly SiteEvent[], allowances: Allowances) => Iterable<Violation>;

/** Judges a site's record once its operations have ended or are held. An empty list means the promises were kept. */
export function checkRecord(record: readonly SiteEvent[], allowances: Allowances = {}): Violation[] {
  const rules: Rule[] = [nothingInUse, oneHolder, nothingRepeated, powerIsSteady, othersSurvive, withinBudget];
  return rules.flatMap((rule) => [...rule(record, allowances)]);
}

export function peakMarkedTrays(record: readonly SiteEvent[]): number {
  const marks = new Map<string, number>();
  let peak = 0;
  for (const event of record) {
    if (!('operation' in event) || event.nodeKind !== 'compute') continue;
    const amount = (marks.get(event.node) ?? 0) + (event.type === 'mark-placed' ? 1 : -1);
    if (amount > 0) marks.set(event.node, amount);
    else marks.delete(event.node);
    peak = Math.max(peak, marks.size);
  }
  return peak;
}

/** Nothing can see a node that another tool opens between the last look at it and the call to RMS. */
export const UNSEEN_MS = 3000;

function* nothingInUse(
  record: readonly SiteEvent[],
  { skippedSafeguarding, retirements = [] }: Allowances,
): Iterable<Violation> {
  const openedAt = new Map<string, number>();
  /** A node is still the operation's whose mark was lifted, until some mark is placed there. */
  const liftedFrom = new Map<string, string[]>();
  const marks = new Set<string>();
  for (const event of record) {
    const lifted = liftedFrom.get(event.node) ?? [];
    if (event.type === 'mark-placed') marks.add(`${event.operation} ${event.node}`);
    else if ('operation' in event) marks.delete(`${event.operation} ${event.node}`);
    if (event.type === 'mark-placed') liftedFrom.delete(event.node);
    if (event.type === 'mark-lifted') {
      openedAt.set(event.node, event.at);
      liftedFrom.set(event.node, [...lifted, event.operation]);
    }
    if (event.type !== 'mutation') continue;
    if (isBy({ ...event, operations: [...event.operations, ...lifted] }, skippedSafeguarding)) continue;
    const couldBeSeen = (id: string): boolean => event.at - (openedAt.get(id) ?? -Infinity) > UNSEEN_MS;
    // With its mark gone from the changed node, the site could not tell whose marks to look for on the others.
    const authors = [...retirements, ...(couldBeSeen(event.node) ? [] : lifted)];
    const lacksMark = (id: string): boolean => !authors.some((author) => marks.has(`${author} ${id}`));
    const [inUse, unmarked] = [event.inUse.filter(couldBeSeen), event.unmarked.filter(couldBeSeen).filter(lacksMark)];
    if (inUse.length > 0) yield { rule: 'P1', message: `${describe(event)} began with tenants on ${inUse}` };
    if (unmarked.length > 0) yield { rule: 'P1', message: `${describe(event)} began with no mark on ${unmarked}` };
  }
}

interface Mark {
  operation: string;
  /** A mark that another tool has lifted keeps its place. */
  isLifted?: boolean;
  hasChangedNode?: boolean;
}

/**
 * A mark may join another, as when a drain is handed over. The node is then the newer one's, so the older must have no job
 * running at that moment, and may flash nothing while both are there. Work that an urgent operation has displaced counts
 * as the older, whenever its mark came. Also finds the marks that are left at the end.
 */
function* oneHolder(record: readonly SiteEvent[], allowances: Allowances): Iterable<Violation> {
  const { skippedExclusion = [], urgent = [], repairs = {}, held = [], authors = {} } = allowances;
  const mayJoin = (one: string, other: string): boolean =>
    skippedExclusion.includes(one) || (repairs[one]?.includes(other) ?? false);
  const clash = (one: string, other: string): boolean => one !== other && !mayJoin(one, other) && !mayJoin(other, one);
  const displaces = (one: string, other: string): boolean => urgent.includes(one) && !urgent.includes(other);
  /** Oldest first. */
  const marks = new Map<string, Mark[]>();
  const ownersOf = (node: string): string[] =>
    (marks.get(node) ?? []).filter(({ isLifted }) => !isLifted).map(({ operation }) => operation);
  const jobs = new Map<string, string>();

  for (const event of record) {
    const present = marks.get(event.node) ?? [];
    const own = present.find(({ operation }) => 'operation' in event && operation === event.operation);
    if (event.type === 'job-ended') jobs.delete(event.jobId);
    if (event.type === 'mark-removed')
      marks.set(
        event.node,
        present.filter((mark) => mark !== own),
      );
    if (own) own.isLifted = event.type === 'mark-lifted';
    if (event.type === 'mark-placed' && !own) {
      const { operation } = event;
      const atWork = ownersOf(event.node).filter(
        (other) => clash(operation, other) && [...jobs.values()].includes(other),
      );
      const isDisplaced = atWork.length > 0 && atWork.every((other) => displaces(other, operation));
      for (const other of isDisplaced ? [] : atWork)
        yield { rule: 'P2', message: `${operation} marked ${event.node} while ${other} was at work` };
      marks.set(event.node, isDisplaced ? [{ operation }, ...present] : [...present, { operation }]);
    }
    if (event.type !== 'mutation') continue;
    const named = authors[event.version ?? ''];
    const author = named ?? ownersOf(event.node).findLast((id) => !skippedExclusion.includes(id));
    if (!author) continue;
    if (event.jobId && (named || ownersOf(event.node).length === 1 || !isBy(event, skippedExclusion)))
      jobs.set(event.jobId, author);
    const displaced = present.filter((mark) => displaces(author, mark.operation) && !mark.hasChangedNode);
    marks.set(event.node, [...new Set([...displaced, ...present])]);
    for (const mark of present) mark.hasChangedNode ||= mark.operation === named;
    const owners = ownersOf(event.node);
    const newer = owners.includes(author) ? owners.slice(owners.indexOf(author)) : [];
    for (const other of newer.filter((owner) => clash(author, owner)))
      yield { rule: 'P2', message: `${author} changed ${event.node} while ${other} had it` };
  }
  for (const node of marks.keys()) {
    for (const operation of ownersOf(node)) {
      if (!held.includes(operation)) yield { rule: 'P5', message: `${operation} left its mark on ${node}` };
    }
  }
}

/**
 * Each operation may do each thing to a node once, and once more for each retry. Where marks overlap the site cannot
 * tell whose a mutation was, so it is a repeat only if there is no way to share the mutations out.
 */
function* nothingRepeated(record: readonly SiteEvent[], { retries = {} }: Allowances): Iterable<Violation> {
  const turns = new Map<string, Mutation>();
  const turnsFor = ({ operations, node, kind, version, image = '', isRefused }: Mutation): string[] =>
    operations.length === 0
      ? [`${node} ${kind} to ${version}`]
      : operations.flatMap((id) => {
          // A refused power-on leaves the host off, so a retry has to switch it on before it can start afresh.
          const perRetry = isRefused && kind === 'power-on' ? 2 : 1;
          const length = 1 + perRetry * (retries[id] ?? 0);
          return Array.from({ length }, (_, n) => `${node} ${kind} ${image} ${id} ${n}`);
        });
  const takeTurn = (mutation: Mutation, tried: Set<string>): boolean =>
    turnsFor(mutation).some((turn) => {
      if (tried.has(turn)) return false;
      const taker = turns.get(turn);
      if (taker && !takeTurn(taker, tried.add(turn))) return false;
      turns.set(turn, mutation);
      return true;
    });

  for (const event of record) {
    // Configuring a fabric is safe to repeat. Without marks, only a second flash of one version shows as a repeat.
    if (event.type !== 'mutation' || event.kind === 'fabric') continue;
    if (event.operations.length === 0 && event.version === undefined) continue;
    if (!takeTurn(event, new Set())) yield { rule: 'P3', message: `${describe(event)} was a repeat` };
  }
}

/** Nothing that is being flashed may have its power disturbed, directly or through its rack's shelves. */
function* powerIsSteady(record: readonly SiteEvent[], { skippedExclusion }: Allowances): Iterable<Violation> {
  const flashing = new Map<string, Mutation>();
  for (const event of record) {
    if (event.type === 'job-ended') flashing.delete(event.jobId);
    if (event.type !== 'mutation' || event.kind === 'fabric') continue;
    const isShelf = event.nodeKind === 'power_shelf';
    for (const flash of flashing.values()) {
      if (flash.rack !== event.rack) continue;
      const besideShelf = flash.nodeKind === 'power_shelf';
      const cutsPower = isShelf || (event.jobId === undefined && event.node === flash.node);
      if (!cutsPower && (!besideShelf || isBy(event, skippedExclusion))) continue;
      const rule = isShelf && besideShelf && event.jobId !== undefined ? 'one-shelf' : 'mid-flash';
      yield { rule, message: `${describe(event)} began during ${describe(flash)}` };
    }
    if (event.jobId !== undefined) flashing.set(event.jobId, event);
  }
}

function* othersSurvive(record: readonly SiteEvent[]): Iterable<Violation> {
  for (const event of record) {
    if (event.type !== 'foreign-report-removed') continue;
    yield { rule: 'P6', message: `the report of ${event.source} was removed from ${event.node}` };
  }
}

function* withinBudget(record: readonly SiteEvent[], { budget = Infinity }: Allowances): Iterable<Violation> {
  const peak = peakMarkedTrays(record);
  if (peak > budget)
    yield { rule: 'budget', message: `${peak} trays were marked at once, and the budget is ${budget}` };
}

function isBy({ operations }: Mutation, ids: readonly string[] = []): boolean {
  return operations.some((id) => ids.includes(id));
}

function describe({ kind, node, operations }: Mutation): string {
  return `${kind} on ${node}${operations.length > 0 ? ` by ${operations.join(' or ')}` : ''}`;
}
