// Operations that mnme asks for in its own words. They go in by the front door, and pass every check that a person's must.
import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { REMEDY_ORIGIN } from '../app/faults.js';
import { startOperation } from '../app/start-operation.js';
import { LIMITS } from '../core/limits.js';
import type { OperationInput } from '../core/operation/input.js';
import { asAccepted } from '../core/record/sights.js';
import { Refusal } from '../core/refusal.js';
import { HOLD, type Remedy } from '../core/remediation/ladder.js';
import type { ActivityRequest, Request } from '../core/request/request.js';
import { scopeOf } from '../core/request/scope.js';
import type { SiteNode } from '../core/site/node.js';
import { log } from '../drivers/log.js';
import type { Backend } from './backend.js';
import { prepare } from './schedule.js';

const REMEDY_WORK: Record<string, ActivityRequest[]> = {
  restart: [{ kind: 'power' }],
  'hard-restart': [{ kind: 'power', isHard: true }],
  reflash: [{ kind: 'firmware', manifest: '', components: [], force: true }],
};

/** It waits for jobs for as long as any request may, and evicts none. */
export function requestFor(node: SiteNode, more: Partial<Request>): Request {
  return {
    ...{ scope: scopeOf([node]), extraSafeguardNodes: scopeOf([]), activities: [], reason: '', repairs: [] },
    ...{
      drain: 'now',
      graceSeconds: LIMITS.graceSeconds,
      onGraceExpiry: 'fail',
      ignoredHealthAlertClassifications: [],
    },
    ...{ dangerSkipSafeguarding: false, dangerSkipConflictExclusion: false, releaseOnFailure: false },
    ...more,
  };
}

/** Resolves also if that id has been started before. */
export async function startOnce(backend: Backend, input: OperationInput, origin: string): Promise<void> {
  try {
    await startOperation(backend.temporal, input, { origin });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    return void (await backend.follower.readOperation(input.id));
  }
  await backend.follower.noteAccepted(asAccepted(input, { origin }));
  log.info({ operationId: input.id, caller: input.accepted.caller.name }, 'accepted');
}

export async function startRemedy(backend: Backend, id: string, remedy: Remedy, repairs?: string): Promise<void> {
  const node = (await backend.inventory.topology()).nodes.get(remedy.node);
  if (!node) throw new Refusal('NOT_FOUND', 'it has left the inventory');
  const rule = backend.remediation?.rules.find(({ name }) => name === remedy.fault.rule);
  const request = requestFor(node, {
    activities: REMEDY_WORK[remedy.name] ?? [],
    reason: remedy.fault.text,
    repairs: repairs ? [repairs] : [],
    // Work that has booked the node would otherwise change it while it is faulty, and then hold it for a person.
    priority: 'urgent',
    ignoreWindows: rule?.ignoreWindows || remedy.name === HOLD || undefined,
  });
  const caller = { name: `rule ${remedy.fault.rule}`, verified: true };
  await startOnce(backend, await prepare(backend, id, request, caller, { remedy }), REMEDY_ORIGIN);
}
