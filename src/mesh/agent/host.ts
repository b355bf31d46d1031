import { readdir, readFile } from 'node:fs/promises';
import { connect, type Server } from 'node:net';
import type { Argv } from '../../core/mesh/objects.js';
import { formatSeconds } from '../../core/mesh/timing.js';
import { runProgram } from '../../drivers/run-program.js';
import type { Dial } from '../protocol/client.js';

const PROBE_TIMEOUT_MS = 15_000;

/** How the agent reaches the devices of the machine that it runs on. Every call ends, in time or with an error. */
export interface Host {
  run(argv: Argv, timeoutMs?: number): Promise<string>;
  readSysfs(path: string): Promise<string>;
  listSysfs(folder: string): Promise<string[]>;
  dial: Dial;
  listen(server: Server, address: string, port: number): void;
}

export const linuxHost: Host = {
  run: ([program, ...args], timeoutMs = PROBE_TIMEOUT_MS) => runProgram(program, args, { env: process.env, timeoutMs }),

  // A wedged driver can block a read for ever, and no signal would end it.
  readSysfs: (path) =>
    new Promise((resolve, reject) => {
      const giveUp = (): void => reject(new Error(`${path} was not read within ${formatSeconds(PROBE_TIMEOUT_MS)}`));
      const timer = setTimeout(giveUp, PROBE_TIMEOUT_MS);
      void readFile(path, 'utf8')
        .then(resolve, (cause) => reject(new Error(`cannot read ${path}`, { cause })))
        .finally(() => clearTimeout(timer));
    }),

  listSysfs: (folder) => readdir(folder),
  dial: connect,
  listen: (server, address, port) => server.listen(port, address),
};

export async function runForJson(host: Host, argv: Argv): Promise<unknown> {
  const output = await host.run(argv);
  try {
    return JSON.parse(output);
  } catch (error) {
    throw new Error(`"${argv.join(' ')}" did not print JSON`, { cause: error });
  }
}
