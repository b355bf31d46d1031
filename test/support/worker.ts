import { createActivities } from '../../src/activities/index.js';
import { liveSiteFile } from '../../src/config/live-site-file.js';
import { backendOf } from '../../src/server/backend.js';
import { openSite } from '../../src/server/open-site.js';
import { startWorkers } from '../../src/server/workers.js';
import { openRecord } from '../../src/server/open-record.js';

/** A worker for a stack that has none. `around(name, run, args)` stands between Temporal and each activity. */
export async function startWorkerFor({ dir, siteFile, server, temporal }, around = (_name, run) => run()) {
  const latest = liveSiteFile(siteFile);
  const site = openSite(latest(), latest);
  const record = await openRecord(temporal, latest(), dir);
  const activities = Object.entries(createActivities(backendOf(latest, site, temporal, record)));
  const wrapped = activities.map(([name, activity]) => [
    name,
    (...args) => around(name, () => activity(...args), args),
  ]);
  const workers = await startWorkers({ address: server.address, namespace: 'default' }, Object.fromEntries(wrapped));
  let stopped;
  const stopPolling = () => (stopped ??= workers.stop());
  return {
    activities: Object.fromEntries(wrapped),
    stopPolling,
    stop: () => stopPolling().then(site.close).then(record.close),
  };
}
