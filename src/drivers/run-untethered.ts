// A program that is never killed but at its timeout, not even when this process dies. It leaves a note of how it ended,
// for whichever process on this host has to find out.
import { spawn, type ChildProcess } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import {
  closeSync,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { siteTime } from './clock.js';
import type { RunOptions } from './run-program.js';

const OUTPUT_BYTES_READ = 2048;
/** Both scripts are fixed, and get all else as arguments. This one notes the exit code. */
const RUN = '"$@"; echo $? >"$0"';
/** This one ends the program's group at its time, if its input closes without a word, as at this process's death. */
const WATCH =
  'read -r _ && exit; while kill -s 0 -- "-$0"; do [ "$(date +%s)" -lt "$1" ] || kill -s KILL -- "-$0"; sleep 1; done';

/** Without an exit code, it was cut short. */
export interface UntetheredEnd {
  exitCode?: number;
  output: string;
}

/** `name` is the same for every run of one program on one node. It throws only if nothing was started. */
export async function runUntethered(
  name: string,
  command: readonly string[],
  { env, cwd, input, timeoutMs }: RunOptions,
): Promise<UntetheredEnd> {
  const files = filesOf(name);
  for (const file of Object.values(files)) rmSync(file, { force: true });
  // A pipe would break with this process, and take the program along.
  const output = openSync(files.output, 'wx');
  const child = spawn('sh', ['-c', RUN, files.exit, ...command], {
    env,
    cwd,
    detached: true,
    stdio: ['pipe', output, output],
  });
  closeSync(output);
  const { pid } = child;
  const ended = once(child, 'exit');
  if (pid === undefined) throw await ended.catch((error: unknown) => error);

  const watch = startWatch(pid, timeoutMs);
  for (const emitter of [watch, watch?.stdin, child.stdin]) emitter?.on('error', () => {});
  child.stdin?.end(input);
  const timer = setTimeout(() => signalGroup(pid, 'SIGKILL'), timeoutMs);
  try {
    writeFileSync(files.start, JSON.stringify({ pid, at: siteTime() }));
  } catch {
    // Whoever comes after then waits for the timeout.
  }
  await ended;
  clearTimeout(timer);
  watch?.stdin?.end('\n');
  return endIn(files);
}

/** It never throws, as the program has started already. */
function startWatch(pid: number, timeoutMs: number): ChildProcess | undefined {
  const deadline = String(Math.ceil((Date.now() + timeoutMs) / 1000));
  try {
    return spawn('sh', ['-c', WATCH, String(pid), deadline], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
  } catch {
    return undefined;
  }
}

/** How a run stands that began on this host at or after that time. Nothing if there was none. */
export function findUntethered(name: string, since: number): UntetheredEnd | 'running' | undefined {
  try {
    const files = filesOf(name);
    const { pid, at } = JSON.parse(readFileSync(files.start, 'utf8')) as { pid: number; at: number };
    if (at < since) return undefined;
    const isRunning = signalGroup(pid, 0);
    const end = endIn(files);
    return isRunning && end.exitCode === undefined ? 'running' : end;
  } catch {
    return undefined;
  }
}

function filesOf(name: string): Record<'start' | 'exit' | 'output', string> {
  const uid = process.getuid?.();
  const folder = join(tmpdir(), `mnme-installs-${uid}`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const found = lstatSync(folder);
  if (found.uid !== uid || !found.isDirectory() || found.mode & 0o077)
    throw new Error(`${folder} is not this user's alone`);
  const stem = join(folder, createHash('sha256').update(name).digest('hex').slice(0, 32));
  return { start: `${stem}.start`, exit: `${stem}.exit`, output: `${stem}.output` };
}

function endIn(files: ReturnType<typeof filesOf>): UntetheredEnd {
  const code = parseInt(tailOf(files.exit));
  // A shell adds 128 to a fatal signal's number. After 124 from `timeout`, or 255 from ssh, the work may be going on.
  const wasKilled = (code > 128 && code < 160) || code === 124 || code === 255;
  return { exitCode: Number.isNaN(code) || wasKilled ? undefined : code, output: tailOf(files.output).trim() };
}

function tailOf(file: string): string {
  try {
    const [fd, bytes] = [openSync(file, 'r'), Buffer.alloc(OUTPUT_BYTES_READ)];
    const length = readSync(fd, bytes, { position: Math.max(0, fstatSync(fd).size - bytes.length) });
    closeSync(fd);
    return bytes.toString('utf8', 0, length);
  } catch {
    return '';
  }
}

function signalGroup(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-pid, signal);
  } catch {
    return false;
  }
}
