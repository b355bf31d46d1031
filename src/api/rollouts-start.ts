// Checking a rollout, and accepting it.
import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import prettyMs from 'pretty-ms';
import { z } from 'zod';
import { idFromToken, startOptionsOf } from '../app/start-operation.js';
import type { Caller } from '../core/audit.js';
import { windowsFor } from '../core/calendar/calendar.js';
import { FORMAT } from '../core/operation/input.js';
import { promiseChecks } from '../core/operation/promised-checks.js';
import { parseOrRefuse, Refusal } from '../core/refusal.js';
import { inFabricWork } from '../core/request/activities.js';
import { optionsIn, valuesOf } from '../core/request/audit.js';
import { chooseDrain } from '../core/request/drain-choice.js';
import { namesIn, storedBytes, type Request } from '../core/request/request.js';
import { scopeSchema } from '../core/request/values.js';
import { refuseParts, withWholeDomains } from '../core/request/wholes.js';
import { activitiesOf } from '../core/request/work.js';
import {
  ROLLOUT_LIMITS,
  rolloutSummary,
  rolloutWorkflowId,
  type Pace,
  type RolloutInput,
  type Unit,
} from '../core/rollout/input.js';
import { asOutAlready, splitByCost } from '../core/rollout/out-first.js';
import { machinesOfUnits } from '../core/rollout/own-machines.js';
import { checkFabrics, findTargets, findWork } from '../core/rollout/scope.js';
import type { Steps } from '../core/rollout/steps.js';
import { planUnits, withRepairs, type UnitLimits } from '../core/rollout/units.js';
import { NODE_KINDS, type NodeKind, type SiteNode } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { traysLimit } from '../core/site/budget.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import { StartRolloutRequest, type StartRolloutWithOptionsRequest } from '../gen/mnme/v1/rollout.js';
import { acceptOnce } from './accept.js';
import type { Access } from './access.js';
import type { Backend } from './backend.js';
import { scopeFrom, termsFrom, tokenFrom } from './from-wire.js';
import { findHolders } from './rollouts-going-back.js';
import { traysToMendFirst } from './rollouts-out-first.js';
import { requireBypassRole } from './schedule.js';
import { orUnavailable } from './service.js';
import { checkCalendar, groupMisfit, smallestGroupLimit } from './site-limits.js';

/** A rollout as it was sent, so that it still equals itself if a default changes. */
export type RolloutRequest = Request & Partial<Pace> & { allRacks: boolean; byTray: boolean; kinds?: NodeKind[] };

/** As many trays as ten racks have. */
const TRAYS_PER_WAVE = 180;
/** Another call waits this long at each of its own steps. */
const SLICE_MS = 0.5;

const unitCount = (least: number): z.ZodOptional<z.ZodNumber> => {
  const range = `must be from ${least} to ${ROLLOUT_LIMITS.waveSize}`;
  return z.number().min(least, range).max(ROLLOUT_LIMITS.waveSize, range).optional();
};
const SOAK_RANGE = 'must be from 1 second to 30 days';
const rolloutSchema = z.object({
  scope: scopeSchema(ROLLOUT_LIMITS.names),
  allRacks: z.boolean(),
  canary: unitCount(0),
  waveSize: unitCount(1),
  maxFailures: unitCount(0),
  unit: z.enum(['', 'domain', 'tray'], 'must be domain or tray'),
  soakSeconds: z.number(SOAK_RANGE).min(1, SOAK_RANGE).max(ROLLOUT_LIMITS.soakSeconds, SOAK_RANGE).optional(),
  pauseAfterCanary: z.boolean().optional(),
  kinds: z
    .string()
    .max(100, 'must be at most 100 characters')
    .transform((text) => text.split(',').sort())
    .pipe(z.array(z.enum(NODE_KINDS, `must be one of ${NODE_KINDS.join(', ')}`)))
    .optional(),
});

export function rolloutFrom({ rollout, drain, options, ...more }: StartRolloutWithOptionsRequest): RolloutRequest {
  const { request: sent, ...wire } = rollout ?? StartRolloutRequest.create();
  const { unit, soakSeconds, pauseAfterCanary, ...own } = parseOrRefuse(rolloutSchema, {
    ...wire,
    ...more,
    scope: scopeFrom(sent?.scope),
  });
  const request = termsFrom(sent ?? {}, drain, options);
  const isNamed = namesIn(own.scope).length > 0;
  if (own.allRacks ? isNamed : !isNamed && !request.where)
    throw new Refusal('INVALID_ARGUMENT', 'scope: either name some nodes or racks, or set all_racks');
  const [misfit] = Object.keys(optionsIn(request, ({ alsoFor }) => !alsoFor.includes('rollout')));
  if (misfit) throw new Refusal('INVALID_ARGUMENT', `${misfit}: it is for a single operation, not for a rollout`);
  if (pauseAfterCanary && own.canary === 0)
    throw new Refusal('INVALID_ARGUMENT', 'pause_after_canary: it needs a canary, and canary is 0');
  const waits = {
    soakMs: soakSeconds && Math.round(soakSeconds * 1000),
    pauseAfterCanary: pauseAfterCanary || undefined,
  };
  return { ...request, ...own, ...waits, byTray: unit === 'tray' };
}

/** Accepts a rollout, or finds that its token has been accepted before, and returns its id. */
export async function startRollout(
  backend: Backend,
  wire: StartRolloutWithOptionsRequest,
  visitor: Access,
): Promise<string> {
  const request = rolloutFrom(wire);
  const token = tokenFrom({ idempotencyToken: wire.rollout?.request?.idempotencyToken ?? '' });
  requireBypassRole(request, visitor);
  const id = idFromToken('rollout', token || randomUUID());
  await acceptOnce(backend, { id, workflowId: rolloutWorkflowId(id), token, request }, async (fingerprint) => {
    const input = await prepareRollout(backend, id, request, visitor.caller);
    await startWorkflow(backend, input, fingerprint);
    log.info({ rolloutId: id, caller: visitor.caller.name }, 'accepted');
    return input;
  });
  return id;
}

