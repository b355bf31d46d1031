// The site's own programs, `before_start` and `liveness`.
import { resolve } from 'node:path';
import { LRUCache } from 'lru-cache';
import which from 'which';
import type { ProgramEnd } from '../../core/operation/verdicts.js';
import { shortDetail, type CheckResult, type ProgramResult } from '../../core/mesh/rank-state.js';
import { clipStart, messageOf } from '../../core/text.js';
import { runToEnd } from '../../drivers/run-program.js';
import type { CheckProgram } from '../protocol/config.js';
import { childEnvironment } from './processes.js';

const ATTEMPTS_KEPT = 16;
/** How a shell, `env` and `docker exec` say that they could not run the program. */
const COULD_NOT_RUN = [126, 127];

/** What a check says by ending or throwing. */
export function resultOf(check: Promise<unknown>): Promise<CheckResult> {
  return check.then(
    () => ({}),
    (error) => ({ fault: shortDetail(messageOf(error)) }),
  );
}

/** Where the program is. It throws unless that is an executable file. `key` is the one that names it. */
export function findProgram(key: string, { argv: [name], cwd }: Pick<CheckProgram, 'argv' | 'cwd'>): Promise<string> {
  return which(name.includes('/') ? resolve(cwd, name) : name).catch(() => {
    throw new Error(`${key}: ${name} is not there, or is not executable`);
  });
}

export async function runCheckProgram({ argv, cwd, timeoutMs }: CheckProgram): Promise<ProgramResult> {
  const [program, ...args] = argv;
  let hasStarted = false;
  const options = { env: childEnvironment(), cwd, timeoutMs, onStart: () => (hasStarted = true) };
  const unstarted = (error: unknown): ProgramEnd => ({
    failure: 'could not be started',
    output: '',
    errors: messageOf(error),
  });
  const { failure, errors, exitCode = 0 } = await runToEnd(program, args, options).catch(unstarted);
  if (!failure) return {};
  const fault = shortDetail(`${program} ${failure}${errors && `: ${clipStart(errors, 200)}`}`);
  return { fault, didNotRun: !hasStarted || COULD_NOT_RUN.includes(exitCode) };
}

/** Runs `before_start` once for each attempt to start. Attempts that overlap share one run. */
export class BeforeStart {
  private running?: Promise<CheckResult>;
  private readonly attempts = new LRUCache<string, { result?: CheckResult }>({ max: ATTEMPTS_KEPT });

  constructor(private readonly program?: CheckProgram) {}

  /** The first call for an attempt starts the program. There is no result until it has ended. */
  runFor(generation: string, attempt: string): CheckResult | undefined {
    if (!this.program) return {};
    const key = `${generation} ${attempt}`;
    if (this.attempts.has(key)) return this.attempts.get(key)?.result;

    const entry: { result?: CheckResult } = {};
    this.attempts.set(key, entry);
    this.running ??= runCheckProgram(this.program).finally(() => (this.running = undefined));
    void this.running.then((result) => (entry.result = result));
    return undefined;
  }

  hasPassed(generation: string, attempt: string): boolean {
    const result = this.program ? this.attempts.get(`${generation} ${attempt}`)?.result : {};
    return result !== undefined && result.fault === undefined;
  }
}
