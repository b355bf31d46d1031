import { expect, test } from 'vitest';
import { freezes, windows } from '../../src/config/calendar.js';
import { indexTopology } from '../../src/core/site/topology.js';
import { rehearse, setStage } from '../../src/rehearsal/rehearse.js';

const HOUR = 3_600_000;
const tray = (at) => ({
  id: `t${at}`,
  kind: 'compute',
  rack: `r${at}`,
  domain: `d${at}`,
  groups: [],
  labels: { row: 'A' },
});

/** In hours, for each way to drain: four idle domains of one tray and two hours' work each, from midnight. */
function hoursWith({ per = [], written = [], frozen = [] }) {
  const calendar = { windows: windows.parse(written), freezes: freezes.parse(frozen) };
  const limits = { calendar, groupBudgets: per, graceMs: 4 * HOUR, beginsAt: Date.parse('2027-01-11T00:00Z') };
  const site = { topology: indexTopology([0, 1, 2, 3].map(tray)), gpusPerTray: 4, limits };
  const stage = setStage(site, [{ submitS: 0, durationS: 1, gpus: 1 }], { seed: 1, workMs: 2 * HOUR });
  return rehearse(stage).map(({ days }) => Math.round(days * 24));
}

test.for([
  ['nothing', {}, 2],
  ['one tray a row', { per: [{ by: 'row', maxUnavailable: { count: 1 } }] }, 8],
  ['a window', { written: [{ from: '10:00', to: '12:00', zone: 'UTC' }] }, 12],
  ['a freeze', { frozen: [{ from: '2027-01-10T00:00Z', to: '2027-01-12T00:00Z', reason: 'launch' }] }, 26],
])('a rehearsal keeps to %s', ([, limits, hours]) => {
  expect(hoursWith(limits)).toEqual([hours, hours, hours]);
});
