import { manifestFor } from '../../src/sim/site.js';
import { firmware } from './operator.js';

/** `versions` are by installer. `beside` has the keys of RMS or of Redfish. */
export const recipeOf = (versions, beside = {}) =>
  JSON.stringify({
    name: 'recipe',
    ...beside,
    inBand: Object.entries(versions).map(([name, version]) => ({ name, version })),
  });

export const recipe = (versions, beside = {}, rest = {}) =>
  firmware('', { firmwareVersion: recipeOf(versions, beside), ...rest });

export const forRms = (version) => JSON.parse(manifestFor(version));

export const coldReboot = { activity: { $case: 'coldReboot', value: {} } };
export const hardPower = { activity: { $case: 'powerSequence', value: { hard: true } } };
