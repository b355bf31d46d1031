import type { Client } from '@temporalio/client';
import { log } from '../../drivers/log.js';
import { cleanUp, startAgent } from '../../mesh/agent/agent.js';
import { linuxHost } from '../../mesh/agent/host.js';
import { MeshClient } from '../../mesh/protocol/client.js';
import { loadRankConfig } from '../../mesh/protocol/config.js';
import {
  healthOf,
  recoverMesh,
  releaseMarks,
  requireOpenGate,
  startModel,
  stopModel,
  waitForGate,
} from '../../mesh/protocol/operations.js';
import { meshStatus } from '../../mesh/protocol/status.js';
import { runDemo } from './demo.js';
import { statusText } from './status-text.js';

/** Each command declares those that it uses. */
export interface MeshOptions {
  config: string;
  timeout: number;
  grace: number;
  operation: string;
  json?: boolean;
}

const clientOf = (config: string): MeshClient => new MeshClient(loadRankConfig(config).mesh);

/** The handlers stay in place, so that a second signal cannot cut the shutdown short. */
function interruption(): Promise<unknown> {
  return new Promise((resolve) => ['SIGINT', 'SIGTERM', 'SIGHUP'].forEach((signal) => process.on(signal, resolve)));
}

export async function run(options: MeshOptions): Promise<void> {
  const config = loadRankConfig(options.config);
  if (process.geteuid?.() !== 0) throw new Error('the agent must run as root: it adds routes and tc rules');
  const interrupted = interruption();
  const agent = await startAgent(config, linuxHost, log.child({ mesh: config.mesh.id, rank: config.rank }));
  await interrupted;
  process.exit((await agent.stop()) ? 0 : 1);
}

export async function cleanup({ config }: MeshOptions): Promise<void> {
  const warnings = await cleanUp(loadRankConfig(config), linuxHost, log);
  if (warnings.length > 0) throw new Error(warnings.join('; '));
}

export async function status({ config, json }: MeshOptions): Promise<void> {
  const { mesh, temporal } = loadRankConfig(config);
  let connecting: Promise<Client> | undefined;
  const connect = async (target: NonNullable<typeof temporal>): Promise<Client> =>
    (await import('../../drivers/temporal.js')).connectTemporal(target());
  const found = await meshStatus(new MeshClient(mesh), temporal && (() => (connecting ??= connect(temporal))));
  console.log(json ? JSON.stringify(found, null, 2) : statusText(found));
  await connecting?.then((client) => client.connection.close()).catch(() => undefined);
  if (!json && found.ranks.some(({ phase }) => phase === 'failed')) {
    console.error('Once the cause is mended, run: mnme mesh recover');
  }
}

export async function gate({ config, timeout }: MeshOptions): Promise<void> {
  const client = clientOf(config);
  const found = await waitForGate(client, timeout * 1000);
  const ranks = found.polls.map((poll) => ({ rank: poll.rank, generation: healthOf(poll)?.generation }));
  requireOpenGate(found);
  console.log(JSON.stringify({ ready: true, identity: client.mesh.identity, view_digest: found.viewDigest, ranks }));
}

export async function start({ config, timeout }: MeshOptions): Promise<void> {
  await startModel(clientOf(config), timeout * 1000);
  console.log('The model is running on every rank.');
}

export async function stop({ config }: MeshOptions): Promise<void> {
  await stopModel(clientOf(config));
  console.log('The model is stopped on every rank.');
}

export async function recover({ config, timeout }: MeshOptions): Promise<void> {
  const reset = await recoverMesh(clientOf(config), timeout * 1000);
  if (reset.length === 0) console.log('No rank had failed, and the gate is open.');
  else console.log('The mesh is armed anew, and the gate is open. To start the model, run: mnme mesh start');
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
