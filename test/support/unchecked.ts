// P11, judged by the site's record and the check's own.

/**
 * Says which nodes lost their last mark with no check passed since they were disturbed. `takes` are `{ node, at }` for
 * the nodes that a person had, and `forced` the operations that were released by force.
 */
export function findUnchecked(sim, checkRuns, { takes = [], forced = [] } = {}) {
  const nodes = sim.racks.flatMap((rack) => rack.nodes);
  const disturbedBy = ({ id, kind, domain, rack }) =>
    kind === 'compute'
      ? [id]
      : nodes.filter((n) => (kind === 'switch' ? n.domain === domain : n.rack === rack)).map((n) => n.id);
  const passes = checkRuns.flatMap(({ passed, startedAt, endedAt }) =>
    passed.map((node) => ({ type: 'passed', node, startedAt, at: endedAt })),
  );
  const events = [...passes, ...sim.record, ...takes.map((take) => ({ type: 'taken', ...take }))];

  const marks = new Map(nodes.map(({ id }) => [id, new Set()]));
  const disturbedAt = new Map();
  const found = [];
  for (const { type, node, at, operation, startedAt } of events.sort((a, b) => a.at - b.at)) {
    if (type === 'mark-placed') marks.get(node).add(operation);
    if (type === 'mutation' || type === 'taken')
      for (const id of disturbedBy(sim.node(node))) if (marks.get(id).size > 0) disturbedAt.set(id, at);
    if (type === 'passed' && startedAt >= disturbedAt.get(node)) disturbedAt.delete(node);
    if (type !== 'mark-removed') continue;
    marks.get(node).delete(operation);
    if (forced.includes(operation)) disturbedAt.delete(node);
    if (marks.get(node).size === 0 && disturbedAt.delete(node)) found.push(`${operation} returned ${node} unchecked`);
  }
  return found;
}
