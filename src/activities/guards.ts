import { setTimeout as sleep } from 'node:timers/promises';
import { findMissedOpening, ownCalendar } from '../app/calendar.js';
import type { Drivers } from '../app/drivers.js';
import { findReasonToCallOff, isStillAlerting } from '../app/faults.js';
import { findMissingGuard, guardsFor, removeLateMarks, signersFor, withEachGuard } from '../app/marks.js';
import { askGuards, healthSources, readHealth } from '../app/site-reads.js';
import { useOf } from '../app/use.js';
import type { Patience } from '../core/drain/patience.js';
import type { DrainCommitment } from '../core/drain/terms.js';
import { weighHold } from '../core/drain/weigh.js';
import { notBootedSince } from '../core/operation/boots.js';
import type { GuardsSeen } from '../core/operation/drain.js';
import { USERS_NAMED } from '../core/operation/evictions.js';
import type { OperationRef } from '../core/operation/input.js';
import type { HealthSeen, MarksSeen } from '../core/operation/release.js';
import type { Remedy } from '../core/remediation/ladder.js';
import { OUT_OF_REACH } from '../core/remediation/rules.js';
import {
  errorsIn,
  evictableUsers,
  markedByOthers,
  noteOn,
  openingsIn,
  stillMarked,
  unguarded,
  type GuardAnswer,
  type Note,
} from '../core/site/guarding.js';
import { alertsSince, describeAlert } from '../core/site/health.js';
import type { NodeRef } from '../core/site/node.js';
import { findStrangers } from '../core/site/strangers.js';
import { messageOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import type { CheckWanted, Guard } from '../drivers/guards/guard.js';
import { refuseIfReset, createWantedCheck } from './current-run.js';
import { lookingTwiceIf, poll, type PollOptions, type WithDigest } from './poll.js';

const MAY_HAVE_FROZEN_MS = 10_000;
/** Of two namespaces that have marked at the same moment, the first to look again gives way, at a time left to chance. */
const GIVE_WAY_MS_MAX = 4000;

interface Subject<Node = NodeRef> {
  ref: OperationRef;
  nodes: Node[];
}

export interface DrainSubject extends Subject {
  namesUsers?: true;
  /** One that may still be called off. */
  remedy?: Remedy;
  /** The opening of the calendar that the drain aims at. */
  aimAt?: number;
  /** For second thoughts. */
  patient?: { patience: Patience; hold: DrainCommitment };
}

export interface GuardActivities {
  /** Resolves to the nodes that cannot be booked. */
  bookNodes(ref: OperationRef, nodes: NodeRef[], from: number): Promise<Note[]>;
  guardNodes(ref: OperationRef, nodes: NodeRef[]): Promise<void>;
  adoptDrain(ref: OperationRef, nodes: NodeRef[], reason: string, isMended: boolean): Promise<void>;
  evictUsers(ref: OperationRef, nodes: NodeRef[]): Promise<void>;
  /** Removes the marks of these operations, and nobody else's. */
  releaseNodes(ref: OperationRef, nodes: NodeRef[], owners: string[]): Promise<void>;
  lookAtGuards(subject: DrainSubject, polling?: PollOptions): Promise<GuardsSeen & WithDigest>;
  /** Finds the nodes with an alert that they lacked at the grant, or that are still to boot. */
  lookAtHealth(
    subject: Subject<NodeRef & { knownAlerts?: string; oldBoots?: string }> & { remedy?: Remedy },
    polling?: PollOptions,
  ): Promise<HealthSeen & WithDigest>;
  lookAtMarks(subject: Subject, polling?: PollOptions): Promise<MarksSeen & WithDigest>;
}

export function createGuardActivities(drivers: Drivers): GuardActivities {
  // A predecessor may have used guards that this operation skips.
  const guardsToClear = (ref: OperationRef): readonly Guard[] =>
    ref.predecessors.length > 0 ? drivers.guards : guardsFor(drivers, ref);

  async function write(
    ref: OperationRef,
    guards: readonly Guard[],
    act: (guard: Guard, checkWanted: CheckWanted) => Promise<void>,
  ): Promise<void> {
    refuseIfReset(ref);
    const checkWanted = createWantedCheck(drivers.temporal);
    await checkWanted();
    await withEachGuard(guards, (guard) => act(guard, checkWanted));
  }

  async function mark(ref: OperationRef, nodes: NodeRef[], act: Parameters<typeof write>[2]): Promise<void> {
    const startedAt = Date.now();
    try {
      await write(ref, guardsFor(drivers, ref), act);
    } finally {
      // A worker may also freeze between its last check and the write.
      if (Date.now() - startedAt > MAY_HAVE_FROZEN_MS) await removeLateMarks(drivers, ref, nodes);
    }
  }

  return {
    async guardNodes(ref, nodes) {
      if (ref.skipSafeguarding)
        await write(ref, signersFor(drivers, ref), async (guard, check) => guard.sign?.(ref.id, nodes, check));
      // A stranger may have come since the grant. The look that follows says so.
      else if (findStrangers(nodes, await askGuards(drivers.guards, ref.id, nodes))) return;
      await mark(ref, nodes, (guard, check) => guard.guard(ref.id, nodes, check));
    },

    async bookNodes(ref, nodes, from) {
      const refused: Note[] = [];
      await mark(ref, nodes, async (guard, check) => {
        for (const { id, note } of (await guard.book?.(ref.id, nodes, from, check)) ?? [])
          refused.push(noteOn(id, [`${guard.name}: ${note}`]));
      });
      return refused;
    },

    adoptDrain: (ref, nodes, reason, isMended) =>
      mark(ref, nodes, async (guard, check) => guard.adoptDrain?.(ref.id, nodes, { reason, isMended }, check)),

    evictUsers: (ref, nodes) =>
      write(ref, guardsFor(drivers, ref), (guard, check) => guard.evict(ref.id, nodes, check)),

    releaseNodes: (ref, nodes, owners) =>
      write(ref, [...new Set([...guardsToClear(ref), ...signersFor(drivers, ref)])], async (guard, check) => {
        for (const owner of owners) await guard.release(owner, nodes, check);
      }),

    lookAtGuards({ ref, nodes, namesUsers, patient, aimAt, remedy }, polling) {
      refuseIfReset(ref);
      const missingGuard = findMissingGuard(drivers, ref);
      const calendarNow = ownCalendar(drivers, ref.id);
      const look = async (): Promise<GuardsSeen> => {
        const ask = (): Promise<GuardAnswer[]> => askGuards(guardsFor(drivers, ref), ref.id, nodes);
        let answers = await ask();
        if (findStrangers(nodes, answers)) answers = await sleep(Math.random() * GIVE_WAY_MS_MAX).then(ask);
        const seen: GuardsSeen = {
          stranger: findStrangers(nodes, answers),
          unguarded: unguarded(nodes, answers),
          openings: openingsIn(nodes, answers),
          missingGuard,
          closed: await findMissedOpening(
            drivers,
            nodes.map(({ id }) => id),
            aimAt,
          ),
        };
        if (errorsIn(answers).length > 0) return seen;
        if (remedy) seen.calledOff = await findReasonToCallOff(drivers, remedy, false).catch(() => undefined);
        if (namesUsers) seen.evictable = evictableUsers(nodes, answers).slice(0, USERS_NAMED);
        if (patient) {
          const use = useOf(drivers.guards, answers, nodes, patient.patience.gpusPerTray, siteTime());
          seen.isTooDear =
            weighHold({ ...use, calendar: await calendarNow() }, patient, siteTime()).action === 'give-back';
        }
        return seen;
      };
      return poll(
        polling,
        lookingTwiceIf(({ isTooDear }) => Boolean(isTooDear), look),
        (seen) =>
          seen.unguarded.length === 0 || Boolean(missingGuard ?? seen.closed ?? seen.calledOff ?? seen.isTooDear),
      );
    },

    lookAtHealth({ ref, nodes, remedy }, polling) {
      refuseIfReset(ref);
      const missingGuard = findMissingGuard(drivers, ref);
      const look = async (): Promise<HealthSeen> => {
        try {
          const { alerts, answers } = await readHealth(healthSources(drivers), ref.id, nodes);
          const isFaulty = remedy?.settleMs !== undefined && (await isStillAlerting(drivers, remedy));
          const unmended = (id: string): string[] => [
            ...(isFaulty ? ['its fault is still there'] : []),
            ...(alerts.get(id) ?? []).filter((alert) => OUT_OF_REACH.includes(alert.id)).map(describeAlert),
          ];
          const news = nodes.map(({ id, knownAlerts, oldBoots }) =>
            noteOn(id, [
              ...alertsSince(knownAlerts, alerts.get(id) ?? []).map(describeAlert),
              ...notBootedSince(oldBoots, id, answers),
              ...(id === remedy?.node ? unmended(id) : []),
            ]),
          );
          return { unwell: news.filter(({ note }) => note !== ''), missingGuard };
        } catch (error) {
          return {
            unwell: nodes.map(({ id }) => noteOn(id, [`its health cannot be read: ${messageOf(error)}`])),
            missingGuard,
          };
        }
      };
      return poll(polling, look, ({ unwell }) => unwell.length === 0 || missingGuard !== undefined);
    },

    lookAtMarks({ ref, nodes }, polling) {
      refuseIfReset(ref);
      const missingGuard = findMissingGuard(drivers, ref);
      const look = async (): Promise<MarksSeen> => {
        const [own = [], ...theirs] = await Promise.all(
          [ref.id, ...ref.predecessors].map((id) => askGuards(guardsToClear(ref), id, nodes)),
        );
        const marked = stillMarked(nodes, [...own, ...theirs.flat()], !ref.skipSafeguarding);
        return { marked, others: markedByOthers(nodes, own), missingGuard };
      };
      return poll(polling, look, ({ marked }) => marked.length === 0 || missingGuard !== undefined);
    },
  };
}
