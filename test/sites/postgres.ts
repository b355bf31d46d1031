import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, chownSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import getPort from 'get-port';
import pg from 'pg';
import { vi } from 'vitest';
import { program } from './install.js';

const NOBODY = { uid: 65534, gid: 65534, cwd: '/' };

/** A real PostgreSQL on loopback. It refuses to run as root. */
export async function startPostgres() {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-postgres-'));
  const data = join(dir, 'data');
  chmodSync(dir, 0o755);
  mkdirSync(data, { mode: 0o700 });
  chownSync(data, NOBODY.uid, NOBODY.gid);
  execFileSync(
    program('initdb'),
    ['-D', data, '-A', 'trust', '-U', 'mnme', '-E', 'UTF8', '--no-locale', '--no-sync'],
    NOBODY,
  );
  const port = await getPort({ host: '127.0.0.1' });
  const url = `postgres://mnme@127.0.0.1:${port}/postgres`;

  async function query(sql) {
    const client = new pg.Client(url);
    await client.connect();
    return client.query(sql).finally(() => client.end());
  }
  let server;
  async function start() {
    const args = ['-D', data, '-p', String(port), '-h', '127.0.0.1', '-k', '', '-F'];
    server = spawn(program('postgres'), args, { ...NOBODY, stdio: 'ignore' });
    await vi.waitFor(() => query('select 1'), { timeout: 30_000 });
  }
  const stop = () => server.kill('SIGQUIT') && once(server, 'exit');
  await start();
  return { url, query, start, stop, close: async () => (await stop(), rmSync(dir, { recursive: true, force: true })) };
}
