import { clearLockedPorts } from 'get-port';
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import '../support/state-folder.js';

const STARTS_MAX = 30;
const START_TIMEOUT_MS = 90_000;

/** What a process is started with by mistake. */
export interface Mishap {
  siteFile?: string;
  env?: Record<string, string>;
}

export type Daemon = Awaited<ReturnType<typeof keepRunning>>;

/** Does what systemd would: starts a process, tries again if it does not come up, and starts it after each kill. */
export async function keepRunning(
  name: string,
  start: (mishap?: Mishap) => Promise<ChildProcess>,
  onCrash: (what: string) => void,
) {
  let child: ChildProcess | undefined;
  let stopped = false;

  async function launch(mishap?: Mishap) {
    for (let attempt = 1; !stopped; attempt++) {
      try {
        const started = (child = await start(mishap));
        started.once('exit', (code, signal) => started.killed || onCrash(`${name} died by itself (${signal ?? code})`));
        return;
      } catch (error) {
        // `mnme serve` exits if Temporal is away.
        if (attempt === STARTS_MAX) throw error;
        await sleep(1000);
      }
    }
  }
  async function kill() {
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  let turn = launch();
  await turn;
  return {
    killFor: (downMs: number, meanwhile?: () => unknown) =>
      (turn = turn.then(async () => {
        await kill();
        await sleep(downMs);
        await meanwhile?.();
        await launch();
      })),
    /** Restarts it with the mishap, and again without once `meanwhile` is done. */
    restartWith: (mishap: Mishap, meanwhile: () => Promise<unknown>) =>
      (turn = turn.then(async () => {
        await kill();
        await launch(mishap);
        await meanwhile();
        await kill();
        await launch();
      })),
    freezeFor: (frozenMs: number, meanwhile?: () => unknown) =>
      (turn = turn.then(async () => {
        // Not through `kill`, which would make a later crash look like our doing.
        process.kill(child.pid, 'SIGSTOP');
        await sleep(frozenMs);
        await meanwhile?.();
        process.kill(child.pid, 'SIGCONT');
      })),
    async stop() {
      stopped = true;
      await turn.catch(() => undefined);
      await kill();
    },
  };
}

export async function startTemporal(dir: string, port: number) {
  // Or the port that it had a moment ago would count as taken.
  clearLockedPorts();
  const server = await startEmbeddedTemporal({ dataDir: dir, port });
  if (server.port === port) return server.process;
  await server.stop();
  throw new Error(`port ${port} is taken`);
}

/** Runs the copy of mnme in `dir`, and resolves when it serves. Its log goes to a file there. */
export async function startServe(dir: string, name: string, args: string[], more = {}) {
  const env = { ...process.env, MNME_LOG_LEVEL: 'info', ...more };
  const child = spawn(process.execPath, [join(dir, 'dist/cli/main.js'), 'serve', ...args], { env });
  const kill = () => child.kill('SIGKILL');
  const impatience = setTimeout(kill, START_TIMEOUT_MS);
  process.once('exit', kill);
  child.once('exit', () => process.off('exit', kill));

  await new Promise<void>((resolve, reject) => {
    let lastWords = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        appendFileSync(join(dir, `${name}.log`), chunk);
        lastWords = lastWords.slice(-500) + chunk;
        if (lastWords.includes('"serving"')) resolve();
      });
    }
    child.once('close', () => reject(new Error(`${name} did not start: ${lastWords}`)));
  }).finally(() => clearTimeout(impatience));
  return child;
}
