// The agent's own files. It acts as root on what they say, so nobody else may be able to write them.
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { z } from 'zod';
import { readJsonFile } from '../protocol/json-file.js';

const STICKY = 0o1000;

/** Throws if it cannot tell, where `existsSync` would say no. A link that leads nowhere is there, and unreadable. */
function exists(path: string): boolean {
  return fs.lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}

/** `field` is the key of the service config that names the folder. One that is absent passes. */
export function requirePrivateFolder(folder: string, field: string, { create }: { create: boolean }): void {
  try {
    if (create) fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    else if (!exists(folder)) return;
    if (fs.lstatSync(folder).isSymbolicLink()) throw new Error('it is a symbolic link');
    const real = fs.realpathSync(folder);
    for (let path = real; path !== dirname(path); path = dirname(path)) {
      const { uid, mode } = fs.statSync(path);
      if (uid !== 0 && uid !== process.geteuid?.()) throw new Error(`${path} belongs to another user`);
      if (mode & 0o002 && (path === real || !(mode & STICKY))) throw new Error(`anyone can write to ${path}`);
      if (mode & 0o020 && path === real) throw new Error('its group can write to it');
    }
  } catch (error) {
    throw new Error(`${field}: cannot use ${folder}`, { cause: error });
  }
}

/** Takes the rank's lock, which the kernel frees if we die. Returns the function that frees it. */
export function lockFolder(folder: string): () => void {
  const descriptor = fs.openSync(join(folder, 'service.lock'), 'w', 0o600);
  // Node has no flock. A lock belongs to the open file, so it stays with us when the program that took it exits.
  const { status, error } = spawnSync('flock', ['--nonblock', '3'], {
    stdio: ['ignore', 'ignore', 'ignore', descriptor],
  });
  if (status === 0) return () => fs.closeSync(descriptor);
  fs.closeSync(descriptor);
  if (error) throw new Error('the mesh agent needs Linux, with flock from util-linux', { cause: error });
  throw new Error(`another agent, or sparkring's supervisor, is using ${folder}`);
}

/** A small JSON file that is whole or absent, also after a power cut. It takes one write at a time. */
export class DurableJsonFile<T> {
  constructor(
    readonly path: string,
    private readonly schema: z.ZodType<T>,
  ) {}

  read(): T | undefined {
    return exists(this.path) ? readJsonFile(this.path, this.schema) : undefined;
  }

  async write(value: T): Promise<void> {
    await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
    await writeFile(`${this.path}.new`, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600 });
    await flush(`${this.path}.new`);
    await rename(`${this.path}.new`, this.path);
    await flush(dirname(this.path));
  }

  async remove(): Promise<void> {
    if (!exists(this.path)) return;
    await rm(this.path);
    await flush(dirname(this.path));
  }
}

/** A busy disk can take seconds over this, during which the agent must go on answering. */
async function flush(path: string): Promise<void> {
  const file = await open(path, 'r');
  await file.sync().finally(() => file.close());
}
