import { spawn, type ChildProcess } from 'node:child_process';
import { clip, count, messageOf } from '../core/text.js';

const ERROR_BYTES_KEPT = 4096;

/** Their process groups are out of reach of the terminal's Ctrl-C. */
const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach(killGroup));

export interface RunOptions {
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  cwd?: string;
  input?: string;
  outputMibMax?: number;
}

/** Runs a program without a shell, and returns its standard output. A failure throws one line, with its standard error. */
export function runProgram(program: string, args: readonly string[], options: RunOptions): Promise<string> {
  const { env, timeoutMs, cwd, input, outputMibMax = 64 } = options;
  return new Promise((resolve, reject) => {
    // A process group of its own, so that a timeout also ends whatever a script started.
    const child = spawn(program, args, { env, cwd, detached: true });
    running.add(child);
    const output: Buffer[] = [];
    let outputBytes = 0;
    let errors = Buffer.alloc(0);

    const fail = (what: string): void => {
      clearTimeout(timer);
      const said = errors.toString().replace(/\s+/g, ' ').trim();
      reject(new Error(`${program} ${what}${said && `: ${said.length > 500 ? `…${said.slice(-500)}` : said}`}`));
    };
    const stop = (why: string): void => {
      killGroup(child);
      child.stdout.destroy();
      child.stderr.destroy();
      fail(why);
    };
    const timer = setTimeout(() => stop(`did not finish within ${count(timeoutMs / 1000, 'second')}`), timeoutMs);

    child.on('error', (error) => fail(`could not be started (${clip(messageOf(error), 200)})`));
    child.on('close', (code, signal) => {
      running.delete(child);
      clearTimeout(timer);
      if (code === 0) resolve(Buffer.concat(output).toString());
      else fail(signal ? `was ended by ${signal}` : `exited with code ${code}`);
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
