import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { ProgramEnd } from '../core/operation/verdicts.js';
import { runToEnd, type RunOptions } from './run-program.js';

const KEEPER = fileURLToPath(new URL('../../dist/drivers/keeper.js', import.meta.url));
const PULSE_MS = 1000;
/** Less than Temporal waits before it gives a silent worker's step to another. */
const SILENCE_MS = 15_000;

/**
 * Runs a program that cannot outlive this process or its timeout, and nor can its children. It throws if it had to be
 * ended because this process stood still, which says nothing about the program.
 */
export async function runTethered(program: string, args: readonly string[], options: RunOptions): Promise<ProgramEnd> {
  const tag = randomUUID();
  const keeper = spawn(process.execPath, [KEEPER, tag, String(options.timeoutMs), String(SILENCE_MS)], {
    detached: true,
    env: {},
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  await once(keeper, 'spawn');
  const keeperEnd = once(keeper, 'exit');
  const unkept = new AbortController();
  keeper.on('exit', (code) => code === 0 || unkept.abort());
  keeper.stdin.on('error', () => {});
  const pulse = setInterval(() => keeper.stdin.write('\n'), PULSE_MS);

  const end = await runToEnd(program, args, {
    ...options,
    env: { ...options.env, MNME_RUN: tag },
    signal: AbortSignal.any([unkept.signal, ...(options.signal ? [options.signal] : [])]),
    onStart: (pid) => keeper.stdin.write(`${pid}\n`),
  }).finally(() => clearInterval(pulse));
  keeper.stdin.end(end.exitCode === undefined ? '' : 'ended\n');
  await keeperEnd;
  if (unkept.signal.aborted) throw new Error(`${program} was ended, as its worker stood still or lost its keeper`);
  return end;
}
