import { Connection } from '@temporalio/client';
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort } from '../../drivers/free-port.js';
import { findTemporalCli } from './temporal-cli.js';

const HOST = '127.0.0.1';
const START_TIMEOUT_MS = 60_000;

const TUNING = [
  // Without this every task waits 50 ms.
  ['--dynamic-config-value', 'history.transferProcessorMaxPollRPS=1000'],
  ['--dynamic-config-value', 'matching.numTaskqueueReadPartitions=1'],
  ['--dynamic-config-value', 'matching.numTaskqueueWritePartitions=1'],
  ['--sqlite-pragma', 'journal_mode=WAL'],
  ['--sqlite-pragma', 'synchronous=NORMAL'],
].flat();

export interface EmbeddedOptions {
  /** Where the database is kept. */
  dataDir: string;
  /** Wanted ports. One that is taken, or not given, is replaced by a free one. */
  port?: number;
  uiPort?: number;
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
  ];
  // In a group of its own, so that Ctrl-C reaches us first and the workers stop before their server does.
  const server = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'], detached: true });
  let lastWords = '';
  server.stderr.on('data', (chunk: Buffer) => (lastWords = (lastWords + chunk.toString()).slice(-500)));
  const kill = (): void => void server.kill('SIGKILL');
  process.once('exit', kill);
  const exited = once(server, 'exit').finally(() => process.off('exit', kill));

  const stop = async (): Promise<void> => {
    const impatience = setTimeout(kill, 3000);
    server.kill('SIGTERM');
    await exited.finally(() => clearTimeout(impatience));
  };

  const address = `${HOST}:${port}`;
  const died = exited.then(() => Promise.reject(new Error(`the embedded Temporal stopped: ${lastWords.trim()}`)));
  const connection = Connection.lazy({
    address,
    connectTimeout: START_TIMEOUT_MS,
    channelArgs: { 'grpc.initial_reconnect_backoff_ms': 50, 'grpc.max_reconnect_backoff_ms': 200 },
  });
  try {
    await Promise.race([untilServing(connection), died]);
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
