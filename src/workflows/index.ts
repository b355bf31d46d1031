export { rank } from './rank.js';
export { admission } from './admission.js';
export { maintenance } from './maintenance.js';
export { recovery } from './recovery.js';
export { rollout } from './rollout.js';
