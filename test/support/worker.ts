import { createActivities } from '../../src/activities/index.js';
import { backendOf } from '../../src/cli/serve/backend.js';
import { startWorkers } from '../../src/cli/serve/workers.js';
import { openSite } from '../../src/cli/site/open-site.js';
import { readSiteFile } from '../../src/cli/site/site-file.js';

/** A worker for a stack that has none. `around(name, run, args)` stands between Temporal and each activity. */
export async function startWorkerFor({ siteFile, server, temporal }, around = (_name, run) => run()) {
  const file = readSiteFile(siteFile);
  const site = openSite(file);
  const activities = Object.entries(createActivities(backendOf(() => file, site, temporal)));
  const wrapped = activities.map(([name, activity]) => [
    name,
    (...args) => around(name, () => activity(...args), args),
  ]);
  const workers = await startWorkers({ address: server.address, namespace: 'default' }, Object.fromEntries(wrapped));
  return { stop: () => workers.stop().then(site.close) };
}
