import type { Client } from '@temporalio/client';
import { nameRanks } from '../../core/mesh/health.js';
import { formatSeconds } from '../../core/mesh/timing.js';
import { printable } from '../../core/text.js';
import { log } from '../../drivers/log.js';
import { cleanUp, startAgent } from '../../mesh/agent/agent.js';
import { linuxHost } from '../../mesh/agent/host.js';
import { MeshClient } from '../../mesh/protocol/client.js';
import { loadRankConfig, type RankConfig } from '../../mesh/protocol/config.js';
import { healthOf, passGate } from '../../mesh/protocol/gate.js';
import { describeIgnoredKeys } from '../../mesh/protocol/json-file.js';
import { announceOutage, callOffPlannedOutage } from '../../mesh/protocol/planned-outage.js';
import { recoverMesh, releaseMarks } from '../../mesh/protocol/recover.js';
import { startModel, stopModel } from '../../mesh/protocol/start-stop.js';
import { meshStatus } from '../../mesh/protocol/status.js';
import { EXIT, ExitError } from '../exit.js';
import { printJson } from '../json.js';
import { checkRank } from './check.js';
import { runDemo } from './demo.js';
import { writeRankConfig, type InitOptions } from './init.js';
import { findingsText, nextStepAfter, statusText } from './status-text.js';

/** Each command declares those that it uses. */
export interface MeshOptions extends Omit<InitOptions, 'command'> {
  timeout: number;
  grace: number;
  operation: string;
  json?: boolean;
  check?: boolean;
  reachable?: boolean;
  for?: number;
  reason?: string;
  cancel?: boolean;
}

/** Keys of other tools are named by `run` and `check` alone, and a likely misspelling of ours by every command. */
function loadConfig(file: string): RankConfig {
  const config = loadRankConfig(file);
  const misspelt = config.ignoredKeys.filter(({ resembles }) => resembles);
  for (const warning of describeIgnoredKeys(misspelt)) console.error(`mnme: warning: ${printable(warning)}`);
  return config;
}

const clientOf = (file: string): MeshClient => new MeshClient(loadConfig(file).mesh);

/** The handlers stay in place, so that a second signal cannot cut the shutdown short. */
function interruption(): Promise<unknown> {
  return new Promise((resolve) => ['SIGINT', 'SIGTERM', 'SIGHUP'].forEach((signal) => process.on(signal, resolve)));
}

export async function run(options: MeshOptions): Promise<void> {
  const config = loadRankConfig(options.config);
  for (const warning of describeIgnoredKeys(config.ignoredKeys)) log.warn(warning);
  if (process.geteuid?.() !== 0) throw new Error('the agent must run as root');
  const interrupted = interruption();
  const agent = await startAgent(config, linuxHost, log.child({ mesh: config.mesh.id, rank: config.rank }));
  await interrupted;
  process.exit((await agent.stop()) ? 0 : 1);
}

export async function init(options: MeshOptions, command: string[]): Promise<void> {
  for (const line of await writeRankConfig({ ...options, command }, linuxHost)) console.log(printable(line));
}

export async function cleanup({ config }: MeshOptions): Promise<void> {
  const warnings = await cleanUp(loadRankConfig(config), linuxHost, log);
  if (warnings.length > 0) throw new Error(warnings.join('; '));
}

export async function check({ config, json }: MeshOptions): Promise<void> {
  const findings = await checkRank(config, linuxHost);
  const healthy = findings.every(({ status }) => status !== 'failure');
  if (json) printJson({ healthy, findings });
  else console.log(findingsText(findings));
  process.exitCode = healthy ? EXIT.ok : EXIT.failed;
}

export async function status({ config, json, check }: MeshOptions): Promise<void> {
  const { mesh, temporal } = loadConfig(config);
  let connecting: Promise<Client> | undefined;
  const connect = async (target: NonNullable<typeof temporal>): Promise<Client> =>
    (await import('../../drivers/temporal.js')).connectTemporal(target());
  const found = await meshStatus(new MeshClient(mesh), temporal && (() => (connecting ??= connect(temporal))));
  if (json) printJson(found);
  else console.log(statusText(found));
  await connecting?.then((client) => client.connection.close()).catch(() => undefined);
  const nextStep = nextStepAfter(found);
  if (!json && nextStep) console.error(nextStep);
  if (check && found.problems.length > 0) throw new Error(found.problems.join('; '));
  if (check && found.ranks.some(({ heldBy }) => heldBy.length > 0)) process.exitCode = EXIT.held;
}

export async function gate({ config, timeout }: MeshOptions): Promise<void> {
  const client = clientOf(config);
  const found = await passGate(client, timeout * 1000);
  const ranks = found.polls.map((poll) => ({ rank: poll.rank, generation: healthOf(poll)?.generation }));
  printJson({ ready: true, identity: client.mesh.identity, view_digest: found.viewDigest, ranks }, 0);
}

export async function start({ config, timeout }: MeshOptions): Promise<void> {
  await startModel(clientOf(config), timeout * 1000);
  console.log('The model is running on every rank.');
}

export async function stop({ config, reachable }: MeshOptions): Promise<void> {
  const client = clientOf(config);
  const stopped = await stopModel(client, reachable);
  const missed = client.ranks.filter((rank) => !stopped.includes(rank));
  if (missed.length === 0) return console.log('The model is stopped on every rank.');
  console.log(`The model is stopped on ${nameRanks(stopped)}, and may still run on ${nameRanks(missed)}.`);
  console.log('An agent that is cut off stops its part when it hears from its peers again, or when its grace ends.');
}

export async function expectOutage({ config, for: forMs, reason, cancel }: MeshOptions): Promise<void> {
  if (cancel) {
    const wasPlanned = await callOffPlannedOutage(clientOf(config));
    return console.log(wasPlanned ? 'Every rank has the usual grace again.' : 'No outage was planned.');
  }
  if (!forMs || !reason) throw new ExitError(EXIT.refused, 'give both --for and --reason, or give --cancel');
  await announceOutage(clientOf(config), forMs, reason);
  console.log(`For the next ${formatSeconds(forMs)}, no outage of the management network stops the model.`);
  console.log('To end that sooner, run: mnme mesh expect-outage --cancel');
}

export async function recover({ config, timeout }: MeshOptions): Promise<void> {
  const client = clientOf(config);
  const reset = await recoverMesh(client, timeout * 1000);
  console.log(`${reset.length === 0 ? 'No rank had failed' : 'The mesh is armed anew'}, and the gate is open.`);
  const { ranks, needsPerson } = await meshStatus(client);
  if (!needsPerson && ranks.some(({ recovery }) => recovery?.state === 'recovering')) {
    console.log('The model starts by itself once the gate has settled. To start it now, run: mnme mesh start');
  } else if (ranks.every(({ model }) => model === 'stopped')) console.log('To start the model, run: mnme mesh start');
}

export async function release({ config, operation, timeout }: MeshOptions): Promise<void> {
  const client = clientOf(config);
  const marks = (await client.poll())
    .map(healthOf)
    .flatMap((health) => [...(health?.held ?? []), ...(health?.releasing ?? [])]);
  if (!marks.includes(operation)) throw new Error(`no rank that answers has a mark of ${operation}`);
  await releaseMarks(client, client.ranks, operation, timeout * 1000);
  console.log(`The mark of ${operation} is gone from every rank.`);
}

export function demo({ grace }: MeshOptions): Promise<void> {
  return runDemo(grace, interruption());
}
