import { createBaselineActivities } from '../activities/baseline.js';
import { createActivities, onlyAfter, withHeartbeats } from '../activities/index.js';
import { createNoticeActivities } from '../activities/notices/index.js';
import { createOutbox } from '../activities/notices/outbox.js';
import { createRemediationActivities } from '../activities/remediation.js';
import type { Roles } from '../api/access.js';
import { startRemedy } from '../api/remedy.js';
import { checkListen, startApi, type Listen } from '../api/server.js';
import { readClock } from '../app/processes.js';
import { pauseIfAbandoned } from '../app/record/restore-hold.js';
import { liveSiteFile } from '../config/live-site-file.js';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { connectTemporal } from '../drivers/temporal.js';
import { startWeb } from '../web/server.js';
import { backendOf, policyOf } from './backend.js';
import { Closers } from './closers.js';
import { baselineSiteOf, keepBaseline } from './keep-baseline.js';
import { keepBinding } from './keep-binding.js';
import { createLedgerKeeper, keepLedgerAwake } from './keep-ledger.js';
import { keepReporting } from './keep-reporting.js';
import { keepSteering, keepNotifier, keepRemediation } from './keep-running.js';
import { startMetrics } from './metrics.js';
import { setUpNamespace } from './namespace.js';
import { openRecord } from './open-record.js';
import { onceVerified, openSite, type OpenSite } from './open-site.js';
import { watchMarks } from './watch-marks.js';
import { startWorkers } from './workers.js';

export interface ServiceOptions {
  site: string;
  temporal: string;
  namespace: string;
  /** Where the record is kept, unless the site file names a database. By default, the user's state folder. */
  data?: string;
  /** Without it, no API. */
  listen?: Omit<Listen, 'tls'>;
  worker: boolean;
  /** If the namespace belongs to another site, it is to belong to this one. */
  adoptSite?: boolean;
  /** Where Prometheus may scrape. */
  metrics?: { host: string; port: number };
  /** Where the fleet page is served. */
  web?: { host: string; port: number };
  /** Temporal's Web UI, for the page's links. */
  temporalUi?: string;
}

export interface Service {
  webUrl?: string;
  apiAddress?: string;
  metricsUrl?: string;
  /** As the site file has them now. */
  roles(): Roles;
  /** Rejects if a worker dies, the namespace turns out to be another site's, or Temporal is restored under a worker. */
  running: Promise<unknown>;
  stop(): Promise<void>;
}

/** The API, the workers or both, against a Temporal server that is already there. */
export async function startService(options: ServiceOptions): Promise<Service> {
  const latest = liveSiteFile(options.site);
  const file = latest();
  const listen = options.listen && { ...options.listen, tls: file.api.tls, oidc: file.api.oidc };
  if (listen) checkListen(listen);
  const web = options.web && { ...options.web, tls: file.api.tls, oidc: file.api.oidc, temporalUi: options.temporalUi };
  if (web) checkListen(web);
  const target = {
    address: options.temporal,
    namespace: options.namespace,
    tls: file.temporal.tls,
    apiKey: file.temporal.apiKey?.(),
  };

  return Closers.guard(async (closers) => {
    const site = openSite(file, latest);
    closers.add(site.close);
    if ('file' in file.inventory) await site.inventory.topology();
    // Never closed, so that calls which are under way can end. An idle connection holds nothing up.
    const temporal = await connectTemporal(target);
    await setUpNamespace(temporal);
    await readClock(temporal);
    const bound = await keepBinding(temporal, file, site.inventory, options.adoptSite);
    closers.add(bound.stop);
    const { isVerified } = bound;
    const record = await openRecord(temporal, file, options.data);
    closers.add(record.close);
    if (options.worker) await pauseIfAbandoned(temporal);
    const ledger = createLedgerKeeper(temporal, () => policyOf(latest()), isVerified);
    const backend = backendOf(latest, onceVerified(site, bound), temporal, record, ledger.tellNews);
    const outbox = createOutbox(backend, file.notify);
    const reporting = { path: options.site, atStart: file, latest, isWorker: options.worker, isVerified, outbox };
    closers.add(await keepReporting(temporal, reporting));
    const baseline = baselineSiteOf(backend, latest);
    const activities = onlyAfter(record.restores.whenClear, {
      ...createActivities(backend),
      ...withHeartbeats(createBaselineActivities(backend, baseline)),
      ...withHeartbeats(createRemediationActivities(backend, (...args) => startRemedy(backend, ...args))),
    });

    const notices =
      file.notify.length > 0 ? createNoticeActivities(backend, file.notify, file.safeguard.pollIntervalMs) : undefined;
    const workers = options.worker ? await startWorkers(target, activities, notices) : undefined;
    const restored = workers ? [record.restores.failOnRestore()] : [];
    // After a restore its steps wait for ever, and must not be reported as cancelled.
    if (workers) closers.add(() => Promise.race([...restored, null]).then(workers.stop, () => undefined));
    if (workers) closers.add(watchMarks(backend, file.safeguard.pollIntervalMs));
    closers.add(await ledger.keep());
    if (workers) closers.add(keepLedgerAwake(temporal));
    if (notices) closers.add(await keepNotifier(temporal));
    if (workers && site.guards.some(({ steer }) => steer))
      closers.add(await keepSteering(temporal, file.safeguard.pollIntervalMs));
    if (workers)
      closers.add(
        await keepRemediation(temporal, file.safeguard.pollIntervalMs, () => backend.remediation !== undefined),
      );
    closers.add(
      await keepBaseline(temporal, baseline, {
        isWorker: options.worker,
        isVerified,
        pollMs: file.safeguard.pollIntervalMs,
      }),
    );
    const api = listen && (await startApi(backend, listen));
    if (api) closers.add(api.close);
    const metrics = options.metrics && (await startMetrics(backend, options.metrics));
    if (metrics) closers.add(metrics.close);
    const page = web && (await startWeb(backend, web));
    if (page) closers.add(page.close);

    warnOfOutages(site);
    const running = Promise.race([bound.lost, ...restored, ...(workers ? [workers.running] : [])]);
    return {
      apiAddress: api?.address,
      webUrl: page?.url,
      metricsUrl: metrics?.url,
      roles: backend.roles,
      running,
      stop: () => closers.close(),
    };
  });
}

/** A service must be able to restart in the middle of an outage, so these only warn. */
function warnOfOutages({ inventory, updater }: OpenSite): void {
  for (const probe of [inventory.topology(), updater.version()])
    probe.catch((error: unknown) => log.warn(messageOf(error)));
}
