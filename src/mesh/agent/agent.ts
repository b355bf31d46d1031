// The life of a rank's agent: come up, serve, stand down in the one safe order, and start anew when all ranks may.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { recall } from '../../core/mesh/memory.js';
import {
  disarm,
  fail,
  finishStopping,
  initialState,
  isLive,
  nextGeneration,
  type RankSettings,
} from '../../core/mesh/rank-state.js';
import { beginExit, mayStartAnew } from '../../core/mesh/rank.js';
import { messageOf } from '../../core/text.js';
import { MeshClient } from '../protocol/client.js';
import type { RankConfig } from '../protocol/config.js';
import { randomId } from '../protocol/signing.js';
import { BeforeStart, findProgram } from './check-programs.js';
import { runCommand } from './commands.js';
import { currentHealth } from './health.js';
import type { Host } from './host.js';
import { describeRank, logChanges } from './log-changes.js';
import { Markers } from './markers.js';
import { Marks } from './marks.js';
import { MemoryFile } from './memory.js';
import { carryOutPlannedStops, startModelAfterRecovery } from './model-duties.js';
import { createModel, modelLaunchFile } from './model.js';
import { Network } from './network.js';
import { Probes } from './probes.js';
import { Rank, type AgentParts } from './rank.js';
import { serveProtocol, type ProtocolServer } from './server.js';
import { lockFolder, requirePrivateFolder } from './state-files.js';
import { notifySystemd } from './systemd.js';

export interface Agent {
  /** Stops the model and leaves the host as it was found. Resolves to whether the rank ended well. */
  stop(): Promise<boolean>;
}

/** Resolves once the rank is ready for its peers. If it throws, it has left nothing behind. */
export async function startAgent(config: RankConfig, host: Host, log: Logger): Promise<Agent> {
  const unlock = takeStateFolder(config);
  let server: ProtocolServer | undefined;
  try {
    const rank = new Rank(initialState(randomId(), settingsOf(config)), assemble(config, host, log));
    const memory = rank.parts.memory.read();
    if (memory) rank.update((state, now) => recall(state, memory, now, Date.now()));
    const probes = new Probes(rank);
    const reporter = config.temporal && new (await import('./reporter.js')).Reporter(rank, config.temporal());
    if (rank.parts.network.objects.note) log.warn(rank.parts.network.objects.note);
    await refuseUnfitHost(rank.parts);
    server = await serveProtocol(config, host, {
      health: () => currentHealth(rank),
      command: (command) => {
        // These two come with every gate, and the second is repeated until it has a result.
        const isRoutine = command.action === 'inspect' || command.action === 'prepare';
        log[isRoutine ? 'debug' : 'info']({ command }, `told to ${command.action}`);
        return runCommand(rank, probes, command);
      },
    });
    await comeUpFirstTime(rank, server);

    const leaving = new AbortController();
    const gone = new AbortController();
    logChanges(rank);
    saveChanges(rank);
    reporter?.start();
    const chores = Promise.all([
      probes.run(gone.signal),
      notifySystemd(host, () => describeRank(rank), log, gone.signal),
    ]);
    const life = live(rank, server, leaving.signal);
    void carryOutPlannedStops(rank, leaving.signal);
    void startModelAfterRecovery(rank, leaving.signal);

    const stop = async (): Promise<boolean> => {
      const watched = rank.state.phase === 'armed';
      leaving.abort();
      rank.update(beginExit);
      const clean = await life;
      const saved = await leaveWord(rank);
      // A closed port looks like an outage and gets a grace, so stay until the peers have heard "not ready".
      if (watched) await sleep(2 * config.mesh.timing.roundMs);
      gone.abort();
      await Promise.all([chores, server?.close(), reporter?.close()]);
      unlock();
      return clean && saved && !rank.state.failure;
    };
    let stopped: Promise<boolean> | undefined;
    return { stop: () => (stopped ??= stop()) };
  } catch (error) {
    await server?.close();
    unlock();
    throw error;
  }
}

/** Finishes the shutdown of an agent that was killed. Returns what it had to leave in place. */
export async function cleanUp(config: RankConfig, host: Host, log: Logger): Promise<string[]> {
  const unlock = takeStateFolder(config);
  try {
    // Before the journal is opened: a fault in that must not leave a model running unwatched.
    const model = createModel(config, host);
    if (modelLaunchFile(config.stateDir).read()) await killModel({ model, config, log });
    else if (await model.isRunning()) return ['a model that no agent started is running, so nothing was removed'];
    return await removeForwarding(assemble(config, host, log));
  } finally {
    unlock();
  }
}

