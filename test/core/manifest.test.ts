import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { outlineManifest } from '../../src/core/request/manifest.js';
import { planWork } from '../../src/core/request/plan-work.js';
import { scopeOf } from '../../src/core/request/scope.js';
import { manifestFor } from '../../src/sim/site.js';

const payload = (more = {}) => ({ Location: 'https://firmware.example/a.fwpkg', Type: 'Firmware', ...more });
const part = (Component, more = {}) => ({ Component, Version: '2', Type: 'Prod', Locations: [payload()], ...more });
const board = (Type, ...parts) => ({
  Type,
  Components: { Firmware: parts.map((entry) => (typeof entry === 'string' ? part(entry) : entry)) },
});
const manifestOf = (BoardSKUs, ProductName = 'p') =>
  JSON.stringify({ ProductName, Milestones: [{ Name: 'm', BoardSKUs }] });

const TRAY = { id: 't', kind: 'compute' };
const SWITCH = { id: 's', kind: 'switch' };
const SHELF = { id: 'p', kind: 'power_shelf', type: 'POWERSHELF_GB200_LITEON' };
const RACK = [TRAY, SWITCH, SHELF];

function plan(activity, targets, { channel = undefined, named = [] } = {}) {
  const defaults = { manifest: () => undefined, hasFabricTopology: true, channel, seal: String };
  return planWork([activity], targets, defaults, scopeOf(named));
}
const flash = (boards, components = [], product = undefined) => ({
  kind: 'firmware',
  manifest: manifestOf(boards, product),
  components,
  force: false,
});

test.for([
  [[board('Compute Node', 'BMC'), board('Switch Tray')], ['compute']],
  [[board('Compute Node', 'BMC', 'LiteOn PSU')], ['compute', 'power_shelf']],
  [[board('Compute Tray', 'Delta-PMC')], ['power_shelf']],
  [[board('Fan Wall', 'BMC'), board(' switch tray ', 'BMC')], ['switch']],
  [[board('PowerShelf', 'LiteOn PSU')], ['power_shelf']],
  [[board('VRNVL72 Compute Node', 'BMC')], ['compute']],
  [[board(undefined, 'BMC'), board(null, 'BMC'), board('POWER SHELF', 'Delta-PSU')], ['power_shelf']],
])('the boards of case %# have firmware for the right kinds', ([boards, kinds]) => {
  expect(outlineManifest(manifestOf(boards), 'manifest').firmwareKinds).toEqual(kinds);
});

test.for([
  ['a blank Location', [payload({ Location: ' ' })]],
  ['a null Location', [payload({ Location: null })]],
  ['a location with no Type', [payload({ Type: undefined })]],
  ['only a certificate', [payload({ Type: 'Certificate' })]],
  ['only a recovery image', [payload({ Location: '/fw/hmc_recovery.fwpkg' })]],
  ['no locations', undefined],
])('a part with %s is refused, by name', ([, Locations]) => {
  const boards = [board('Compute Node', 'BMC', part('HMC', { Locations })), board('Switch Tray', 'CPLD')];
  expect(() => plan(flash(boards), RACK)).toThrow(
    /firmware_upgrade: .*nothing to download for HMC.*Firmware or Binary/,
  );
  expect(plan(flash(boards), [SWITCH]).firmware).toBeDefined();
  expect(plan(flash(boards, ['BMC']), [TRAY]).firmware).toBeDefined();
});

test('a part that RMS would not flash needs no payload', () => {
  const empty = (name) => part(name, { Locations: [] });
  const boards = [board('Compute Node', 'BMC', empty('CX7'), empty('SSD'), 'LiteOn PSU', empty('Delta-PSU'))];
  expect(plan(flash(boards), RACK).firmware.kinds).toEqual(['compute', 'power_shelf']);
  expect(() => plan(flash(boards, ['CX7']), RACK)).toThrow('nothing to download for CX7');
  expect(() => plan(flash([board('Compute Node', empty('SSD'))]), RACK)).toThrow('nothing to download for SSD');
});

test("a binary is a payload, and so is a VR NVL72's untyped BMC package", () => {
  const bmc = (Type) => [board('Compute Node', part('BMC', { Locations: [payload({ Type })] }))];
  expect(plan(flash(bmc('binary')), [TRAY]).firmware).toBeDefined();
  expect(plan(flash(bmc(undefined), [], 'VR-NVL72'), [TRAY]).firmware).toBeDefined();
});

test.for([
  [['BMC'], ['compute', 'switch']],
  [['bios'], ['switch']],
  [['GPU_0'], ['compute']],
  [
    ['CX7', 'LiteOnPSU'],
    ['compute', 'power_shelf'],
  ],
])('the components %j go to %j', ([components, kinds]) => {
  const boards = [
    board('Compute Node', 'BMC', 'HMC', 'CX7'),
    board('Switch Tray', 'BMC+FPGA+EROT', 'SBIOS+EROT'),
    board('Power Shelf', 'LiteOn PSU'),
  ];
  expect(plan(flash(boards, components), RACK).firmware.kinds).toEqual(kinds);
});

test('a component that no target has is refused, with those that there are', () => {
  const boards = [board('Compute Node', 'BMC', 'HMC'), board('Switch Tray', 'CPLD')];
  expect(() => plan(flash(boards, ['BMC', 'CPLD']), [TRAY])).toThrow(/no component CPLD .*it has BMC, HMC/);
});

