import { status } from '@grpc/grpc-js';
import { WorkflowNotFoundError } from '@temporalio/client';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { connect } from '../../src/client/index.js';
import { freePort } from '../../src/drivers/free-port.js';
import { connectTemporal } from '../../src/drivers/temporal.js';
import { Closers } from '../../src/server/closers.js';
import { startSimulatedSite, type SimulatedSite } from '../../src/sim/site.js';
import { operatorOf } from '../support/operator.js';
import { startReceiver } from '../support/receiver.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';
import { baselineSettings } from './baseline.js';
import { startBurnIn } from './burn-in.js';
import { calendarIn } from './calendar.js';
import { startMesh } from './mesh.js';
import { TOLD_OF } from './notices.js';
import { startOneSite } from './one-site.js';
import { keepRunning, startServe, startTemporal } from './processes.js';
import { REMEDIATION, SICK_RACKS } from './remedies.js';
import { startScheduler } from './scheduler.js';
import { secretSettings } from './secrets.js';
import { startServers, type Servers } from './servers.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const OUTAGE_MAX_MS = 180_000;

export interface Layout {
  racks: number;
  /** In trays. */
  budget: number;
  /** It is less than the domains that span two racks have. */
  domainBudget?: number;
  bmcs?: boolean;
  workers: number;
  jobTimeout: string;
  onGraceExpiry: 'fail' | 'evict';
}

export type Rig = Awaited<ReturnType<typeof startRig>>;

