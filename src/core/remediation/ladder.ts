// Which remedy comes next for a fault.
import { wasForced } from '../audit.js';
import { idFromToken } from '../ids.js';
import { isFinal, isRewound, type OperationRecord } from '../operation/record.js';
import { clip } from '../text.js';
import { nameOfRung, type Fault, type RemediationSettings } from './rules.js';

/** The rung after the last. It changes nothing, and holds the node for a person. */
export const HOLD = 'hold';
const HELD_FOR_A_PERSON = 'it is held for a person';

/** What makes an operation a remedy. */
export interface Remedy {
  node: string;
  fault: Fault & { since: number };
  /** Counted from 0. */
  rung: number;
  name: string;
  /** If it fails, another follows, and nobody need be told. */
  hasNext: boolean;
  /** What was tried before it, and what each showed. */
  tried: string[];
  /** How long the fault's alert must stay away. Without it, the checks alone decide. */
  settleMs?: number;
  /** Of a program. */
  timeoutMs?: number;
}

/** `called-off`: the fault had gone before it began. `stopped`: a person ended it. */
export type RemedyOutcome = 'open' | 'mended' | 'not-mended' | 'held' | 'called-off' | 'stopped';

export interface PastRemedy extends Remedy {
  id: string;
  outcome: RemedyOutcome;
  /** When it ended, or came to be held. */
  at: number;
  showed: string;
  /** A repair has taken its node: the next remedy, or else a person's. */
  wasTakenOver: boolean;
}

export type Next =
  | { kind: 'wait' | 'leave'; why: string }
  /** `repairs`: the remedy that holds the node. */
  | { kind: 'start'; remedy: Remedy; repairs?: string };

export function pastRemedyOf(record: OperationRecord): PastRemedy | undefined {
  const { id, remedy, changedAt, reason, nodes } = record;
  const cause = nodes.find((node) => node.id === remedy?.node)?.causes.at(-1);
  const wasTakenOver = nodes.some(({ phase }) => phase === 'moved');
  return (
    remedy && {
      ...remedy,
      hasNext: isFollowed(record),
      id,
      outcome: outcomeOf(record),
      at: changedAt,
      showed: cause?.detail ?? reason,
      wasTakenOver,
    }
  );
}

/** Whether the ladder goes on. It does not while a job may be running, or after the operation lost track of its node. */
export function isFollowed(record: OperationRecord): boolean {
  const mayBeRunning = record.nodes.some(({ causes }) => causes.some(({ unknown }) => unknown));
  return Boolean(record.remedy?.hasNext) && !isRewound(record) && !mayBeRunning;
}

function outcomeOf({ state, audit, isCalledOff }: OperationRecord): RemedyOutcome {
  if (state === 'Completed') return 'mended';
  if (state === 'Held') return 'held';
  if (!isFinal(state)) return 'open';
  if (isCalledOff) return 'called-off';
  return state === 'Cancelled' || wasForced(audit) ? 'stopped' : 'not-mended';
}

/** A later one may have failed before it took the node over. */
export function holderAmong(past: readonly PastRemedy[]): PastRemedy | undefined {
  return past.findLast(({ outcome }) => outcome === 'held');
}

/** `past` is the node's record, oldest first. `mustStop` is why nothing more may be tried. */
export function nextRemedy(
  { rules, rememberMs, settleMs }: Pick<RemediationSettings, 'rules' | 'rememberMs' | 'settleMs'>,
  { node, fault }: Pick<Remedy, 'node' | 'fault'>,
  past: readonly PastRemedy[],
  now: number,
  mustStop?: string,
): Next {
  const last = past.at(-1);
  const open = past.findLast(({ outcome }) => outcome === 'open');
  if (open) return { kind: 'wait', why: `${open.name} is under way, as ${open.id}` };
  const holder = holderAmong(past);
  if (holder && !holder.hasNext) return { kind: 'leave', why: `${HELD_FOR_A_PERSON}, by ${holder.id}` };

  const rule = rules.find(({ name }) => name === fault.rule);
  const isOld = last !== undefined && fault.since <= last.at;
  if (isOld && (last.outcome === 'stopped' || last.wasTakenOver))
    return { kind: 'leave', why: `a person ended ${last.id}` };
  if (isOld && last.outcome === 'not-mended' && last.name === HOLD)
    return { kind: 'leave', why: `it could not be held: ${last.showed}` };
  if (isOld && last.outcome === 'mended' && rule?.latches && fault.alert && last.fault.rule === fault.rule)
    return { kind: 'leave', why: `${last.name} has mended it, and its alert has yet to be cleared` };

  // All rules count, so that two faults which take turns cannot have a node restarted for ever.
  const counted = past.filter(
    ({ outcome, at, name }) =>
      outcome !== 'called-off' && name !== HOLD && (at > now - rememberMs || at >= fault.since),
  );
  const ladder = mustStop ? [] : (rule?.ladder ?? []);
  const rung = ladder[counted.length];
  const tried = counted.map(({ name, outcome, showed }) =>
    clip(`${name} (${outcome === 'mended' ? 'the fault came back' : showed})`, 240),
  );
  const remedy: Remedy = {
    ...{ node, fault, rung: counted.length, tried: [...tried, ...(mustStop ? [clip(mustStop, 240)] : [])] },
    name: rung ? nameOfRung(rung) : HOLD,
    hasNext: counted.length + 1 < ladder.length,
    settleMs: fault.alert && !rule?.latches ? settleMs : undefined,
    timeoutMs: typeof rung === 'object' ? rung.timeoutMs : undefined,
  };
  return { kind: 'start', remedy, repairs: holder?.id };
}

/** Of the `why` that `nextRemedy` gave for leaving a node, which is all that remediation keeps. */
export function isHeldForAPerson(why: string): boolean {
  return why.startsWith(HELD_FOR_A_PERSON);
}

/** For the person who gets the node. */
export function describeLadder({ fault, tried }: Remedy): string {
  return `The fault is "${fault.text}"${tried.length > 0 ? `. Tried before: ${tried.join('; ')}` : ''}`;
}

/** Each remedy's id follows from the one before it, so that however many servers see a fault, one remedy starts. */
export function remedyIdAfter(node: string, previous = ''): string {
  return idFromToken('remedy', JSON.stringify([node, previous]));
}
