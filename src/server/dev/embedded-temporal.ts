import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { Connection } from '@temporalio/client';
import type { Roles } from '../../api/access.js';
import { freePort } from '../../drivers/free-port.js';
import { dialThrough, type OwnNetwork } from './own-network.js';
import { findTemporalCli } from './temporal-cli.js';
import { openTemporalDoors } from './temporal-doors.js';

const HOST = '127.0.0.1';
const START_TIMEOUT_MS = 60_000;

const TUNING = [
  // Without this every task waits 50 ms.
  ['--dynamic-config-value', 'history.transferProcessorMaxPollRPS=1000'],
  ['--dynamic-config-value', 'matching.numTaskqueueReadPartitions=1'],
  ['--dynamic-config-value', 'matching.numTaskqueueWritePartitions=1'],
  // As a production server has it. The development server's own limit is a hundred times that.
  ['--dynamic-config-value', 'frontend.namespaceRPS.visibility=10'],
  ['--sqlite-pragma', 'journal_mode=WAL'],
  ['--sqlite-pragma', 'synchronous=NORMAL'],
].flat();

/**
 * Becomes the program in its arguments, with files that only our user can read. It leaves a watcher behind, which ends
 * the whole process group when standard input closes. That happens however we die, and when the program does.
 */
const TIED_TO_US = `umask 077; exec 4<&0; sh -c 'read -r _; kill -s KILL -- "-$0"' $$ <&4 2>&- 3>&- & exec "$@" 4<&-`;

export interface EmbeddedOptions {
  /** Where the database is kept. */
  dataDir: string;
  /** Wanted ports. One that is taken, or not given, is replaced by a free one. */
  port?: number;
  uiPort?: number;
  /** Where the server's own metrics are. Without it, the server chooses. */
  metricsPort?: number;
  /** Puts the server where only the host's admins can reach it. Without this, every user of the host can. */
  guard?: { network: OwnNetwork; roles(): Roles };
}

export interface EmbeddedTemporal {
  address: string;
  port: number;
  uiUrl: string;
  process: ChildProcess;
  stop(): Promise<void>;
}

/** Temporal's development server with its Web UI, on loopback, keeping its data on disk. */
export async function startEmbeddedTemporal(options: EmbeddedOptions): Promise<EmbeddedTemporal> {
  const program = await findTemporalCli();
  await mkdir(options.dataDir, { recursive: true, mode: 0o700 });
  const port = await freePort(options.port, HOST);
  const uiPort = await freePort(options.uiPort, HOST);
  const args = [
    ...['server', 'start-dev', '--ip', HOST, '--port', `${port}`, '--ui-port', `${uiPort}`],
    ...['--db-filename', join(options.dataDir, 'temporal.db'), '--log-level', 'error', ...TUNING],
    ...(options.metricsPort ? ['--metrics-port', `${options.metricsPort}`] : []),
  ];
  const { guard } = options;
  // In a group of its own, so that Ctrl-C reaches us first and the workers stop before their server does.
  const server = spawn('/bin/sh', ['-c', TIED_TO_US, 'sh', ...(guard?.network.command ?? []), program, ...args], {
    stdio: ['pipe', 'ignore', 'pipe', guard ? 'ipc' : 'ignore'],
    detached: true,
  });
  let lastWords = '';
  server.stderr?.on('data', (chunk: Buffer) => (lastWords = (lastWords + chunk.toString()).slice(-500)));
  const kill = (): void => void server.kill('SIGKILL');
  process.once('exit', kill);
  const exited = once(server, 'exit').finally(() => process.off('exit', kill));
  // Nobody could reach it any more.
  server.once('disconnect', kill);

  let closeDoors: (() => void) | undefined;
  const stop = async (): Promise<void> => {
    closeDoors?.();
    const impatience = setTimeout(kill, 3000);
    server.kill('SIGTERM');
    await exited.finally(() => clearTimeout(impatience));
  };

  const address = `${HOST}:${port}`;
  const died = exited.then(() => Promise.reject(new Error(`the embedded Temporal stopped: ${lastWords.trim()}`)));
  const connection = Connection.lazy({
    address,
    connectTimeout: START_TIMEOUT_MS,
    channelArgs: {
      'grpc.enable_http_proxy': 0,
      'grpc.initial_reconnect_backoff_ms': 50,
      'grpc.max_reconnect_backoff_ms': 200,
    },
  });
  try {
    const start = async (): Promise<void> => {
      if (guard) closeDoors = await openTemporalDoors({ host: HOST, port, uiPort }, dialThrough(server), guard.roles);
      await untilServing(connection);
    };
    await Promise.race([start(), died]);
  } catch (error) {
    await stop();
    throw error;
  } finally {
    await connection.close();
  }
  return { address, port, uiUrl: `http://${HOST}:${uiPort}`, process: server, stop };
}

async function untilServing(connection: Connection): Promise<void> {
  await connection.ensureConnected();
  await connection.workflowService.describeNamespace({ namespace: 'default' });
}
