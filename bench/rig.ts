import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../src/client/index.js';
import { freePort } from '../src/drivers/free-port.js';
import { connectTemporal } from '../src/drivers/temporal.js';
import { Closers } from '../src/server/closers.js';
import { startEmbeddedTemporal } from '../src/server/dev/embedded-temporal.js';
import { startSimulatedSite } from '../src/sim/site.js';
import { MNME } from '../test/support/cli.js';
import { operatorOf } from '../test/support/operator.js';
import { writeSiteFile } from '../test/support/stack.js';
import { removeFolder } from '../test/support/remove-folder.js';

/**
 * The embedded Temporal on disk and `mnme serve`, each in its own process. The simulated site, which answers at once
 * and has no tenants, shares this process with the load.
 */
export async function withRig({ sim: simOptions, site = {}, web = false }, work) {
  const closers = new Closers();
  try {
    const dir = mkdtempSync(join(tmpdir(), 'mnme-bench-'));
    closers.add(() => removeFolder(dir));
    const sim = await startSimulatedSite({ tenancy: 0, maxJobs: Infinity, ...simOptions });
    closers.add(sim.close);
    const metricsPort = web ? await freePort() : undefined;
    const server = await startEmbeddedTemporal({ dataDir: dir, metricsPort });
    closers.add(() => (server.process.kill('SIGKILL'), server.stop()));
    const temporal = await connectTemporal({ address: server.address, namespace: 'default' });
    closers.add(() => temporal.connection.close());

    const launch = (args) => {
      const child = spawn(process.execPath, args, {
        stdio: 'inherit',
        env: { MNME_LOG_LEVEL: 'error', ...process.env },
      });
      const [exited, kill] = [once(child, 'exit'), () => child.kill('SIGKILL')];
      process.once('exit', kill);
      closers.add(() => (process.off('exit', kill), kill(), exited));
      return child;
    };
    const siteFile = writeSiteFile(dir, sim, {
      admission: { livenessInterval: '30s' },
      ...(typeof site === 'function' ? await site({ dir, sim }) : site),
    });
    const address = `127.0.0.1:${await freePort()}`;
    const [page, metrics] = [await freePort(), await freePort()].map((port) => `127.0.0.1:${port}`);
    const flags = [
      '--temporal',
      server.address,
      '--listen',
      address,
      ...(web ? ['--web', page, '--metrics', metrics] : []),
    ];
    const serve = launch([MNME, 'serve', '--site', siteFile, ...flags]);
    const api = connect({ address });
    closers.add(api.close);
    const isUp = async () => !(await api.getSiteStatus()).pause && api.listNodes({ pageSize: 1 });
    while (!(await isUp().catch(() => false))) {
      if (serve.exitCode !== null) throw new Error('mnme serve did not start');
      await sleep(200);
    }

    const { schedule, until } = operatorOf(api);
    return await work({
      dir,
      sim,
      server,
      serve,
      temporal,
      api,
      address,
      webUrl: `http://${page}`,
      metricsUrl: `http://${metrics}/metrics`,
      /** By Temporal's own count. */
      async countListCalls() {
        const text = await (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
        const counts = [
          ...text.matchAll(/^service_requests\{.*operation="(?:List|Count)WorkflowExecutions".*\} (\d+)/gm),
        ];
        if (counts.length === 0) throw new Error('Temporal has counted no list calls');
        return counts.reduce((sum, [, amount]) => sum + Number(amount), 0);
      },
      launch,
      until,
      schedule: (...request) => persist(() => schedule(...request)),
      async completed(id) {
        const { state } = await temporal.workflow.getHandle(`maintenance-${id}`).result();
        if (state !== 'Completed') throw new Error(`${id} ended as ${state}`);
      },
    });
  } finally {
    await closers.close();
  }
}

/** Only "too busy" is tried again: it says that nothing was stored. */
async function persist(call) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (error.code !== 8) throw error;
      await sleep(1000);
    }
  }
}

/** The most memory that a process has had, in MiB. Linux only. */
export function peakMiB({ pid }) {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;
}

/** The processor time that a process has used, in milliseconds. Linux only. */
export function cpuMs({ pid }) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11, 13);
  return (Number(user) + Number(system)) * 10;
}
