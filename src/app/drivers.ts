import type { Client } from '@temporalio/client';
import type { Calendar } from '../core/calendar/calendar.js';
import type { Timings } from '../core/operation/input.js';
import type { RemediationSettings } from '../core/remediation/rules.js';
import type { Budget } from '../core/site/budget.js';
import type { GroupBudget } from '../core/site/group-budgets.js';
import type { Check } from '../drivers/check.js';
import type { Guard } from '../drivers/guards/guard.js';
import type { AlertSource } from '../drivers/health/alertmanager.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import type { Keyring } from '../drivers/keyring.js';
import type { InstallerSettings, ProgramPlace } from '../drivers/updaters/in-band/installer.js';
import type { Updater } from '../drivers/updaters/updater.js';
import type { SiteMesh } from '../mesh/protocol/site-mesh.js';
import type { Store } from '../store/store.js';
import type { Follower } from './record/follower.js';

/** The outside world, as the activities and the API reach it. */
export interface Drivers {
  inventory: Inventory;
  guards: readonly Guard[];
  /** These and the budgets follow the site file, so read them at each use. */
  readonly checks: readonly Check[];
  readonly installers: readonly InstallerSettings[];
  readonly remediation?: RemediationSettings;
  /** The inventory's health has its firing alerts already. */
  alertSource: AlertSource;
  programPlace(): ProgramPlace;
  meshes: readonly SiteMesh[];
  updater: Updater;
  keyring: Keyring;
  readonly budget?: Budget;
  readonly groupBudgets: readonly GroupBudget[];
  /** Asked at each use, so that an edit takes effect without a restart. */
  calendar(): Calendar;
  /** Refuses new work while the site file is broken, since the mistake may be in a freeze. */
  requireSiteFile(): void;
  /** How long ago this process read the site file as it is now. */
  siteFileAgeMs(): number;
  /** As new work gets them. */
  timings: Timings;
  gpusPerTray: number;
  temporal: Client;
  /** The record. Work that holds nodes never waits for it. */
  store: Store;
  follower: Follower;
}
