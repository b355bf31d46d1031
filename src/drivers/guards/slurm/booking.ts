// A booking is a maintenance reservation named "mnme_v1_OWNER_N". Jobs that end before its start still run.
import { isOwner } from '../../../core/site/owners.js';
import type { Reservation } from './parse.js';

/** It lapses after this, so that one which mnme has lost sight of does not keep jobs out for ever. */
const LENGTH_MS = 24 * 3_600_000;

export function bookerOf({ name }: Reservation): string | undefined {
  return /^mnme_v1_(.+)_\d+$/.exec(name)?.[1];
}

export interface Booking {
  owner: string;
  nodes: readonly string[];
  from: number;
}

/** The next scontrol command on the way to this booking, and the nodes that others have reserved for that time. */
export function stepToBook(
  reservations: readonly Reservation[],
  { owner, nodes, from }: Booking,
  now: number,
): { command?: string[]; taken: Map<string, Reservation> } {
  const start = wholeSeconds(Math.max(from, now));
  const isDue = start <= now;
  const own = reservations.filter((reservation) => isOwner(bookerOf(reservation), owner));
  const taken = takenByOthers(reservations, start);
  const wanted = [...new Set([...own.flatMap((booking) => booking.nodes), ...nodes])].filter(
    (name) => !taken.has(name),
  );
  if (wanted.length === 0) return { command: own[0] && deletion(own[0]), taken };

  const settings = [`nodes=${wanted.join()}`, `endtime=${timeSetting(start + LENGTH_MS)}`];
  const startSetting = `starttime=${isDue ? 'now' : timeSetting(start)}`;
  // One that has started cannot be put off. Its successor is made before it goes, so that no long job slips in.
  const kept = own.find((booking) => (isDue ? booking.end : booking.start) > now);
  if (!kept) {
    const name = `reservationname=${unusedName(owner, own)}`;
    return { command: ['create', name, startSetting, ...settings, 'users=root', 'flags=maint,ignore_jobs'], taken };
  }

  const startsRight = isDue ? kept.start <= now : kept.start === start;
  const lastsLong = kept.end > start + LENGTH_MS / 2;
  const has = new Set(kept.nodes);
  if (!startsRight || !lastsLong || has.size !== wanted.length || !wanted.every((name) => has.has(name))) {
    const move = startsRight ? [] : [startSetting];
    return { command: ['update', `reservationname=${kept.name}`, ...move, ...settings], taken };
  }
  const outdated = own.find((booking) => booking !== kept);
  return { command: outdated && deletion(outdated), taken };
}

/** Likewise, on the way to a booking without these nodes. */
export function stepToUnbook(
  reservations: readonly Reservation[],
  owner: string,
  nodes: ReadonlySet<string>,
): { command?: string[] } {
  const booking = reservations.find(
    (reservation) => isOwner(bookerOf(reservation), owner) && reservation.nodes.some((name) => nodes.has(name)),
  );
  if (!booking) return {};
  const rest = booking.nodes.filter((name) => !nodes.has(name));
  if (rest.length === 0) return { command: deletion(booking) };
  return { command: ['update', `reservationname=${booking.name}`, `nodes=${rest.join()}`] };
}

/** Slurm would let a maintenance reservation displace theirs without a word. mnme's own may overlap each other. */
function takenByOthers(reservations: readonly Reservation[], start: number): Map<string, Reservation> {
  const inTheWay = reservations.filter(
    (other) => !bookerOf(other) && other.start < start + LENGTH_MS && (other.end > start || other.repeats),
  );
  return new Map(inTheWay.flatMap((other) => other.nodes.map((name) => [name, other] as const)));
}

function unusedName(owner: string, own: readonly Reservation[]): string {
  for (let number = 1; ; number++) {
    const name = `mnme_v1_${owner}_${number}`;
    if (own.every((booking) => booking.name !== name)) return name;
  }
}

function deletion({ name }: Reservation): string[] {
  return ['delete', `reservationname=${name}`];
}

function wholeSeconds(time: number): number {
  return time - (time % 1000);
}

function timeSetting(time: number): string {
  return new Date(time).toISOString().slice(0, 19);
}
