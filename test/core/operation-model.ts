// An operation with no workflow around it.
import { start } from '../../src/core/operation/admit.js';
import { setPhase, newOperation } from '../../src/core/operation/operation.js';

const node = (id, kind, domain) => ({ id, kind, rack: 'r1', domain, groups: [], why: '' });
/** One rack with two domains and two shelves. */
const NODES = [
  ...[node('t1', 'compute', 'a'), node('t2', 'compute', 'a'), node('s1', 'switch', 'a')],
  ...[node('t3', 'compute', 'b'), node('p1', 'power_shelf'), node('p2', 'power_shelf')],
];
export const TIMINGS = {
  graceMs: 1000,
  onGraceExpiry: 'fail',
  evictionTimeoutMs: 500,
  returnTimeoutMs: 2000,
  guardPollMs: 10,
  jobTimeoutMs: 5000,
  unknownTimeoutMs: 3000,
  verifyTimeoutMs: 400,
  rmsPollMs: 100,
};
const FIRMWARE = { name: '', manifest: '', kinds: ['compute', 'switch', 'power_shelf'], components: [], force: false };
const NO_NODES = { machineIds: [], switchIds: [], powerShelfIds: [], racks: [] };

/** It has been admitted, and has all the nodes in `phase`. `targets` are ids, with spaces between. */
export function operationOn(targets, { phase = 'guarded', work = {}, request = {}, timings = {} } = {}) {
  const op = newOperation({
    version: 2,
    id: 'op',
    request: { repairs: [], extraSafeguardNodes: NO_NODES, ...request },
    work: { firmware: FIRMWARE, skipped: [], ...work },
    impact: NODES.map((one) => ({ ...one, target: targets.split(' ').includes(one.id) })),
    timings: { ...TIMINGS, ...timings },
    accepted: { at: 0 },
  });
  start(op, { kind: 'ready', knownAlerts: [], fabrics: [] });
  setPhase(op, phase, op.record.nodes);
  return op;
}

export const nodeOf = (op, id) => op.record.nodes.find((one) => one.id === id);
export const idsOf = (nodes) => nodes.map(({ id }) => id).join(' ');
export const idsIn = (op, phase) => idsOf(op.record.nodes.filter((one) => one.phase === phase));
