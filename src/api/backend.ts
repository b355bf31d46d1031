import type { Drivers } from '../app/drivers.js';
import type { Timings } from '../core/operation/input.js';
import type { WorkDefaults } from '../core/request/plan-work.js';
import type { Roles } from './access.js';
import type { Intake } from './intake.js';

/** What the API needs behind it. */
export interface Backend extends Drivers {
  intake: Intake;
  timings: Timings;
  gpusPerTray: number;
  workDefaults: WorkDefaults;
  /** Asked at each call, so that an edit takes effect without a restart. */
  roles(): Roles;
}
