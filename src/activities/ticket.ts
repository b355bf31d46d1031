import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import type { Budget } from '../core/budget.js';
import type { Guard } from '../drivers/guard.js';
import type { Inventory } from '../drivers/inventory.js';
import type { Keyring } from '../drivers/keyring.js';
import type { SiteMesh } from '../drivers/mesh/site-mesh.js';
import type { Updater } from '../drivers/updater.js';
import { RUN_WAS_RESET } from '../workflows/messages.js';

/** What the activities work with. */
export interface Drivers {
  inventory: Inventory;
  guards: readonly Guard[];
  meshes: readonly SiteMesh[];
  updater: Updater;
  keyring: Keyring;
  budget?: Budget;
  temporal: Client;
}

/** The operation that an activity works for. */
export interface Ticket {
  id: string;
  run: string;
  /** Held operations that it has taken nodes from. Their marks count as its own. */
  predecessors: string[];
  skipSafeguarding: boolean;
}

/** A reset run replays to some earlier moment and would do again what has been done. Nothing works for it. */
export function checkRun({ run }: Ticket): void {
  if (Context.current().info.workflowExecution?.runId === run) return;
  throw ApplicationFailure.nonRetryable('this run was reset, so it changes nothing', RUN_WAS_RESET);
}
