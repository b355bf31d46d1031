// The site's own programs, `before_start` and `liveness`.
import { shortDetail, type CheckResult } from '../../core/mesh/rank-state.js';
import { messageOf } from '../../core/text.js';
import { runProgram } from '../../drivers/run-program.js';
import type { CheckProgram } from '../protocol/config.js';
import { childEnvironment } from './processes.js';

const ATTEMPTS_KEPT = 16;

/** What a check says by ending or throwing. */
export function resultOf(check: Promise<unknown>): Promise<CheckResult> {
  return check.then(
    () => ({}),
    (error) => ({ fault: shortDetail(messageOf(error)) }),
  );
}

export function runCheckProgram({ argv: [program, ...args], cwd, timeoutMs }: CheckProgram): Promise<CheckResult> {
  return resultOf(runProgram(program, args, { env: childEnvironment(), cwd, timeoutMs }));
}

/** Runs `before_start` once for each attempt to start. Attempts that overlap share one run. */
export class BeforeStart {
  private running?: Promise<CheckResult>;
  private readonly attempts = new Map<string, { result?: CheckResult }>();

  constructor(private readonly program?: CheckProgram) {}

  /** The first call for an attempt starts the program. There is no result until it has ended. */
  runFor(generation: string, attempt: string): CheckResult | undefined {
    if (!this.program) return {};
    const key = `${generation} ${attempt}`;
    if (this.attempts.has(key)) return this.attempts.get(key)?.result;

    const entry: { result?: CheckResult } = {};
    const [oldest = key] = this.attempts.keys();
    if (this.attempts.size >= ATTEMPTS_KEPT) this.attempts.delete(oldest);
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
