import { status } from '@grpc/grpc-js';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { SMALL_RACK } from '../support/stack.js';
import { removeFolder } from '../support/remove-folder.js';

/** "OK", or the refusal as "CODE: message". */
export const outcomeOf = (call) =>
  call.then(
    () => 'OK',
    (error) => `${status[error.code]}: ${error.details}`,
  );

/** Keeps an operation Scheduled, at no cost to the site. */
export const PARKED = { startTime: new Date(Date.now() + 86_400_000) };

/** A folder, a simulated site and a Temporal server, for tests that start mnme themselves. */
export async function startGround(closers) {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-test-'));
  closers.add(() => removeFolder(dir));
  const sim = await startSimulatedSite({ racks: 4, shape: SMALL_RACK });
  closers.add(sim.close);
  const server = await startEmbeddedTemporal({ dataDir: dir });
  closers.add(() => (server.process.kill('SIGKILL'), server.stop()));
  return { dir, sim, server };
}

/** Returns the paths, as a site file's `tls` wants them. */
export function writeIdentity(dir, name, identity) {
  const paths = {};
  for (const part of ['ca', 'cert', 'key']) writeFileSync((paths[part] = join(dir, `${name}.${part}`)), identity[part]);
  return paths;
}