function takeStateFolder({ stateDir, marksDir }: RankConfig): () => void {
  requirePrivateFolder(stateDir, 'state_dir', { create: true });
  requirePrivateFolder(marksDir, 'marks_dir', { create: true });
  return lockFolder(stateDir);
}

function settingsOf({ rank, mesh, recovery, liveness }: RankConfig): RankSettings {
  return { rank, graceMs: mesh.timing.graceMs, recoveryRules: recovery, livenessRules: liveness };
}

function assemble(config: RankConfig, host: Host, log: Logger): AgentParts {
  return {
    config,
    log,
    network: new Network(config, host),
    markers: new Markers(config),
    model: createModel(config, host),
    marks: new Marks(config),
    memory: new MemoryFile(config),
    beforeStart: new BeforeStart(config.beforeStart),
    // From our own address only, or another NIC's default route would make a cut-off rank believe that all is well.
    peers: new MeshClient(config.mesh, (options) => host.dial({ localAddress: config.address, ...options })),
  };
}

/** A write that fails is tried again at the next change, and so at least once a round. */
function saveChanges(rank: Rank): void {
  let failing = false;
  const complain = (error: unknown): void => {
    if (!failing) rank.parts.log.error(`a restart of the agent would forget what was decided: ${messageOf(error)}`);
    failing = true;
  };
  rank.onChange(() => void rank.save().then(() => (failing = false), complain));
}

/** Leaves the disk as the next agent should find it. Returns whether it could. */
async function leaveWord(rank: Rank): Promise<boolean> {
  const { marks, network, log } = rank.parts;
  try {
    await rank.save();
    // Maintenance must give the fabric back as it found it.
    if (!marks.held) await network.objects.forget?.();
    return true;
  } catch (error) {
    log.error(messageOf(error));
    return false;
  }
}

async function refuseUnfitHost({ config, model, markers, network }: AgentParts): Promise<void> {
  if (config.beforeStart) await findProgram('before_start', config.beforeStart);
  if (config.liveness) await findProgram('liveness', config.liveness);
  await model.verify();
  if (await model.isRunning()) throw new Error('the model is running already, and was left alone: stop it first');
  markers.verify();
  await network.checkManagement();
}

async function comeUpFirstTime(rank: Rank, server: ProtocolServer): Promise<void> {
  // Under a mark the host may be half way through an update, and its fabric is not ours to judge.
  if (rank.parts.marks.held) {
    rank.update(disarm);
    return;
  }
  try {
    await comeUp(rank, server);
  } catch (error) {
    await removeForwarding(rank.parts);
    throw error;
  }
}

async function comeUp(rank: Rank, server: ProtocolServer): Promise<void> {
  const { markers, network } = rank.parts;
  const [orphan] = await markers.stop();
  if (orphan) throw new Error(orphan);
  markers.verify();
  await network.up();
  await server.listenOnFabric();
  await markers.start();
  rank.update((state) => (isLive(state) ? { ...state, ready: true } : state));
}

/** One turn of the loop is one generation. Returns whether the last one left nothing behind. */
async function live(rank: Rank, server: ProtocolServer, leaving: AbortSignal): Promise<boolean> {
  for (;;) {
    await rank.until((state) => !isLive(state));
    const clean = await standDown(rank);
    await rank.until((state) => leaving.aborted || mayStartAnew(state));
    if (leaving.aborted) {
      rank.update(finishStopping);
      return clean;
    }
    rank.update((state) => nextGeneration(state, randomId()));
    await comeUp(rank, server).catch((error) => rank.update((state) => fail(state, 'start_failed', messageOf(error))));
  }
}

/** The rank already answers "not ready". Forwarding goes last: a model must never run on a half-removed fabric. */
async function standDown(rank: Rank): Promise<boolean> {
  await rank.launch;
  await killModel(rank.parts);
  const warnings = await removeForwarding(rank.parts);
  rank.update(finishStopping);
  return warnings.length === 0;
}

/** Tries for as long as it takes. Nothing else may be taken down before the model is known to be gone. */
async function killModel({ model, config, log }: Pick<AgentParts, 'model' | 'config' | 'log'>): Promise<void> {
  for (;;) {
    try {
      await model.kill();
      if (await model.isRunning()) throw new Error('it is still running');
      return await modelLaunchFile(config.stateDir).remove();
    } catch (error) {
      log.error({ event: 'model_stop_failed' }, `cannot stop the model, and will keep trying: ${messageOf(error)}`);
      await sleep(config.mesh.timing.roundMs);
    }
  }
}

async function removeForwarding({ markers, network, log }: AgentParts): Promise<string[]> {
  const warnings = [...(await markers.stop().catch((error) => [messageOf(error)])), ...(await network.down())];
  for (const warning of warnings) log.warn({ event: 'network_cleanup_incomplete' }, warning);
  return warnings;
}
