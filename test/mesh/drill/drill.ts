import assert from 'node:assert/strict';
import { execFile, execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { rankWorkflowId, RECORD_QUERY, type RankRecord } from '../../../src/core/mesh/record.js';
import { MeshClient } from '../../../src/mesh/protocol/client.js';
import { loadRankConfig } from '../../../src/mesh/protocol/config.js';
import { recoverMesh } from '../../../src/mesh/protocol/recover.js';
import { startModel } from '../../../src/mesh/protocol/start-stop.js';
import { MANAGEMENT_NETDEV, readModelRecord, writeMeshFiles } from '../../../src/sim/mesh/files.js';
import {
  addressOf,
  fakeNic,
  FOLDER,
  inRank,
  ip,
  keepFabric,
  kernelObjects,
  mountScratch,
  readJson,
  wire,
} from './rig.js';
import { startTemporal, TEMPORAL_ADDRESS } from './temporal.js';
import { Timeline } from './timeline.js';

const MNME = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const ON_CUE = new URL('on-cue.js', import.meta.url).href;
const PATIENCE_MS = 45_000;

/** The levers that the scenarios pull, and what they judge by. */
export class Drill {
  readonly timeline = new Timeline();
  readonly ranks;
  /** The ranks' numbers. */
  readonly all: number[];
  /** What each rank's kernel had before any agent ran. */
  readonly keptObjects;
  readonly timing;
  temporal: Awaited<ReturnType<typeof startTemporal>>;
  private features?: object;
  private readonly paths;
  private readonly agents: ChildProcess[] = [];
  /** Since the scenario began: what the agents logged, which model processes ran, and when each was first missed. */
  private logged = [];
  private models = [];
  private stoppedAt: (number | undefined)[] = [];

  static async begin(graceSeconds: number, switchedRanks?: number) {
    mountScratch();
    const drill = new Drill(graceSeconds, switchedRanks);
    drill.temporal = await startTemporal(drill.client);
    setInterval(() => drill.watchModels(), 25);
    return drill;
  }

  private constructor(graceSeconds: number, switchedRanks?: number) {
    const service = { grace_seconds: graceSeconds, temporal: { address: TEMPORAL_ADDRESS } };
    this.all = Array.from({ length: switchedRanks ?? 4 }, (_, rank) => rank);
    const switched = switchedRanks !== undefined;
    this.ranks = writeMeshFiles({ folder: FOLDER, switched, addresses: this.all.map(addressOf), service });
    wire(this.ranks);
    this.paths = this.ranks.map(fakeNic);
    if (switched) {
      this.ranks.forEach(keepFabric);
      this.initAll(service);
    }
    this.keptObjects = this.all.map(kernelObjects);
    this.timing = this.client.mesh.timing;
  }

  /** Has `mnme mesh init` write the key and the configs anew, from what each rank's kernel has. */
  private initAll(service: object) {
    rmSync(join(FOLDER, 'mesh.key'));
    for (const { rank, config } of this.ranks) {
      const { state_dir, marks_dir, model_command } = readJson(config);
      rmSync(config);
      const ranks = this.all.map(addressOf).join();
      const [program, ...args] = this.commandOn(
        rank,
        'init',
        '--config',
        config,
        '--ranks',
        ranks,
        '--',
        ...model_command,
      );
      execFileSync(program, args, { env: { ...process.env, PATH: this.paths[rank] } });
      writeFileSync(config, JSON.stringify({ ...readJson(config), state_dir, marks_dir, ...service }));
    }
  }

  private commandOn(rank: number | undefined, ...args: string[]) {
    return [...(rank === undefined ? [] : inRank(rank)), process.execPath, MNME, 'mesh', ...args];
  }

  /** An operator's view, from the switch's side. */
  get client() {
    return new MeshClient(loadRankConfig(this.ranks[0].config).mesh);
  }

  /**
   * Brings the mesh from wherever the last scenario left it to a running model, as an operator would. `features` are
   * keys for every service config, or a function that gives them for each rank.
   */
  async serve(features = this.features) {
    if (features !== this.features) {
      await Promise.all(this.all.filter((rank) => this.agentRuns(rank)).map((rank) => this.agentExit(rank, 'SIGTERM')));
      for (const { rank, config } of this.ranks) {
        const keys = typeof features === 'function' ? features(rank) : features;
        writeFileSync(config, JSON.stringify({ ...readJson(config), ...keys }));
      }
      this.features = features;
    }
    await Promise.all(this.all.filter((rank) => !this.agentRuns(rank)).map((rank) => this.startAgent(rank)));
    const { client } = this;
    client.mesh.timing.peerTimeoutMs = PATIENCE_MS;
    // An agent that is still coming up may miss a poll, which would end the recovery.
    await this.until('the agents answer', async () => {
      const polls = await client.poll();
      return polls.every(({ health }) => health && (health.phase !== 'starting' || health.local_ready));
    });
    await recoverMesh(client, PATIENCE_MS);
    // A start also has a running mesh count its tries from zero.
    await startModel(client, PATIENCE_MS);
    await this.until('the model runs', () => this.all.every((rank) => readModelRecord(FOLDER, rank).alive));
    this.logged = [];
    this.stoppedAt = [];
    this.models = this.all.map((rank) => readModelRecord(FOLDER, rank));
    this.assertServing();
  }

  /** Does something to the site. Returns the time just before. */
  act(what: string, action: () => unknown) {
    const at = Date.now();
    action();
    this.timeline.say('drill', what, at);
    return at;
  }

  dropAddress(rank: number) {
    const command = `addr del ${addressOf(rank)}/24 dev ${MANAGEMENT_NETDEV}`;
    return this.act(`rank ${rank} loses its management address`, () => ip(rank, command));
  }

  restoreAddress(rank: number) {
    const command = `addr add ${addressOf(rank)}/24 dev ${MANAGEMENT_NETDEV}`;
    return this.act(`rank ${rank} gets its address back`, () => ip(rank, command));
  }

  setSwitch(state: 'up' | 'down') {
    return this.act(`the management switch goes ${state}`, () => ip(undefined, `link set switch ${state}`));
  }

  /** `mnme mesh VERB` on a rank, loaded and waiting until its standard input is ended. */
  async onCue(rank: number, verb: string, config = this.ranks[rank].config) {
    const mnme = [process.execPath, '--import', ON_CUE, MNME];
    const [program, ...args] = [...inRank(rank), ...mnme, 'mesh', verb, '--config', config];
    const child = spawn(program, args, { env: { ...process.env, PATH: this.paths[rank], MNME_LOG_LEVEL: 'info' } });
    await once(child.stdout, 'data', { signal: AbortSignal.timeout(PATIENCE_MS) });
    return child;
  }

  async startAgent(rank: number, loaded?: ChildProcess) {
    this.agents[rank] = loaded ?? (await this.onCue(rank, 'run'));
    this.agents[rank].stdin.end();
    createInterface(this.agents[rank].stderr).on('line', (line) => {
      const entry = { ...(line.startsWith('{') ? JSON.parse(line) : { msg: line, level: 'error' }), rank };
      const isRepeat = this.logs(rank).some(({ msg }) => msg === entry.msg && msg.startsWith('liveness'));
      this.logged.push(entry);
      const telling = entry.level !== 'info' || (entry.phase === 'armed' && !entry.msg.includes('; recovering'));
      const text = entry.msg.replace(/^rank \d+ /, '').replace(/(will keep trying): .*/, '$1');
      if (telling && !isRepeat) this.timeline.say(`rank ${rank}`, text, entry.time && Date.parse(entry.time));
    });
  }

  /** Waits for an agent to exit, after a signal if one is given. Returns its exit code. */
  async agentExit(rank: number, signal?: NodeJS.Signals) {
    const agent = this.agents[rank];
    if (signal) this.act(`the agent of rank ${rank} gets ${signal}`, () => agent.kill(signal));
    if (this.agentRuns(rank)) await once(agent, 'close', { signal: AbortSignal.timeout(PATIENCE_MS) });
    return agent.exitCode;
  }

  /** Runs `mnme mesh ...` from the switch's side. */
  mnme(...args: string[]) {
    return this.mnmeOn(undefined, ...args);
  }

  mnmeOn(rank: number | undefined, ...args: string[]) {
    const [program, ...command] = this.commandOn(rank, ...args, '--config', this.ranks[rank ?? 0].config);
    return new Promise<{ ok: boolean; output: string }>((resolve) =>
      execFile(program, command, (error, stdout, stderr) => resolve({ ok: !error, output: stdout + stderr })),
    );
  }

  async operator(verb: string, ...flags: string[]) {
    const { ok, output } = await this.mnme(verb, ...flags);
    assert(ok, `mnme mesh ${verb} failed: ${output}`);
  }

  async until(what: string, happened: () => unknown, limitMs = PATIENCE_MS) {
    const deadline = Date.now() + limitMs;
    while (!(await happened())) {
      assert(Date.now() < deadline, `waited in vain until ${what}`);
      await sleep(50);
    }
  }

  logs(rank: number) {
    return this.logged.filter((entry) => entry.rank === rank);
  }

  untilLatched(rank: number, latch: string) {
    const latched = () => this.logs(rank).some(({ latches }) => latches?.includes(latch));
    return this.until(`the ${latch} latch of rank ${rank} runs`, latched);
  }

  /** Waits until the rank's workflow has recorded such an event since `since`. */
  untilRecorded(rank: number, pattern: RegExp, since: number) {
    const { client } = this.temporal;
    const workflow = client.workflow.getHandle(rankWorkflowId({ mesh: this.client.mesh.id, rank }));
    return this.until(`the workflow of rank ${rank} records ${pattern}`, async () => {
      const query = () => workflow.query<RankRecord>(RECORD_QUERY);
      const record = await client.withDeadline(Date.now() + 3000, query).catch(() => undefined);
      const event = record?.events.find(({ at, text }) => at >= since && pattern.test(text));
      if (event) this.timeline.say('drill', `the workflow of rank ${rank} has on record: ${event.text}`);
      return event;
    });
  }

  /** The very processes that ran when the scenario began still run. */
  assertServing() {
    assert.deepEqual(
      this.all.map((rank) => readModelRecord(FOLDER, rank)),
      this.models.map((model) => ({ ...model, alive: true })),
    );
  }

  /** For each rank, how often its model has been started since the scenario began, and whether it runs. */
  restarts() {
    return this.models.map((before, rank) => {
      const { starts, alive } = readModelRecord(FOLDER, rank);
      return { starts: starts - before.starts, alive };
    });
  }

  /** Waits for a rank's model to end. Returns when it did, and the reason of the one failure that the rank logged. */
  async untilStopped(rank: number, limitMs = PATIENCE_MS) {
    const failures = () => this.logs(rank).filter(({ event }) => event === 'mesh_failure');
    await this.until(`the model of rank ${rank} stops`, () => this.stoppedAt[rank] && failures().length > 0, limitMs);
    assert.equal(failures().length, 1);
    assert.equal(readModelRecord(FOLDER, rank).starts, this.models[rank].starts);
    return { at: this.stoppedAt[rank], reason: failures()[0].reason, message: failures()[0].msg };
  }

  lastWords() {
    return this.logged
      .slice(-30)
      .map(({ time = '', rank, msg }) => `  ${time} rank ${rank}: ${msg}`)
      .join('\n');
  }

  private agentRuns(rank: number) {
    return this.agents[rank]?.exitCode === null && this.agents[rank].signalCode === null;
  }

  private watchModels() {
    for (const [rank, { pid }] of this.models.entries()) {
      const model = readModelRecord(FOLDER, rank);
      if (this.stoppedAt[rank] || (model.alive && model.pid === pid)) continue;
      this.stoppedAt[rank] = Date.now();
      this.timeline.say(`model ${rank}`, 'its process is gone');
    }
  }
}