test('a named node that would get no work is refused, and one of a rack is not', () => {
  const trayOnly = flash([board('Compute Node', 'BMC')]);
  expect(plan(trayOnly, RACK, { named: [TRAY] }).firmware.kinds).toEqual(['compute']);
  expect(() => plan(trayOnly, RACK, { named: [TRAY, SHELF] })).toThrow(/nothing would be done to p\b/);
  expect(() => plan({ kind: 'power' }, RACK, { named: [TRAY, SWITCH] })).toThrow(/nothing would be done to s\b/);
});

test('only the chosen channel counts', () => {
  const boards = [board('Compute Node', 'BMC'), board('Switch Tray', part('CPLD', { Type: 'Dev' }))];
  expect(plan(flash(boards), RACK).firmware.kinds).toEqual(['compute']);
  expect(plan(flash(boards), RACK, { channel: 'dev' }).firmware.kinds).toEqual(['switch']);
  expect(plan(flash(boards.slice(1)), RACK).firmware.kinds).toEqual(['switch']);
  expect(() => plan(flash(boards.slice(0, 1)), RACK, { channel: 'dev' })).toThrow(/rms.channel is dev.*has prod/);
  const neither = [board('Compute Node', part('BMC', { Type: 'Beta' })), boards[1]];
  expect(() => plan(flash(neither), RACK)).toThrow(/beta, dev.*rms.channel/);
});

test.for([
  [['nvos-amd64-2.bin'], undefined],
  [['onie.bin', 'nvos-2.bin'], undefined],
  [['nvos-arm64-2.bin', 'nvos-amd64-2.bin'], undefined],
  [['a.bin', 'b.bin'], 'several .bin files'],
  [['notes.pdf', ''], 'nothing to download for NVOS'],
])('NVOS with the files %j', ([files, refusal]) => {
  const Software = [part('NVOS', { Locations: files.map((Location) => ({ Location })) })];
  const install = () =>
    plan({ kind: 'nvos', manifest: manifestOf([{ Type: 'Switch Tray', Components: { Software } }]) }, RACK);
  if (refusal) expect(install).toThrow(refusal);
  else expect(install().nvos.version).toBe('2');
});

test("the example is the simulator's manifest, and has a payload for every kind of node", () => {
  const manifest = readFileSync('examples/firmware.json', 'utf8');
  expect(JSON.parse(manifest)).toEqual(JSON.parse(manifestFor('2.0.0')));
  expect(manifest).toContain('"Type": "Firmware"');
  expect(plan({ ...flash([]), manifest }, RACK).firmware.kinds).toEqual(['compute', 'switch', 'power_shelf']);
});

const flashFrom = (Location) => flash([board('Compute Node', part('BMC', { Locations: [payload({ Location })] }))]);

test.for([
  'https://builder:hunter2@firmware.example/a.fwpkg',
  ' HTTPS://hunter2@firmware.example/a.fwpkg',
  'https://:hunter2@firmware.example/a.fwpkg',
  'https://builder:hunter2/#?@firmware.example/a.fwpkg',
  'builder:hunter2@firmware.example/a.fwpkg',
  'https://firmware.example/a.fwpkg?X-Amz-Expires=60&X-Amz-Signature=hunter2',
  'https://firmware.example/a.fwpkg?sv=2024-11-04&sp=r&sig=hunter2',
  'https://firmware.example/a.fwpkg?private_token=hunter2',
  'https://firmware.example/a.fwpkg?apiKey=hunter2',
  'https://firmware.example/a.fwpkg;jsessionid=hunter2',
  'https://firmware.example/a.fwpkg#access_token=hunter2',
  'https://firmware.example/a.fwpkg?k=hunter2hunter2hunter2',
])('%j is refused, as its secret would be stored', (address) => {
  const refusal = /^(?!.*hunter2)activities.firmware_upgrade: the address at line 1, .* stored in the clear/;
  expect(() => plan(flashFrom(address), [TRAY])).toThrow(refusal);
});

test.for([
  ['with escaped slashes', (text) => text.replace('https://', 'https:\\/\\/builder:hunter2\\u0040')],
  ['under a key that RMS does not read', (text) => text.replace('{', '{\n"Notes": "see ftp://a:hunter2@b/c",')],
  ['under a key that is repeated', (text) => text.replace('"Location"', '"Location": "https://a:hunter2@b/c", $&')],
])('a password is found %s', ([, spoil]) => {
  const activity = flash([board('Compute Node', 'BMC')]);
  expect(() => plan({ ...activity, manifest: spoil(activity.manifest) }, [TRAY])).toThrow(/a user or a password/);
});

test.for([
  'https://firmware.example:8443/releases/bmc@2.0/a.fwpkg',
  'https://[2001:db8::1]:8443/bmc@2.0/a.fwpkg',
  'https://firmware.example/signed/token/a.fwpkg?download=true&ref=main',
  'https://firmware.example/a.fwpkg?versionId=3HL4kqtJlcpXroDTDmJ1',
  'file:///srv/firmware/a@2.fwpkg',
])('%j has no secret', (address) => expect(plan(flashFrom(address), [TRAY]).firmware.manifest).toContain(address));