/** Every check that a rollout must pass, for a plan as for the real thing. */
export async function prepareRollout(
  backend: Backend,
  id: string,
  {
    activities,
    scope,
    allRacks,
    byTray,
    canary = 1,
    waveSize = byTray ? TRAYS_PER_WAVE : 10,
    maxFailures = 0,
    soakMs,
    pauseAfterCanary,
    kinds,
    ...request
  }: RolloutRequest,
  caller: Caller,
): Promise<RolloutInput> {
  backend.requireSiteFile();
  const at = siteTime();
  if (at >= (request.expireTime ?? Infinity))
    throw new Refusal('INVALID_ARGUMENT', 'expire_time: it has already passed');
  const topology = await orUnavailable(backend.inventory.topology());
  const racks = allRacks ? [...topology.racks.keys()] : scope.racks;
  const asked = await inSlices(findTargets(topology, { ...request, scope: { ...scope, racks } }, kinds));
  // What is chosen by its labels alone may be stored by rack too.
  const wholeRacks = new Set(namesIn(scope).length > 0 ? racks : topology.racks.keys());
  const work = await inSlices(findWork(activities, asked, backend.workDefaults, scope));
  refuseParts(topology, work, asked, { ...request, byTray });
  const isWhole = work.firmware?.isTogether ?? work['cold-reboot'];
  const named = work.firmware?.isTogether ? withWholeDomains(topology, asked) : asked;
  // With no work for the other kinds, racks can still be stored by name.
  if (work.firmware && kinds) work.firmware.kinds = work.firmware.kinds.filter((kind) => kinds.includes(kind));
  const drain = chooseDrain({ ...request, drain: request.drain ?? (byTray ? 'patient' : undefined) }, backend, at);
  const limits = unitLimitsOf(backend, topology, request);
  const holders = await findHolders(backend, request.repairs);
  const unitsOf = async (targets: readonly SiteNode[]): Promise<Unit[]> => {
    const plain = await inSlices(
      planUnits(topology, targets, wholeRacks, work, traysLimit(backend.budget, topology), byTray, limits),
    );
    return holders.size > 0 ? inSlices(withRepairs(plain, topology, work, holders)) : plain;
  };
  const out = isWhole
    ? new Set<string>()
    : await traysToMendFirst(backend, topology, { ...request, work }, named, holders.keys());
  const { free, rest } = await inSlices(splitByCost(topology, named, out));
  const units = [...(await unitsOf(free)).map(asOutAlready), ...(await unitsOf(rest))];
  if (inFabricWork(activitiesOf(work), named).length > 0) await inSlices(checkFabrics(topology, named));

  const values = {
    ...valuesOf({ ...request, scope }, work, drain.patience !== undefined),
    ...(byTray && { unit: 'tray' }),
    ...(allRacks && { scope: 'all racks' }),
    pace: `canary ${canary}, waves of ${waveSize}, max failures ${maxFailures}`,
    ...(kinds && { kinds: kinds.join(', ') }),
    ...(soakMs && { soak: prettyMs(soakMs) }),
    ...(pauseAfterCanary && { pause_after_canary: 'true' }),
  };
  const input: RolloutInput = {
    version: FORMAT,
    id,
    request,
    work,
    units,
    pace: { canary, waveSize, maxFailures, soakMs, pauseAfterCanary },
    ...drain,
    promised: promiseChecks(backend.checks, at, work, request),
    accepted: { at, caller, action: 'rollout', values, reason: request.reason },
  };
  if (storedBytes(input) <= ROLLOUT_LIMITS.inputBytes)
    return { ...input, machines: await inSlices(machinesOfUnits(topology, input)) };
  const problem = `its names and the manifests together pass ${ROLLOUT_LIMITS.inputBytes} bytes`;
  throw new Refusal('INVALID_ARGUMENT', `scope: ${problem}; name racks in place of nodes, or split the rollout`);
}

function unitLimitsOf(backend: Backend, topology: Topology, request: Pick<Request, 'ignoreWindows'>): UnitLimits {
  const calendar = backend.calendar();
  const checked = new Set<string>();
  return {
    traysTogether: smallestGroupLimit(backend, topology),
    check(impact, place) {
      const misfit = groupMisfit(backend, topology, impact);
      if (misfit) throw new Refusal('FAILED_PRECONDITION', `scope: ${place} ${misfit}`);
      // That check may search the whole site and a year of the calendar, and units in the same windows get one answer.
      const windows = JSON.stringify(windowsFor(calendar, impact));
      if (!checked.has(windows)) checkCalendar(backend, topology, request, impact, place);
      checked.add(windows);
    },
  };
}

/** Lets the server answer other calls between the steps. */
async function inSlices<Result>(steps: Steps<Result>): Promise<Result> {
  for (let restAt = 0; ;) {
    if (performance.now() >= restAt) {
      await setImmediate();
      restAt = performance.now() + SLICE_MS;
    }
    const step = steps.next();
    if (step.done) return step.value;
  }
}

async function startWorkflow({ temporal }: Backend, input: RolloutInput, fingerprint: string): Promise<void> {
  const options = startOptionsOf(input, rolloutSummary(input), fingerprint);
  await temporal.workflow.start('rollout', { ...options, workflowId: rolloutWorkflowId(input.id), args: [input] });
}
