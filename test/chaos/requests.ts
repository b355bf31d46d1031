import { status } from '@grpc/grpc-js';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOUR } from '../../src/core/time.js';
import type { SimNode, SimRack } from '../../src/sim/fleet.js';
import { manifestFor } from '../../src/sim/manifest.js';
import { rolloutsOf } from '../rollout/support.js';
import { firmware, nmx, nvos, power, scopeOf } from '../support/operator.js';
import { recipeOf } from '../support/recipes.js';
import type { Dice } from './dice.js';
import { insist, type Rig } from './rig.js';
import { interruptRollout } from './rollouts.js';
import { ACCESS_TOKEN } from './secrets.js';

type Activity = 'firmware' | 'nvos' | 'power' | 'nmx';

/** A request, and what its sender has been told. */
export interface Request {
  /** Also the request's reason and the version that it flashes, so that whatever it does can be traced to it. */
  token: string;
  targets: (SimNode | SimRack)[];
  activities: Activity[];
  /** A forced flash is not skipped when the version matches, so a repeat of it shows. */
  force?: boolean;
  /** Its manifest also has a driver of that version. */
  hasDriver?: boolean;
  options: {
    dangerSkipSafeguarding?: boolean;
    dangerSkipConflictExclusion?: boolean;
    ignoredHealthAlertClassifications?: string[];
    releaseOnFailure?: boolean;
    extraSafeguardNodes?: ReturnType<typeof scopeOf>;
    repairs?: { value: string }[];
    options?: { priority: string; ignoreWindows: boolean };
    drain?: { mode: 'patient'; finishBy?: Date };
  };
  /** It is a take, with no activities. */
  take?: { seconds: number; handsIn?: { from: number; to: number }; isOver?: boolean };
  /** It is a rollout, with this pace. */
  rollout?: object;
  /** A rollout made it, and it has the rollout's token. */
  isUnit?: boolean;
  /** A remedy, a retirement or a reinstatement. */
  isMending?: boolean;
  id?: string;
  /** The admin found it holding nodes. */
  wasHeld?: boolean;
  /** A forced release has been sent. */
  isForced?: boolean;
  isRefused?: boolean;
  /** Retries that were sent, and not refused. */
  retries?: number;
  /** When a cancel was answered with success. */
  cancelledAt?: number;
}

export const nodesOf = ({ targets }: Pick<Request, 'targets'>) =>
  targets.flatMap((target) => ('nodes' in target ? target.nodes : [target]));

export function activitiesFor({ kind }: SimNode): Activity[] {
  if (kind === 'compute') return ['firmware', 'power'];
  return kind === 'switch' ? ['firmware', 'nvos', 'nmx'] : ['firmware'];
}

export const untenanted = ({ trays }: SimRack) => trays.filter((_, at) => at % 2 === 1);

export function drawRequest({ racks }: Rig, dice: Dice, token: string): Request {
  const rack = dice.pick(racks);
  const otherTray = dice.pick(dice.pick(racks).trays);
  const trays = dice.some(rack.trays);
  const targets = dice.pick([
    ...Array(5).fill(trays),
    [...new Set([...trays, otherTray])],
    dice.some(rack.switches),
    [dice.pick(rack.switches), trays[0]],
    dice.some(rack.shelves),
    [rack],
  ]);
  const possible = [...new Set(nodesOf({ targets }).flatMap(activitiesFor))];
  const activities = dice.chance(0.2) ? possible : dice.some(possible);
  const hasWork = (target) => 'nodes' in target || activitiesFor(target).some((kind) => activities.includes(kind));
  return {
    token,
    targets: targets.filter(hasWork),
    activities,
    force: dice.chance(0.5),
    hasDriver: dice.chance(0.25) && activities.includes('firmware'),
    options: {
      dangerSkipSafeguarding: dice.chance(0.05),
      dangerSkipConflictExclusion: dice.chance(0.05),
      releaseOnFailure: dice.chance(0.1),
      extraSafeguardNodes: dice.chance(0.05) ? scopeOf(otherTray) : undefined,
      options: { priority: dice.pick(['urgent', 'low', ...Array(5).fill('normal')]), ignoreWindows: dice.chance(0.05) },
    },
  };
}

/**
 * Makes it patient, and puts a job in its way: one that is worth a booking, or one to wait for. NICo's tenants have no
 * limit, and would be waited for for days but for the time to finish by.
 */
