import { randomUUID } from 'node:crypto';
import { statementQuery } from '../app/messages/operation.js';
import { findDown } from '../app/site-reads.js';
import { idFromToken, startOperation } from '../app/start-operation.js';
import type { Caller } from '../core/audit.js';
import { workflowIdOf } from '../core/names.js';
import { FORMAT, type OperationInput } from '../core/operation/input.js';
import { objectionToRepairing } from '../core/operation/orders.js';
import { promiseChecks } from '../core/operation/promised-checks.js';
import { inPhase } from '../core/operation/record.js';
import { Refusal } from '../core/refusal.js';
import { inFabricWork } from '../core/request/activities.js';
import { bypassesOf, valuesOf } from '../core/request/audit.js';
import { chooseDrain } from '../core/request/drain-choice.js';
import { refuseTooManyInstalls } from '../core/request/plan-image.js';
import { fabricsOf, planWork } from '../core/request/plan-work.js';
import { storedBytes, type Request } from '../core/request/request.js';
import { impactedNodes, scopeOf, type ImpactedNode } from '../core/request/scope.js';
import { chooseTargets } from '../core/request/targets.js';
import { refuseParts } from '../core/request/wholes.js';
import { activitiesOf, isMending, type Work, type Mending } from '../core/request/work.js';
import { describeOverBudget, traysLimit } from '../core/site/budget.js';
import type { SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import { acceptOnce } from './accept.js';
import type { Access } from './access.js';
import type { Backend } from './backend.js';
import { orUnavailable } from './service.js';
import { checkCalendar, groupMisfit } from './site-limits.js';

/** Temporal refuses a payload past 2 MiB. */
const INPUT_BYTES_MAX = 1_900_000;

/** Accepts a request, or finds that its token has been accepted before, and returns the operation's id. */
export async function schedule(backend: Backend, request: Request, token: string, visitor: Access): Promise<string> {
  requireBypassRole(request, visitor);
  const id = idFromToken('token', token || randomUUID());
  await acceptOnce(backend, { id, workflowId: workflowIdOf(id), token, request }, async (fingerprint) => {
    const input = await prepare(backend, id, request, visitor.caller);
    await backend.intake.admit(
      () => startOperation(backend.temporal, input, { fingerprint }),
      () => takenUp(backend, id),
    );
    log.info({ operationId: id, caller: visitor.caller.name }, 'accepted');
    return input;
  });
  return id;
}

/** Any query waits for the workflow's first task. With no worker about, requests are still accepted, only slowly. */
function takenUp({ temporal }: Backend, id: string): Promise<unknown> {
  return temporal.withDeadline(Date.now() + 3000, () =>
    temporal.workflow.getHandle(workflowIdOf(id)).query(statementQuery),
  );
}

export function requireBypassRole(request: Omit<Request, 'activities'>, visitor: Access): void {
  const bypasses = Object.keys(bypassesOf(request));
  if (bypasses.length > 0) visitor.require('bypass', bypasses.join(' with '));
}

/** Every check that a request must pass, for a plan as for the real thing. */
export async function prepare(
  backend: Backend,
  id: string,
  { activities, ...sent }: Request,
  caller: Caller,
  mending: Mending = {},
): Promise<OperationInput> {
  backend.requireSiteFile();
  const at = siteTime();
  if (at >= (sent.expireTime ?? Infinity)) throw new Refusal('INVALID_ARGUMENT', 'expire_time: it has already passed');
  const topology = await orUnavailable(backend.inventory.topology());
  const isNarrowed = Boolean(sent.where ?? sent.exclude?.length);
  const request = isNarrowed ? { ...sent, scope: scopeOf(chooseTargets(topology, sent)) } : sent;
  const selection = { ...request, withRetired: (mending.retires ?? mending.reinstates) && (true as const) };
  const reach = impactedNodes(topology, selection);
  const targetsIn = (nodes: readonly ImpactedNode[]): SiteNode[] =>
    nodes.flatMap(({ id, target }) => (target && topology.nodes.get(id)) || []);
  const work: Work = sent.takeSeconds
    ? { take: { forMs: sent.takeSeconds * 1000 }, skipped: [] }
    : {
        ...(isMending(mending) && activities.length === 0
          ? { skipped: [] }
          : planWork(activities, targetsIn(reach), backend.workDefaults, sent.scope)),
        ...mending,
      };
  // One tray that is brought to the site's versions joins its domain, and need not take it out.
  if (work.firmware && isMending(work)) delete work.firmware.isTogether;
  const impact = work.firmware?.isTogether ? impactedNodes(topology, { ...request, isTogether: true }) : reach;
  checkCalendar(backend, topology, request, impact, 'it');
  const targets = targetsIn(impact);
  refuseParts(topology, work, targets, request);
  if (work.firmware) refuseTooManyInstalls(work.firmware.manifest, targets);
  fabricsOf(topology, inFabricWork(activitiesOf(work), targets));
  await checkBudget(backend, topology, impact, await checkRepairs(backend, request.repairs, impact, work));

  const drain = chooseDrain(request, backend, at);
  const accepted = {
    at,
    caller,
    action: work.take ? 'take' : work.retires ? 'retire' : work.reinstates ? 'reinstate' : 'schedule',
    values: valuesOf(request, work, drain.patience !== undefined),
    reason: request.reason,
  };
  const promised = promiseChecks(backend.checks, at, work, request);
  const input: OperationInput = { version: FORMAT, id, request, work, impact, ...drain, promised, accepted };
  if (storedBytes(input) <= INPUT_BYTES_MAX) return input;
  throw new Refusal(
    'INVALID_ARGUMENT',
    `the request, its manifests and its impact together pass ${INPUT_BYTES_MAX} bytes; use a rollout`,
  );
}

async function checkBudget(
  backend: Backend,
  topology: Topology,
  impact: readonly ImpactedNode[],
  held: ReadonlySet<string>,
): Promise<void> {
  const trays = impact.filter(({ kind }) => kind === 'compute');
  const described = trays.flatMap(({ id }) => topology.nodes.get(id) ?? []);
  const misfit =
    describeOverBudget(trays.length, traysLimit(backend.budget, topology)) ?? groupMisfit(backend, topology, described);
  // Work on trays that are all held or down already takes nothing more out of service.
  const others = trays.filter(({ id }) => !held.has(id));
  if (misfit && (await orUnavailable(findDown(backend, others))).length < others.length)
    throw new Refusal('FAILED_PRECONDITION', `scope: it ${misfit}`);
}

/** Returns the nodes that these operations hold. */
async function checkRepairs(
  { follower }: Backend,
  ids: readonly string[],
  impact: readonly ImpactedNode[],
  { reinstates }: Work,
): Promise<Set<string>> {
  const impacted = new Set(impact.map(({ id }) => id));
  const held = new Set<string>();
  for (const id of ids) {
    const record = (await follower.readOperation(id))?.record;
    if (!record) throw new Refusal('NOT_FOUND', `repairs: there is no operation ${id}`);
    const objection = record.isRetirement && reinstates ? undefined : objectionToRepairing(id, record);
    if (objection) throw new Refusal('FAILED_PRECONDITION', `repairs: ${objection}`);
    const own = inPhase(record, 'held').filter((node) => impacted.has(node.id));
    if (own.length === 0)
      throw new Refusal('FAILED_PRECONDITION', `repairs: this request impacts none of the nodes that ${id} holds`);
    for (const node of own) held.add(node.id);
  }
  return held;
}
