import { expect, test } from 'vitest';
import { outlineManifest } from '../../src/core/request/manifest.js';

const board = (Type, ...names) => ({ Type, Components: { Firmware: names.map((Component) => ({ Component })) } });

test.for([
  [[board('Compute Node', 'BMC'), board('Switch Tray')], ['compute']],
  [[board('Compute Node', 'BMC', 'LiteOn PSU')], ['compute', 'power_shelf']],
  [[board('Compute Tray', 'Delta-PMC')], ['power_shelf']],
  [[board('Fan Wall', 'BMC'), board(' switch tray ', 'BMC')], ['switch']],
])('the boards %j have firmware for %j', ([BoardSKUs, kinds]) => {
  const manifest = JSON.stringify({ ProductName: 'p', Milestones: [{ Name: 'm', BoardSKUs }] });
  expect(outlineManifest(manifest, 'manifest').firmwareKinds).toEqual(kinds);
});
