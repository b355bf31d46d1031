import { spawn, type ChildProcess } from 'node:child_process';
import { resolve as resolvePath } from 'node:path';
import which from 'which';
import type { ProgramEnd } from '../core/operation/verdicts.js';
import { clip, clipStart, count, messageOf } from '../core/text.js';

const ERROR_BYTES_KEPT = 4096;
const LINGER_MS = 2000;

/** Their process groups are out of reach of the terminal's Ctrl-C. */
const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach(killGroup));

export interface RunOptions {
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  cwd?: string;
  input?: string;
  outputMibMax?: number;
  signal?: AbortSignal;
  onStart?(pid: number): void;
}

/** Runs a program without a shell, and returns its standard output. A failure throws one line, with its standard error. */
export async function runProgram(program: string, args: readonly string[], options: RunOptions): Promise<string> {
  const { output, errors, failure } = await runToEnd(program, args, options);
  if (failure) throw new Error(`${program} ${failure}${errors && `: ${clipStart(errors, 501)}`}`);
  return output;
}

/** The same, for a caller that wants the output of a program that failed. */
export function runToEnd(program: string, args: readonly string[], options: RunOptions): Promise<ProgramEnd> {
  const { env, timeoutMs, cwd, input, outputMibMax = 64, signal } = options;
  return new Promise((resolve) => {
    // A process group of its own, so that a timeout also ends whatever a script started.
    const child = spawn(program, args, { env, cwd, detached: true });
    running.add(child);
    if (child.pid !== undefined) options.onStart?.(child.pid);
    const output: Buffer[] = [];
    let outputBytes = 0;
    let errors = Buffer.alloc(0);

    const end = (failure?: string, exitCode?: number): void => {
      running.delete(child);
      clearTimeout(timer);
      signal?.removeEventListener('abort', cancel);
      const said = errors.toString().replace(/\s+/g, ' ').trim();
      resolve({ output: Buffer.concat(output).toString(), errors: said, failure, exitCode });
    };
    const stop = (why?: string, exitCode?: number): void => {
      killGroup(child);
      child.stdout.destroy();
      child.stderr.destroy();
      end(why, exitCode);
    };
    const timer = setTimeout(() => stop(`did not finish within ${count(timeoutMs / 1000, 'second')}`), timeoutMs);
    const cancel = (): void => stop('was no longer wanted');
    signal?.addEventListener('abort', cancel);

    child.on('error', (error) => end(`could not be started (${clip(messageOf(error), 200)})`));
    child.on('exit', (code, killedBy) => {
      const failure = code === 0 ? undefined : killedBy ? `was ended by ${killedBy}` : `exited with code ${code}`;
      // A child that it has forgotten may keep its output open for ever. What was printed is read before that is cut.
      const grace = setTimeout(() => setImmediate(stop, failure, code ?? undefined), LINGER_MS);
      child.on('close', () => (clearTimeout(grace), end(failure, code ?? undefined)));
    });
    child.stdout.on('data', (chunk: Buffer) => {
      outputBytes += chunk.length;
      if (outputBytes > outputMibMax * 1024 * 1024) stop(`printed more than ${outputMibMax} MiB`);
      else output.push(chunk);
    });
    child.stderr.on('data', (chunk: Buffer) => {
      errors = Buffer.concat([errors, chunk]).subarray(-ERROR_BYTES_KEPT);
    });
    // A program need not read its input; its exit code is its answer.
    child.stdin.on('error', () => {});
    child.stdin.end(input);
  });
}

function killGroup({ pid }: ChildProcess): void {
  try {
    if (pid !== undefined) process.kill(-pid, 'SIGKILL');
  } catch {
    // It has ended already.
  }
}

/** Where a program of the site file is, if it can be run. */
export function findProgram(program: string, folder: string): Promise<string | null> {
  return which(program.includes('/') ? resolvePath(folder, program) : program, { nothrow: true });
}
