// An inventory that knows which trays are retired.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { unpack } from '../core/ledger/claim.js';
import { LEDGER_ID } from '../core/names.js';
import type { Topology } from '../core/site/topology.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import { summaryQuery } from './messages/ledger.js';

const BRIEF_MS = 1000;
const ANSWER_MS = 20_000;

/**
 * To miss a retirement is safe, as the ledger says so with the grant. To miss a return is not, so while any tray is
 * retired the ledger's word is waited for.
 */
export function withRetired(inventory: Inventory, temporal: Client, knownForMs: number): Inventory {
  let known = { keys: '', at: -Infinity };
  let reading: { whole: Promise<void>; brief: Promise<unknown> } | undefined;
  let last: { plain: Topology; keys: string; topology: Topology } | undefined;

  async function read(): Promise<void> {
    const at = performance.now();
    const ledger = temporal.workflow.getHandle(LEDGER_ID);
    const { retired = '', rebuilding } = await temporal.withDeadline(Date.now() + ANSWER_MS, () =>
      ledger.query(summaryQuery),
    );
    if (rebuilding && known.keys)
      throw new Error('the ledger is being rebuilt, and cannot say which trays are retired');
    known = { keys: retired, at };
  }

  function startReading(): NonNullable<typeof reading> {
    const whole = read().finally(() => (reading = undefined));
    return { whole, brief: Promise.race([whole.catch(() => undefined), sleep(BRIEF_MS, undefined, { ref: false })]) };
  }

  return {
    ...inventory,
    async topology(freshRacks) {
      const ageMs = performance.now() - known.at;
      if (ageMs > knownForMs) {
        reading ??= startReading();
        if (known.keys) await reading.whole;
        // A busy process hears soon enough, and one without a worker must still accept requests.
        else if (ageMs > 3 * knownForMs) await reading.brief;
      }
      const plain = await inventory.topology(freshRacks);
      const { keys } = known;
      if (!keys) return plain;
      if (last?.plain !== plain || last.keys !== keys)
        last = { plain, keys, topology: { ...plain, retired: new Set(unpack(keys).keys()) } };
      return last.topology;
    },
  };
}
