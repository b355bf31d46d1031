// The simulated site has a database of its own, so that work for it can never reach a real site (P13).
import type { Client } from '@temporalio/client';
import { existsSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { readBinding } from '../../app/binding.js';
import { inputOf } from '../../app/runs.js';
import { readSiteFile } from '../../config/site-file.js';
import type { OperationInput } from '../../core/operation/input.js';
import { countMatches, machineIn, machineOf, type Machine } from '../../core/site/machines.js';
import { connectTemporal } from '../../drivers/temporal.js';
import { Closers } from '../closers.js';
import { openSite } from '../open-site.js';
import { startEmbeddedTemporal, type EmbeddedOptions } from './embedded-temporal.js';

const FILES = ['temporal.db-wal', 'temporal.db-shm', 'temporal.db'];

/** Before namespaces had sites, both kinds used the database in `from`. It moves only if all its work was simulated. */
export async function moveSimulatedDatabase(
  from: string,
  { dataDir, guard }: EmbeddedOptions,
  siteFile: string,
): Promise<void> {
  if (existsSync(join(dataDir, 'temporal.db')) || !existsSync(join(from, 'temporal.db'))) return;
  const isSimulated = await Closers.guard(async (closers) => {
    const site = openSite(readSiteFile(siteFile));
    closers.add(site.close);
    const server = await startEmbeddedTemporal({ dataDir: from, guard });
    closers.add(server.stop);
    const temporal = await connectTemporal({ address: server.address, namespace: 'default' });
    closers.add(() => temporal.connection.close());
    const answer = await hasOnlyWorkFor(temporal, [...(await site.inventory.topology()).nodes.values()].map(machineOf));
    await closers.close();
    return answer;
  });
  for (const file of isSimulated ? FILES : [])
    if (existsSync(join(from, file))) renameSync(join(from, file), join(dataDir, file));
}

async function hasOnlyWorkFor(temporal: Client, machines: readonly Machine[]): Promise<boolean> {
  if (await readBinding(temporal)) return false;
  const ids = new Set(machines.map(({ id }) => id));
  let hasWork = false;
  for await (const { workflowId } of temporal.workflow.list({ query: "WorkflowType = 'maintenance'" })) {
    const { impact } = await inputOf<OperationInput>(temporal, workflowId);
    // A real site may happen to use the simulator's addresses.
    const named = impact.map(machineIn).filter(({ id }) => ids.has(id));
    if (countMatches(named, machines) < impact.length) return false;
    hasWork = true;
  }
  return hasWork;
}
