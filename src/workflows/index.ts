export { rank } from './rank.js';
export { admission } from './admission/admission.js';
export { maintenance } from './operation/maintenance.js';
export { recovery } from './operation/recovery.js';
export { rollout } from './rollout/rollout.js';
export { delivery, notifier } from './notifier.js';
export { site } from './site.js';
export { baseline, survey } from './baseline.js';
