import type { Client } from '@temporalio/client';
import { LEDGER_ID } from '../core/names.js';
import { Refusal } from '../core/refusal.js';
import type { Memo } from './messages.js';
import { describeRun } from './runs.js';

/** Nothing is silently unenforced, so what the first rules would ignore is refused until an admin has raised them. */
export async function requireNewRules(temporal: Client, what: string, firstStep = ''): Promise<void> {
  const ledger = await describeRun(temporal, LEDGER_ID);
  if (!ledger || ((ledger.memo as Memo | undefined)?.rules ?? 1) > 1) return;
  const step = `when no worker of 0.1.0 is left, ${firstStep}run "mnme raise-rules"`;
  throw new Refusal('FAILED_PRECONDITION', `${what} needs the ledger's newer rules; ${step}`);
}
