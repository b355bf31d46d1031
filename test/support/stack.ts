import { execFileSync } from 'node:child_process';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { connect } from '../../src/client/index.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { Closers } from '../../src/server/closers.js';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { startService } from '../../src/server/service.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { operatorOf } from './operator.js';
import { removeFolder } from './remove-folder.js';
import './state-folder.js';

/** Small racks keep tests quick. Tenants are on trays 0 and 2 of each. */
export const SMALL_RACK = { trays: 4, switches: 2, shelves: 2 };

/** Writes a site file for a simulated site, with short intervals. Each key of `overrides` is merged into its section. */
export function writeSiteFile(dir, sim, overrides = {}) {
  writeFileSync(join(dir, 'password'), 'device-password-for-tests');
  const login = { username: 'admin', passwordFile: 'password' };
  const site = {
    inventory: { nico: { address: sim.nicoAddress, insecure: true } },
    rms: {
      address: sim.rmsAddress,
      insecure: true,
      topologyType: 'gb200_nvl72r1_c2g4_topology',
      pollInterval: '100ms',
    },
    credentials: { bmc: login, nvos: login },
    guards: [{ kind: 'nico' }],
    safeguard: { pollInterval: '100ms' },
    // Tests that share a site fail many operations on purpose.
    breaker: { failuresInARow: 1000 },
    admission: { livenessInterval: '1s' },
  };
  for (const [key, value] of Object.entries(overrides)) {
    site[key] = typeof value !== 'object' || Array.isArray(value) ? value : { ...site[key], ...value };
  }
  if (site.guards.some(({ kind }) => kind === 'slurm' || kind === 'kubernetes')) sim.restartsNoHosts?.();
  const path = join(dir, 'site.yaml');
  writeFileSync(path, stringify(site));
  return path;
}

/**
 * A real Temporal server, a simulated site, and mnme's worker and API, talking over loopback sockets. `site` is the
 * site file's overrides, or a function of `{ dir, sim }` that returns them. `before` runs ahead of mnme's start.
 * With `worker: false`, the test brings its own. `database` is an archive of the one to start from. `web` adds
 * the fleet page.
 */
export function startStack({
  sim: simOptions = {},
  site = {},
  clientTls = undefined,
  before = undefined,
  worker = true,
  database = undefined,
  web = false,
} = {}) {
  return Closers.guard(async (closers) => {
    const dir = mkdtempSync(join(tmpdir(), 'mnme-test-'));
    closers.add(() => removeFolder(dir));
    const sim = await startSimulatedSite({ racks: 4, shape: SMALL_RACK, ...simOptions });
    closers.add(sim.close);
    if (database) execFileSync('tar', ['-xzf', database, '-C', dir]);
    const server = await startEmbeddedTemporal({ dataDir: dir });
    closers.add(() => (server.process.kill('SIGKILL'), server.stop()));
    const temporal = await connectTemporal({ address: server.address, namespace: 'default' });
    closers.add(() => temporal.connection.close());
    await before?.({ temporal });

    const siteFile = writeSiteFile(dir, sim, typeof site === 'function' ? await site({ dir, sim }) : site);
    const options = { site: siteFile, temporal: server.address, namespace: 'default' };
    const service = await startService({
      ...options,
      data: join(dir, 'record'),
      listen: { host: '127.0.0.1', port: 0 },
      worker,
      ...(web && { web: { host: '127.0.0.1', port: 0 }, temporalUi: server.uiUrl }),
    });
    closers.add(service.stop);
    const api = connect({ address: service.apiAddress, tls: clientTls });
    closers.add(api.close);
    // Until then a plan names the ledger among what it waits for.
    const ledger = temporal.workflow.getHandle('admission');
    const isStarting = async () => worker && !before && !database && (await ledger.query('summary')).rebuilding;
    for (const deadline = Date.now() + 10_000; Date.now() < deadline && (await isStarting());) await sleep(20);

    let racksUsed = 0;
    return {
      dir,
      sim,
      server,
      temporal,
      siteFile,
      apiAddress: service.apiAddress,
      webUrl: service.webUrl,
      api,
      ...operatorOf(api),
      /** A rack that no other test of this stack has had. */
      nextRack: () => sim.rack(`r${++racksUsed}`),
      stop: () => closers.close(),
    };
  });
}
