import type { Drivers } from '../app/drivers.js';
import type { SiteDrain } from '../core/request/drain-choice.js';
import type { WorkDefaults } from '../core/request/plan-work.js';
import type { Roles } from './access.js';
import type { Intake } from './intake.js';

/** What the API needs behind it. */
export interface Backend extends Drivers, SiteDrain {
  intake: Intake;
  /** Work that is asked for after an edit of the budget must not reach the ledger before the edit does. */
  tellLedger(): Promise<void>;
  workDefaults: WorkDefaults;
  /** Asked at each call, so that an edit takes effect without a restart. */
  roles(): Roles;
}
