// The price in a plan.
import { nextInLine } from '../app/patient-work.js';
import { useOf } from '../app/use.js';
import { createCalendars } from '../core/calendar/aim.js';
import { estimateDrains, type Estimate } from '../core/drain/estimate.js';
import type { Stay } from '../core/drain/forecast.js';
import { termsFor } from '../core/drain/patience.js';
import { planRound, type Room, type UnitUse } from '../core/drain/round.js';
import { warningsFor, type Lingerers } from '../core/drain/warnings.js';
import { describeUser, toMinute } from '../core/drain/words.js';
import { USERS_NAMED } from '../core/operation/evictions.js';
import type { OperationInput } from '../core/operation/input.js';
import { reportsOn, type GuardAnswer } from '../core/site/guarding.js';
import { foldHostList } from '../core/site/hostlist.js';
import type { NodeRef } from '../core/site/node.js';
import type { Topology } from '../core/site/topology.js';
import { siteTime } from '../drivers/clock.js';
import { traysAmong } from '../drivers/guards/names.js';
import type { DrainCost, DrainEstimate } from '../gen/mnme/v1/maintenance.js';
import type { Backend } from './backend.js';

/** `units` are the nodes that are drained together: one set for an operation. */
export function estimateOf(
  backend: Backend,
  topology: Topology,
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
  const { guards, gpusPerTray } = backend;
  const calendarOfUnit = createCalendars(backend.calendar());
  const uses = units.map((nodes, at): UnitUse => {
    const { trays, canBook } = useOf(guards, answers, nodes, gpusPerTray, siteTime());
    // Those whose limits end before the start time will be gone by then.
    const stays = ({ end = Infinity }: Stay): boolean => end > (request.startTime ?? -Infinity);
    return {
      id: String(at),
      trays: trays.map(({ gpus, users }) => ({ gpus, users: users.filter(stays) })),
      canBook,
      calendar: request.ignoreWindows
        ? undefined
        : calendarOfUnit(nodes.flatMap(({ id }) => topology.nodes.get(id) ?? [])),
    };
  });
  const terms = termsFor(patience ?? { since: now, gpusPerTray }, { canBook: false });
  const estimates = estimateDrains(uses, { ...terms, graceMs: timings.graceMs }, now, atOnce);

  // Work that is cheap enough goes at once, and the next in line is steered.
  const room = atOnce ?? { trays: Infinity, units: Infinity };
  const going = new Set(
    planRound({ waiting: uses, going: [], room, atOnce: room }, terms, siteTime()).take.map(({ id }) => Number(id)),
  );
  const waiting = units.flatMap((nodes, at) =>
    going.has(at) ? [] : { nodes, waitingSince: now, ignoresWindows: Boolean(request.ignoreWindows) },
  );
  const steers = patience !== undefined && guards.some(({ steers }) => steers);
  const steered = steers ? nextInLine(backend, topology, waiting, answers, new Set(), siteTime()) : [];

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
    steeredHosts: foldHostList([
      ...new Set(steered.flatMap(({ nodes }) => traysAmong(nodes).map(({ id, hostname }) => hostname ?? id))),
    ]),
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
