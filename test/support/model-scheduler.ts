import { createActivities } from '../../src/activities/index.js';
import { readSiteFile } from '../../src/config/site-file.js';
import { backendOf } from '../../src/server/backend.js';
import { openSite } from '../../src/server/open-site.js';
import { startWorkers } from '../../src/server/workers.js';
import { openRecord } from '../../src/server/open-record.js';

/** A guard that keeps its jobs, marks and bookings in memory, for a site and a span of time that no real one could have. */
export function modelScheduler(onStatus) {
  const [jobs, marks, bookings] = [new Map(), new Map(), new Map()];
  const traysOf = (nodes) => nodes.filter(({ kind }) => kind === 'compute').map(({ id }) => id);
  const reportOf = (operation, id) => {
    const [job, booking] = [jobs.get(id), bookings.get(id)];
    return {
      id,
      state: !marks.has(id) ? 'serving' : job ? 'draining' : 'guarded',
      marked: marks.get(id) === operation,
      booked: booking?.operation === operation ? booking.from : undefined,
      operations: [marks.get(id), booking?.operation].filter(Boolean),
      blocker: job?.id,
      users: job ? [job] : [],
      alerts: [],
    };
  };
  const guard = {
    name: 'model',
    marksWithoutDraining: false,
    status: async (operation, nodes) => (onStatus(nodes), traysOf(nodes).map((id) => reportOf(operation, id))),
    guard: async (operation, nodes) => traysOf(nodes).forEach((id) => marks.set(id, operation)),
    book: async (operation, nodes, from) => (traysOf(nodes).forEach((id) => bookings.set(id, { operation, from })), []),
    release: async (_, nodes) => traysOf(nodes).forEach((id) => (marks.delete(id), bookings.delete(id))),
  };
  return { jobs, marks, bookings, guard };
}

/** A worker for a stack that has none. It has this one guard, and prices drains by this clock. */
export async function startWorkerWith({ dir, siteFile, server, temporal }, guard, clock) {
  const file = readSiteFile(siteFile);
  const site = openSite(file);
  const record = await openRecord(temporal, file, dir);
  const drivers = { ...backendOf(() => file, site, temporal, record), guards: [guard] };
  const workers = await startWorkers(
    { address: server.address, namespace: 'default' },
    createActivities(drivers, clock),
  );
  return { stop: () => workers.stop().then(site.close).then(record.close) };
}