/** A run has a copy of its own, so that it can be broken on purpose, and so that a rebuild does not disturb it. */
export function copyProduct(dir: string) {
  for (const part of ['dist', 'package.json']) cpSync(join(ROOT, part), join(dir, part), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
}

/** Temporal, the API and the workers as processes, and the simulated site in this one. */
export function startRig(dir: string, layout: Layout) {
  return Closers.guard(async (closers) => {
    const sim = await startSimulatedSite({
      racks: layout.racks + SICK_RACKS + 1,
      shape: SMALL_RACK,
      splitRacks: ['r1', 'r7', 'r8'],
      joinedRacks: [
        ['r2', 'r3'],
        ['r9', 'r10'],
      ],
      durations: { flash: 500, activation: 200, tenantLeave: 400, controllerTick: 30 },
    });
    closers.add(sim.close);
    sim.leakSecrets();
    const servers = layout.bmcs ? await startServers(dir, sim) : undefined;
    const versionsSeen = watchVersions(sim, servers, closers);

    const tally = new Map<string, number>();
    const count = (what: string) => void tally.set(what, (tally.get(what) ?? 0) + 1);
    const scheduler = await startScheduler(count);
    closers.add(scheduler.stop);

    const burnIn = await startBurnIn();
    closers.add(burnIn.stop);

    const oneSite = await startOneSite(dir);
    closers.add(oneSite.stop);

    const receiver = await startReceiver(dir);
    closers.add(receiver.close);

    const complaints: { rule: string; message: string }[] = [];
    const complain = (rule: string, message: string) => void complaints.push({ rule, message });
    const keep = async (name: string, start: Parameters<typeof keepRunning>[1]) => {
      const daemon = await keepRunning(name, start, (what) => complain('crash', what));
      closers.add(daemon.stop);
      return daemon;
    };

    const temporalPort = await freePort();
    const [address, listen] = [temporalPort, await freePort()].map((port) => `127.0.0.1:${port}`);
    const server = await keep('Temporal', () => startTemporal(dir, temporalPort));
    const mesh = await startMesh(dir, sim.racks.at(-1), address);
    closers.add(mesh.stop);
    const siteFile = writeSiteFile(dir, sim, {
      ...settingsFor(layout),
      ...baselineSettings(dir, servers),
      ...secretSettings(dir),
      ...servers?.settings,
      guards: [servers?.settings.guards[0] ?? { kind: 'nico', evictionWipesHosts: true }, scheduler.guard, mesh.guard],
      checks: [burnIn.config, oneSite.newCheck.config],
      installers: [{ ...(await sim.addInstaller('driver', { takesMs: () => 300 })), timeout: '20s' }],
      remediation: REMEDIATION,
      notify: [receiver.entry('json', TOLD_OF)],
    });
    const flags = ['--temporal', address, '--listen', listen];
    const serve = (name: string, role: string) =>
      keep(name, (mishap) =>
        startServe(dir, name, [...flags, '--site', mishap?.siteFile ?? siteFile, '--role', role], mishap?.env),
      );
    const [front, ...workers] = await Promise.all([
      serve('api', 'api'),
      ...Array.from({ length: layout.workers }, (_, n) => serve(`worker-${n + 1}`, 'worker')),
    ]);

    const temporal = await connectTemporal({ address, namespace: 'default' });
    closers.add(() => temporal.connection.close());
    const api = connect({ address: listen });
    closers.add(api.close);

    return {
      dir,
      sim,
      /** Those that get work. */
      racks: sim.racks.slice(0, layout.racks),
      sickRacks: sim.racks.slice(layout.racks, -1),
      /** The trays that are to stay retired for now. */
      away: new Set<string>(),
      layout,
      calendar: calendarIn(siteFile, oneSite.writeStaleCopy(siteFile)),
      oneSite,
      temporalAddress: address,
      scheduler,
      burnIn,
      receiver,
      mesh,
      swaps: [] as { node: string; at: number }[],
      /** The operations whose workflows have been deleted, each with its status from before. */
      deleted: new Map(),
      servers,
      versionsSeen,
      temporal,
      api,
      operator: operatorOf(api),
      daemons: { server, api: front, workers },
      complaints,
      complain,
      tally,
      count,
      stop: () => closers.close(),
    };
  });
}

function settingsFor({ budget, domainBudget, jobTimeout, onGraceExpiry }: Layout) {
  return {
    rms: { pollInterval: '400ms', jobTimeout, unknownTimeout: '3s', verifyTimeout: '4s' },
    // Each worker looks at every mark at this interval, and at a shorter one would do little else.
    safeguard: { pollInterval: '1500ms', grace: '5s', onGraceExpiry, evictionTimeout: '5s', returnTimeout: '5s' },
    budget: { maxUnavailable: budget, per: domainBudget && [{ by: 'nvlink_domain', maxUnavailable: domainBudget }] },
    breaker: { failuresInARow: 3 },
    admission: { livenessInterval: '3s' },
  };
}

/** What each device has really run. A job's word is not enough, and a later flash hides an earlier one. */
function watchVersions(sim: SimulatedSite, servers: Servers | undefined, closers: Closers) {
  const seen = new Set<string>();
  const nodes = sim.racks.flatMap((rack) => rack.nodes);
  const timer = setInterval(() => {
    for (const { id, software } of nodes) seen.add(`${id} driver ${software?.driver}`);
    for (const { id, nvos } of nodes)
      seen.add(`${id} firmware ${servers?.firmwareOf(id) || sim.firmwareOf(id)}`).add(`${id} nvos ${nvos}`);
  }, 200);
  closers.add(() => clearInterval(timer));
  return seen;
}

/** The call may or may not have had its effect. */
export function isOutage(error) {
  const { code, details } = error.cause ?? error;
  const wasCutOff = code === status.CANCELLED || (code === status.INTERNAL && /RST_STREAM|Write error/.test(details));
  // With the workers down or behind, the API turns requests away and asks for them again.
  return wasCutOff || [status.UNAVAILABLE, status.DEADLINE_EXCEEDED, status.RESOURCE_EXHAUSTED].includes(code);
}

/** Sends a call again until it is answered, as a client would. */
export async function insist<T>(call: () => Promise<T>, onOutage = () => {}): Promise<T> {
  for (const deadline = Date.now() + OUTAGE_MAX_MS; ; await sleep(1000)) {
    try {
      return await call();
    } catch (error) {
      if (!isOutage(error) || Date.now() > deadline) throw error;
      onOutage();
    }
  }
}

export function terminate({ temporal }: Rig, workflowId: string) {
  return insist(() => temporal.workflow.getHandle(workflowId).terminate('chaos')).catch((error) => {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  });
}

export async function countOpen({ temporal }: Rig) {
  const query = "WorkflowType IN ('maintenance', 'recovery', 'rollout') AND ExecutionStatus = 'Running'";
  return (await insist(() => temporal.workflow.count(query))).count;
}

export const progress = (text: string) => console.error(`${process.uptime().toFixed().padStart(4)} s  ${text}`);
