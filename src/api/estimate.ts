// The price in a plan.
import { useOf } from '../app/use.js';
import { estimateDrains, type Estimate } from '../core/drain/estimate.js';
import { termsFor } from '../core/drain/patience.js';
import type { Room } from '../core/drain/round.js';
import { warningsFor, type Lingerers } from '../core/drain/warnings.js';
import { describeUser, toMinute } from '../core/drain/words.js';
import { USERS_NAMED } from '../core/operation/evictions.js';
import type { OperationInput } from '../core/operation/input.js';
import { reportsOn, type GuardAnswer } from '../core/site/guarding.js';
import type { NodeRef } from '../core/site/node.js';
import { siteTime } from '../drivers/clock.js';
import type { DrainCost, DrainEstimate } from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';

/** `units` are the nodes that are drained together: one set for an operation. */
export function estimateOf(
  { guards, gpusPerTray }: Backend,
  {
    request,
    timings,
    patience,
  }: Pick<OperationInput, 'timings' | 'patience'> & { request: Omit<OperationInput['request'], 'scope'> },
  units: readonly (readonly NodeRef[])[],
  answers: readonly GuardAnswer[],
  atOnce?: Room,
): DrainEstimate | undefined {
  if (request.dangerSkipSafeguarding || units.length === 0) return undefined;
  const now = Math.max(siteTime(), request.startTime ?? 0);
  const uses = units.map((nodes) => useOf(guards, answers, nodes, gpusPerTray, siteTime()));
  // Those whose limits end before the start time will be gone by then.
  const trays = uses.map((use) =>
    use.trays.map(({ gpus, users }) => ({
      gpus,
      users: users.filter(({ end = Infinity }) => end > (request.startTime ?? -Infinity)),
    })),
  );
  const canBook = uses.every((use) => use.canBook || use.trays.length === 0);
  const estimates = estimateDrains(trays, termsFor(patience ?? { since: now, gpusPerTray }, canBook), now, atOnce);

  const evicts = timings.onGraceExpiry === 'evict';
  // The grace of patient work runs from the last limit, so only a user without one can outlast it.
  const graceEnd = patience ? Infinity : now + timings.graceMs;
  const doomed = lingerersOn(units.flat(), answers, graceEnd, 'evictable');
  const choice = { isPatient: patience !== undefined, evicts, finishBy: patience?.finishBy };
  return {
    mode: patience ? 'patient' : 'now',
    now: costToWire(estimates.now),
    patient: costToWire(estimates.patient),
    guess: estimates.isGuess,
    warnings: warningsFor(choice, estimates, lingerersOn(units.flat(), answers, graceEnd, evicts ? 'spared' : 'all')),
    evictedUsers: evicts ? [...doomed.late, ...doomed.unlimited].slice(0, USERS_NAMED) : [],
  };
}

function lingerersOn(
  nodes: readonly NodeRef[],
  answers: readonly GuardAnswer[],
  graceEnd: number,
  which: 'all' | 'evictable' | 'spared',
): Lingerers {
  const [late, unlimited] = [new Set<string>(), new Set<string>()];
  for (const { state, users, blocker, freeAt } of nodes.flatMap(({ id }) => reportsOn(id, answers))) {
    for (const user of users ?? (blocker && state !== 'guarded' ? [{ id: blocker }] : [])) {
      const { endsAt = freeAt, onEviction } = user;
      if (which !== 'all' && (onEviction === 'spared') !== (which === 'spared')) continue;
      if (endsAt === undefined) unlimited.add(describeUser(user));
      else if (endsAt > graceEnd) late.add(`${describeUser(user)} until ${toMinute(endsAt)}`);
    }
  }
  return { late: [...late], unlimited: [...unlimited] };
}

function costToWire({ idleGpuHours, startsAt, endsAt }: Estimate): DrainCost {
  return { idleGpuHours, startTime: new Date(startsAt), endTime: new Date(endsAt) };
}
