// First, as a schema reads the setting when it is made.
import './sandbox.js';

export { rank } from './rank.js';
export { admission } from './admission/admission.js';
export { maintenance } from './operation/maintenance.js';
export { recovery } from './operation/recovery.js';
export { rollout } from './rollout/rollout.js';
export { delivery, notifier } from './notifier.js';
export { site } from './site.js';
export { baseline, survey } from './baseline.js';
export { remediation } from './remediation.js';
export { steering } from './steering.js';
export { startBooking } from './operation/start-booking.js';
