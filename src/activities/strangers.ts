import type { Drivers } from '../app/drivers.js';
import { askGuards } from '../app/site-reads.js';
import type { Assessment } from '../core/operation/admit.js';
import { impactedNodes, stillListed } from '../core/request/scope.js';
import { errorsIn } from '../core/site/guarding.js';
import { findStrangers } from '../core/site/strangers.js';
import { clip, messageOf } from '../core/text.js';
import type { AssessActivities, AssessmentRequest } from './assess.js';
import { poll } from './poll.js';

/** The same assessment, by which an operation also waits while a stranger has marked any node that it impacts. */
export function waitingForStrangers(drivers: Drivers, { assess }: AssessActivities): AssessActivities {
  async function readStrangers({ ticket, selection }: AssessmentRequest): Promise<string | undefined> {
    // The assessment has just read the racks afresh, where that matters.
    const topology = await drivers.inventory.topology();
    const impact = impactedNodes(topology, {
      scope: stillListed(topology, selection.scope),
      extraSafeguardNodes: stillListed(topology, selection.extraSafeguardNodes),
    });
    const answers = await askGuards(drivers.guards, ticket.id, impact);
    const [error] = errorsIn(answers);
    if (error) throw new Error(error);
    return findStrangers(impact, answers);
  }

  async function look(question: AssessmentRequest): Promise<Assessment> {
    const found = await assess(question);
    if (!mustAsk(question, found)) return found;
    try {
      const problem = await readStrangers(question);
      if (!problem) return found;
      return { kind: 'unready', unwell: [], problem, givesWay: question.at === 'mutation' || undefined };
    } catch (error) {
      return { kind: 'unready', unwell: [], problem: clip(messageOf(error), 2000) };
    }
  }

  return {
    assess: (question, polling) =>
      poll(
        polling,
        () => look(question),
        ({ kind }) => kind !== 'unready',
      ),
  };
}

function mustAsk({ at, ticket }: AssessmentRequest, found: Assessment): boolean {
  // Work that skips safeguarding has no drain, in which it would see a stranger who came at the same moment.
  if (at === 'mutation') return ticket.skipSafeguarding && (found.kind === 'ready' || found.kind === 'changed');
  // A stranger's restarts look like sickness.
  return found.kind === 'ready' || (found.kind === 'unready' && found.unwell.length > 0);
}