export function makePatient({ scheduler, sim, count }: Rig, dice: Dice, request: Request) {
  const { options } = request;
  if (options.dangerSkipSafeguarding || options.dangerSkipConflictExclusion) return;
  const trays = untenanted(sim.rack(nodesOf(request)[0].rack));
  const keepsOffTenants = dice.chance(0.7);
  if (keepsOffTenants) Object.assign(request, { targets: trays, activities: ['firmware'] });
  if (keepsOffTenants) options.extraSafeguardNodes = undefined;
  options.drain = { mode: 'patient', finishBy: keepsOffTenants ? undefined : new Date(Date.now() + 2.9 * HOUR) };
  const job = dice.chance(0.7) ? { limitMs: HOUR / 2, ends: 'when wanted' } : { limitMs: 72 * HOUR, ends: 'soon' };
  scheduler.startJob(dice.pick(trays).id, job);
  count('patient request');
}

export function makeTake({ count }: Rig, dice: Dice, request: Request) {
  Object.assign(request, { activities: [], take: { seconds: dice.pick([1, 3, 3600]) } });
  Object.assign(request.options, { dangerSkipSafeguarding: false, dangerSkipConflictExclusion: false });
  count('take');
}

/** Sends the request until it is answered. Every answer must name the same operation. */
export async function send(rig: Rig, request: Request): Promise<string> {
  const { token, targets, activities, force, options } = request;
  const outside = (rig.servers?.manifestFor ?? manifestFor)(token);
  const manifest = { firmwareVersion: request.hasDriver ? recipeOf({ driver: token }, JSON.parse(outside)) : outside };
  const flash = firmware(token, { forceUpdate: force, accessToken: ACCESS_TOKEN, ...manifest });
  const wanted = activities.map((activity) => ({ firmware: flash, nvos: nvos(token), power, nmx })[activity]);
  const names = { idempotencyToken: token, reason: token };
  const rest = { ...options, ...names };
  const call = () => {
    if (request.take) return rig.operator.take(targets, request.take.seconds, rest);
    if (!request.rollout) return rig.operator.schedule(targets, wanted, rest);
    return rolloutsOf(rig).start(targets, { ...request.rollout, ...options }, { ...names, activities: wanted });
  };
  const id = await insist(call, () => rig.count('token resent after an outage'));
  if ((request.id ??= id) !== id) rig.complain('P4', `token ${token} was answered with ${request.id} and with ${id}`);
  return id;
}

/** Sends the request, and now and then a second copy of it, a cancel or an abort. */
export async function pursue(rig: Rig, dice: Dice, request: Request) {
  const sending = Promise.all([send(rig, request), dice.chance(0.05) && resend(rig, request)]);
  const [id] = await sending.catch((error) => (/whose budget allows/.test(error.details) ? [] : Promise.reject(error)));
  request.isRefused = !id;
  if (!id) return rig.count("refused for a domain's budget");
  if (dice.chance(0.1)) await resend(rig, request);
  if (request.rollout) return interruptRollout(rig, dice, id);
  if (!dice.chance(request.options.drain ? 0.3 : 0.15)) return;

  const order = dice.pick(['cancel', 'abort'] as const);
  // An order would mostly find its operation in the queue. These waits aim it at the start, and at the work.
  const bookers = () => [...rig.scheduler.bookings.keys()].flatMap((key) => (key.startsWith(id) ? id : []));
  const marks = () => [...bookers(), ...nodesOf(request).flatMap((node) => rig.sim.marksOn(node.id))];
  if (order === 'abort' || dice.chance(0.25)) await waitFor(() => marks().includes(id));
  else if (dice.chance(0.7)) await waitFor(() => marks().every((mark) => mark === id));
  await sleep(dice.pick([0, 50, 200, 500, 1500]));
  const accepted = await unlessRefused(insist(() => rig.operator[order](id)));
  rig.count(`${order} ${accepted ? 'accepted' : 'refused'}`);
  if (accepted && order === 'cancel') request.cancelledAt = Date.now();
}

async function waitFor(isTime: () => boolean) {
  for (const deadline = Date.now() + 20_000; !isTime() && Date.now() < deadline;) await sleep(50);
}

function resend(rig: Rig, request: Request) {
  rig.count('token resent');
  return send(rig, request);
}

/** An order may always come too late. */
export function unlessRefused<T>(call: Promise<T>): Promise<T | undefined> {
  return call.catch((error) => (error.code === status.FAILED_PRECONDITION ? undefined : Promise.reject(error)));
}
