import type { Drivers } from '../app/drivers.js';
import { askGuards, healthSources, readHealth } from '../app/site-reads.js';
import type { MarksSeen } from '../core/operation/release.js';
import {
  markedByOthers,
  notBootedSince,
  noteOn,
  stillMarked,
  unguarded,
  type Note,
  type Unguarded,
} from '../core/site/guarding.js';
import { alertsSince, describeAlert } from '../core/site/health.js';
import type { NodeRef } from '../core/site/node.js';
import { clip, messageOf } from '../core/text.js';
import type { Guard } from '../drivers/guards/guard.js';
import { refuseIfReset, type OperationRef } from './current-run.js';
import { poll, type PollOptions, type WithDigest } from './poll.js';

interface Subject<Node = NodeRef> {
  ticket: OperationRef;
  nodes: Node[];
}

export interface GuardActivities {
  guardNodes(ticket: OperationRef, nodes: NodeRef[]): Promise<void>;
  evictUsers(ticket: OperationRef, nodes: NodeRef[]): Promise<void>;
  /** Removes the marks of these operations, and nobody else's. */
  releaseNodes(ticket: OperationRef, nodes: NodeRef[], owners: string[]): Promise<void>;
  lookAtGuards(subject: Subject, polling?: PollOptions): Promise<{ unguarded: Unguarded[] } & WithDigest>;
  /** Finds the nodes with an alert that they lacked at the grant, or that are still to boot. */
  lookAtHealth(
    subject: Subject<NodeRef & { baseline?: string; oldBoots?: string }>,
    polling?: PollOptions,
  ): Promise<{ unwell: Note[] } & WithDigest>;
  lookAtMarks(subject: Subject, polling?: PollOptions): Promise<MarksSeen & WithDigest>;
}

export function createGuardActivities(drivers: Drivers): GuardActivities {
  const guardsFor = (ticket: OperationRef): Guard[] => {
    refuseIfReset(ticket);
    return drivers.guards.filter((guard) => guard.marksWithoutDraining || !ticket.skipSafeguarding);
  };
  // A predecessor may have used guards that this operation skips.
  const guardsToClear = (ticket: OperationRef): readonly Guard[] => {
    const own = guardsFor(ticket);
    return ticket.predecessors.length > 0 ? drivers.guards : own;
  };

  return {
    guardNodes: (ticket, nodes) => withEach(guardsFor(ticket), (guard) => guard.guard(ticket.id, nodes)),

    evictUsers: (ticket, nodes) => withEach(guardsFor(ticket), (guard) => guard.evict(ticket.id, nodes)),

    releaseNodes: (ticket, nodes, owners) =>
      withEach(guardsToClear(ticket), async (guard) => {
        for (const owner of owners) await guard.release(owner, nodes);
      }),

    lookAtGuards({ ticket, nodes }, polling) {
      const guards = guardsFor(ticket);
      const look = async (): Promise<{ unguarded: Unguarded[] }> => ({
        unguarded: unguarded(nodes, await askGuards(guards, ticket.id, nodes)),
      });
      return poll(polling, look, (sight) => sight.unguarded.length === 0);
    },

    lookAtHealth({ ticket, nodes }, polling) {
      refuseIfReset(ticket);
      const look = async (): Promise<{ unwell: Note[] }> => {
        try {
          const { alerts, answers } = await readHealth(healthSources(drivers), ticket.id, nodes);
          const news = nodes.map(({ id, baseline, oldBoots }) =>
            noteOn(id, [
              ...alertsSince(baseline, alerts.get(id) ?? []).map(describeAlert),
              ...notBootedSince(oldBoots, id, answers),
            ]),
          );
          return { unwell: news.filter(({ note }) => note !== '') };
        } catch (error) {
          return { unwell: nodes.map(({ id }) => noteOn(id, [`its health cannot be read: ${messageOf(error)}`])) };
        }
      };
      return poll(polling, look, ({ unwell }) => unwell.length === 0);
    },

    lookAtMarks({ ticket, nodes }, polling) {
      const guards = guardsToClear(ticket);
      const look = async (): Promise<MarksSeen> => {
        const [own = [], ...theirs] = await Promise.all(
          [ticket.id, ...ticket.predecessors].map((id) => askGuards(guards, id, nodes)),
        );
        return { marked: stillMarked(nodes, [...own, ...theirs.flat()]), others: markedByOthers(nodes, own) };
      };
      return poll(polling, look, ({ marked }) => marked.length === 0);
    },
  };
}

/** One guard's failure must not keep the others from their work, nor end the activity while they are at it. */
async function withEach(guards: readonly Guard[], act: (guard: Guard) => Promise<void>): Promise<void> {
  const outcomes = await Promise.all(
    guards.map((guard) =>
      act(guard).then(
        () => [],
        (error: unknown) => [`${guard.name}: ${messageOf(error)}`],
      ),
    ),
  );
  const errors = outcomes.flat();
  if (errors.length > 0) throw new Error(clip(errors.join('; '), 200));
}
