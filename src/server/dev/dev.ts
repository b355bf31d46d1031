import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clearLockedPorts } from 'get-port';
import type { Roles } from '../../api/access.js';
import { DEFAULT_API } from '../../config/defaults.js';
import { readSiteFile } from '../../config/site-file.js';
import { freePort } from '../../drivers/free-port.js';
import { connectTemporal } from '../../drivers/temporal.js';
import { Closers } from '../closers.js';
import { extendRetention, RETENTION_DAYS, retentionDays } from '../namespace.js';
import { startService } from '../service.js';
import { startEmbeddedTemporal } from './embedded-temporal.js';
import { keepOthersOut } from './keep-others-out.js';
import { startPlayground, type Playground } from './playground.js';
import { moveSimulatedDatabase } from './simulated-database.js';

export interface DevOptions {
  site?: string;
  data: string;
  /** Where the record is kept. It must not go back in time with `data`, so by default it is in the user's state folder. */
  record?: string;
  adoptSite?: boolean;
  /** Leaves the embedded Temporal open to every user of the host. */
  trustLocalUsers?: boolean;
  metrics?: { host: string; port: number };
  /** One that is left out is the usual port, or any free one if that is taken. */
  apiPort?: number;
  temporalPort?: number;
  uiPort?: number;
  webPort?: number;
}

export interface Dev {
  apiAddress: string;
  metricsUrl?: string;
  temporalAddress: string;
  uiUrl: string;
  webUrl: string;
  site: string;
  /** Unless a site file was given. */
  playground?: Playground;
  running: Promise<unknown>;
  stop(): Promise<void>;
}

/** Everything in one process tree, on loopback: Temporal with its Web UI, a worker, the API, the fleet page and perhaps a site. */
export function startDev(options: DevOptions): Promise<Dev> {
  const { site, data, metrics, apiPort, temporalPort, uiPort, webPort } = options;
  return Closers.guard(async (closers) => {
    if (site && readSiteFile(site).temporal.tls)
      throw new Error(`${site}: temporal.tls is for "mnme serve"; the embedded Temporal is plaintext`);
    const { network, trustsUnknown } = await keepOthersOut(options);
    closers.add(claimFolder(data));
    const dataDir = site ? data : join(data, 'simulated');
    const playground = site ? undefined : await startPlayground(dataDir);
    if (playground) closers.add(playground.close);

    const siteFile = site ?? playground?.siteFile ?? '';
    const { api: firstRoles } = readSiteFile(siteFile);
    let roles = (): Roles => firstRoles;
    const guard = network && { network, roles: () => roles() };
    if (playground) await moveSimulatedDatabase(data, { dataDir, guard }, siteFile);
    const temporal = await startEmbeddedTemporal({
      dataDir,
      port: await choosePort(temporalPort, 7233),
      uiPort: await choosePort(uiPort, 8233),
      guard,
    });
    closers.add(temporal.stop);
    const target = { address: temporal.address, namespace: 'default' };
    const client = await connectTemporal(target);
    if (((await retentionDays(client)) ?? 0) < RETENTION_DAYS) await extendRetention(client);
    await client.connection.close();

    const listen = { host: DEFAULT_API.host, port: await choosePort(apiPort, DEFAULT_API.port), trustsUnknown };
    const service = await startService({
      site: siteFile,
      temporal: target.address,
      namespace: target.namespace,
      data: options.record,
      listen,
      worker: true,
      adoptSite: options.adoptSite,
      metrics,
      web: { host: DEFAULT_API.host, port: await choosePort(webPort, 7080) },
      temporalUi: temporal.uiUrl,
    });
    closers.add(service.stop);
    roles = service.roles;
    const died = once(temporal.process, 'exit').then(() =>
      Promise.reject(new Error('the embedded Temporal has stopped')),
    );
    return {
      apiAddress: service.apiAddress ?? '',
      metricsUrl: service.metricsUrl,
      temporalAddress: temporal.address,
      uiUrl: temporal.uiUrl,
      webUrl: service.webUrl ?? '',
      site: siteFile,
      playground,
      running: Promise.race([service.running, died]),
      stop: () => closers.close(),
    };
  });
}

/** A port that was asked for by number is never replaced by another. */
async function choosePort(wanted: number | undefined, usual: number): Promise<number> {
  const port = await freePort(wanted ?? usual, DEFAULT_API.host);
  if (wanted && port !== wanted) throw new Error(`port ${wanted} is taken; choose another, or 0 for any free one`);
  clearLockedPorts();
  return port;
}

/** Two servers on one database would each think that it had the only ledger. Returns how to let go. */
function claimFolder(data: string): () => void {
  const path = join(data, 'dev.pid');
  mkdirSync(data, { recursive: true, mode: 0o700 });
  try {
    writeFileSync(path, String(process.pid), { flag: 'wx' });
  } catch (error) {
    const owner = Number(readFileSync(path, 'utf8'));
    if (isAlive(owner))
      throw new Error(`process ${owner} is using ${data}; stop it, or choose another --data`, { cause: error });
    writeFileSync(path, String(process.pid));
  }
  return () => rmSync(path, { force: true });
}

function isAlive(pid: number): boolean {
  try {
    return pid > 0 && pid !== process.pid && process.kill(pid, 0);
  } catch {
    return false;
  }
}
