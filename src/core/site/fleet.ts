import { CUTTING, FLASHING, hasTaken, isTakenNode, unpack, isRetiredNode } from '../ledger/claim.js';
import type { ClaimView } from '../ledger/views.js';
import { UNKNOWN_HEALTH, type Alert } from './health.js';

/** A node's condition on the fleet map, most urgent first. The characters are part of the API. */
export const CELLS = {
  held: 'H',
  taken: 'T',
  updating: 'U',
  out: 'o',
  draining: 'd',
  booked: 'b',
  unhealthy: '!',
  closed: 'x',
  unknown: '?',
  retired: '-',
  serving: '.',
} as const;
export type Condition = keyof typeof CELLS;
export const CONDITIONS = Object.keys(CELLS) as Condition[];

/** The condition of each reserved node, by its key. After a bypass a node may have two holders: the worse one counts. */
export function reservedConditions(claims: readonly ClaimView[]): Map<string, Condition> {
  const conditions = new Map<string, Condition>();
  for (const { standing, touched, nodes = '' } of claims) {
    for (const [key, flags] of unpack(nodes)) {
      const atWork = flags & (FLASHING | CUTTING) ? 'updating' : touched ? 'out' : 'draining';
      const condition = isRetiredNode(flags)
        ? 'retired'
        : isTakenNode(flags)
          ? 'taken'
          : standing === 'held'
            ? 'held'
            : atWork;
      if (CONDITIONS.indexOf(condition) < CONDITIONS.indexOf(conditions.get(key) ?? 'serving'))
        conditions.set(key, condition);
    }
  }
  return conditions;
}

export function takesIn(claims: readonly ClaimView[]): ClaimView[] {
  return claims.filter(({ nodes = '' }) => hasTaken(unpack(nodes)));
}

/** Of a node that no operation has. Under one, a reboot would look like sickness. */
export function healthCondition(alerts: readonly Alert[] = [UNKNOWN_HEALTH], isClosedByOthers = false): Condition {
  if (alerts.some(({ id }) => id !== UNKNOWN_HEALTH.id)) return 'unhealthy';
  if (isClosedByOthers) return 'closed';
  return alerts.length > 0 ? 'unknown' : 'serving';
}
