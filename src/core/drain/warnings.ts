// What a plan says will go wrong with a request's way to drain.
import { someOf } from '../text.js';
import type { Estimates } from './estimate.js';
import { toMinute } from './words.js';

export interface Choice {
  isPatient: boolean;
  evicts: boolean;
  finishBy?: number;
}

export interface Lingerers {
  /** In words: the users whose limits end after the grace, and those that have none. Nobody will evict them. */
  late: string[];
  unlimited: string[];
}

export function warningsFor(choice: Choice, { patient }: Estimates, { late, unlimited }: Lingerers): string[] {
  const { isPatient, evicts, finishBy = Infinity } = choice;
  if (isPatient) {
    const miss = `it expects to end at ${toMinute(patient.endsAt)}, after its time to finish by, unless jobs end early`;
    return patient.endsAt > finishBy ? [miss] : [];
  }
  const ways = `use --drain patient or a longer --grace${evicts ? ', since eviction spares them' : ', or --on-grace-expiry evict'}`;
  if (late.length > 0)
    return [`it will fail unless jobs end early, as the grace does not cover ${someOf(late)}; ${ways}`];
  return unlimited.length > 0
    ? [`it may fail at the end of the grace, as nothing says when ${someOf(unlimited)} will leave; ${ways}`]
    : [];
}
