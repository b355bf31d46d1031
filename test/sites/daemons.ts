import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { program } from './install.js';

/** A scratch folder, and servers that log into it. */
export function daemons() {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-sites-'));
  const log = join(dir, 'daemons.log');
  const stops: (() => Promise<void>)[] = [];

  async function stop() {
    for (const stopOne of stops.toReversed()) await stopOne();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  }

  return {
    dir,
    stop,

    /** Returns the function that stops it. */
    start(name: string, args: string[], env = process.env) {
      const output = openSync(log, 'a');
      const child = spawn(program(name), args, { env, cwd: dir, stdio: ['ignore', output, output] });
      closeSync(output);
      const exited = once(child, 'exit');
      const stopOne = async () => {
        child.kill('SIGKILL');
        await exited;
      };
      stops.push(stopOne);
      return stopOne;
    },

    /** Waits for `check` to stop throwing. If it never does, stops everything and shows the end of the log. */
    async ready(check: () => unknown) {
      try {
        await vi.waitFor(check, { timeout: 90_000, interval: 250 });
      } catch (error) {
        const said = readFileSync(log, 'utf8').slice(-3000);
        await stop();
        throw new Error(`the servers did not come up:\n${said}`, { cause: error });
      }
    },
  };
}
