// The pure rules of the Redfish updater. Those that need a BMC are in test/system/redfish.
import { expect, test } from 'vitest';
import { stepsToTake } from '../../src/core/operation/steps.js';
import { packagesFor, parseRedfishManifest } from '../../src/core/redfish/manifest.js';
import { compareParts } from '../../src/core/redfish/parts.js';
import { judgeStep, moveOf, packagesToInstall, restoreStep, stepsFor } from '../../src/core/redfish/steps.js';
import { judgeTask, mayBeUpdate } from '../../src/core/redfish/task.js';
import { vendorOf } from '../../src/core/redfish/vendors.js';
import { refuseTooManyInstalls } from '../../src/core/request/plan-image.js';
import { planWork } from '../../src/core/request/plan-work.js';
import { manifestFor } from '../../src/sim/site.js';

const one = (expected, activate = 'none', rest = {}) => ({
  file: 'a.bin',
  sha256: 'a'.repeat(64),
  expect: expected,
  activate,
  ...rest,
});
const textOf = (...packages) => JSON.stringify({ name: 'm', packages });
const parse = (...packages) => parseRedfishManifest(textOf(...packages), 'manifest');
const part = (id, version, rest = {}) => ({ id, name: id, version, absent: false, related: [], ...rest });
const AMI = vendorOf(['AMI']);

test.for([
  [{ file: '../etc/passwd' }, 'packages[0].file'],
  [{ file: '/etc/passwd' }, 'packages[0].file'],
  [{ sha256: 'abc' }, '64 hexadecimal digits'],
  [{ expect: {} }, 'name at least one part'],
  [{ expect: { BMC: 2 } }, 'put a number in quotes'],
  [{ activate: 'reboot' }, 'must be one of none, bmc-reset'],
  [{ url: 'http://user:secret@host/a.bin' }, 'without a user name or password'],
  [{ model: ['X'] }, 'model'],
])('a package with %j is refused', ([change, message]) => {
  expect(() => parse({ ...one({ BMC: '2' }), ...change })).toThrow(message);
});

test('packages are chosen by model and by component', () => {
  const manifest = parse(
    one({ BMC: '2' }, 'none', { models: ['A'] }),
    one({ BIOS: '2' }, 'none', { models: ['A', 'B'] }),
  );
  const chosen = (model, components) => packagesFor(manifest, model, components).map(({ index }) => index);
  expect([chosen('a ', []), chosen('B', []), chosen('A', ['bmc'])]).toEqual([[0, 1], [1], [0]]);
  expect(packagesFor(manifest, 'C', [])).toBe('the manifest has no package for the model C; it has packages for A, B');
});

test.for([
  [
    'an earlier image is no match',
    'Dell',
    '*iDRAC*',
    [part('Previous-1-2.0__iDRAC.1', '2.0'), part('Installed-1-1.0__iDRAC.1', '1.0')],
    ['mismatched'],
  ],
  [
    'an id may change with its version',
    'Dell',
    'Installed-1-1.0__iDRAC.1',
    [part('Installed-1-2.0__iDRAC.1', '2.0')],
    ['matched'],
  ],
  [
    'a spare image is known by its name',
    'HPE',
    '*',
    [part('2', '2.0'), part('3', '1.0', { name: 'Redundant System ROM' })],
    ['matched'],
  ],
  ['every part must agree', 'NVIDIA', 'GPU_*', [part('GPU_0', '2.0'), part('GPU_1', '1.0')], ['matched', 'mismatched']],
  ['another spelling of a number is no match', 'AMI', 'BIOS', [part('BIOS', '02.00')], ['mismatched']],
  ['an absent part proves nothing', 'NVIDIA', 'GPU_0', [part('GPU_0', '2.0', { absent: true })], ['missing']],
  ['nor does one that is not listed', 'NVIDIA', 'GPU_*', [], ['missing']],
])('%s', ([, vendor, pattern, parts, statuses]) => {
  expect(compareParts([one({ [pattern]: '2.0' })], parts, vendorOf([vendor])).map(({ status }) => status)).toEqual(
    statuses,
  );
});

test.for([
  ['1.0', false, [0, 1]],
  ['1.5', false, [1]],
  ['1.7', false, [1]],
  ['2.0', true, [0, 1]],
])('from %s, forced: %s, a BMC that goes by way of 1.5 gets the packages %j', ([version, force, indexes]) => {
  const { packages } = parse(one({ BMC: '1.5' }), one({ BMC: '2.0' }));
  expect(packagesToInstall(packages, [part('BMC', version)], AMI, force).map(({ index }) => index)).toEqual(indexes);
});

test('each activation is a step of its own, which an abort does not stop, and the last step proves every package', () => {
  const { packages } = parse(one({ BMC: '2' }, 'bmc-reset'), one({ GPU: '2' }, 'aux-cycle'));
  const steps = stepsFor(packages, packages, [part('BMC', '1'), part('GPU', '1')], AMI, 'on');
  expect(steps.map((step) => [moveOf(step).action, Boolean(step.after), moveOf(step).proves?.packages])).toEqual([
    ['upload', false, undefined],
    ['bmc-reset', true, [0]],
    ['upload', false, undefined],
    ['off', true, undefined],
    ['aux-cycle', true, undefined],
    ['on', true, [0, 1]],
  ]);
});

test('a host that is off is powered on again only after a try of ours', () => {
  const plan = {
    steps: [{ title: 'upload' }],
    restore: restoreStep(parse(one({ BIOS: '2' }, 'power-cycle')).packages, 'off'),
  };
  const titles = (causes, isCurrent) => stepsToTake({ causes }, plan, isCurrent).map(({ title }) => title);
  const tried = [{ of: 'firmware' }];
  expect([titles([], true), titles(tried, true), titles(tried, false)]).toEqual([
    [],
    ['power on'],
    ['power on', 'upload'],
  ]);
});

const said = (key, text = '', critical = false) => ({ key, text, critical, args: [] });
test.for([
  ['written', { state: 'Completed' }],
  ['written', { state: 'UserIntervention', percent: 100 }],
  [
    'written',
    { state: 'Exception', critical: true, messages: [said('ComponentUpdateSkipped'), said('TaskAborted', '', true)] },
  ],
  ['failed', { state: 'Completed', critical: true, percent: 100 }],
  ['failed', { state: 'Exception' }],
  ['failed', { state: 'Completed', messages: [said('UpdateSuccessful'), said('ApplyFailed')] }],
  ['failed', { state: 'Completed', messages: [said('NoTargetsDetermined')] }],
  ['failed', { state: 'Exception', messages: [said('ComponentUpdateSkipped'), said('ResourceErrorsDetected')] }],
  ['failed', { state: 'Exception', messages: [said('ComponentUpdateSkipped'), said('AwaitToActivate')] }],
  ['running', { state: 'Interrupted' }],
  ['running', { state: 'SomethingNew' }],
  ['scheduled', { state: 'Pending', messages: [said('JCP001', 'Task successfully scheduled.')] }],
])('a task is %s with %j', ([state, task]) => {
  expect(judgeTask({ critical: false, messages: [], ...task }).state).toBe(state);
});

test("a reset's task is not taken for an update", () => {
  expect(['Computer Reset', 'Task 3', 'Firmware Update: Power Supply'].map((about) => mayBeUpdate({ about }))).toEqual([
    false,
    true,
    true,
  ]);
});

const [NEW, OLD] = ['matched', 'mismatched'].map((status) => [
  { component: 'BMC', installed: '1', wanted: '2', status },
]);
const PROVES = { proves: { packages: [0], parts: 1 } };
test.for([
  [
    'a finished task is not a version',
    { action: 'upload', ...PROVES },
    'job',
    { task: { state: 'written' }, versions: OLD },
    'verify',
  ],
  ['a vanished task is unknown', { action: 'upload' }, 'job', { versions: OLD }, 'lost'],
  ['unless the versions have changed', { action: 'upload', ...PROVES }, 'lost', { versions: NEW }, 'succeeded'],
  [
    'which a forced flash cannot show',
    { action: 'upload', differs: false, ...PROVES },
    'lost',
    { versions: NEW },
    'lost',
  ],
  [
    'a BMC that answers has not yet restarted',
    { action: 'bmc-reset', differs: false, ...PROVES },
    'verify',
    { restart: 'not-yet', versions: NEW },
    'verify',
  ],
  ['a lost cycle needs a sign', { action: 'aux-cycle' }, 'lost', { restart: 'overdue' }, 'lost'],
  ['an accepted shutdown is read back', { action: 'off' }, 'verify', { power: 'on' }, 'verify'],
  [
    'a version is no success with the host off',
    { action: 'on', ...PROVES },
    'lost',
    { power: 'off', versions: NEW },
    'lost',
  ],
  [
    'also if the BMC switched it off',
    { action: 'upload', endsOn: true, ...PROVES },
    'verify',
    { power: 'off', versions: NEW },
    'verify',
  ],
  [
    'a part that has gone is missed',
    { action: 'on', proves: { packages: [0], parts: 2 } },
    'verify',
    { power: 'on', versions: NEW },
    'verify',
  ],
])('%s', async ([, move, stage, found, expected]) => {
  const evidence = Object.fromEntries(
    ['task', 'power', 'restart', 'versions'].map((key) => [key, async () => found[key]]),
  );
  const progress = await judgeStep({ index: 0, differs: true, ...move }, stage, evidence);
  expect(progress.outcome ?? progress.stage).toBe(expected);
});

const SERVER = { id: 'server', kind: 'compute', updater: 'redfish' };
const TRAY = { id: 'tray', kind: 'compute', type: 'COMPUTE_GB200_NVIDIA' };
const [FOR_REDFISH, FOR_RMS] = [textOf(one({ BMC: '2' })), manifestFor('2.0.0')];
const flash = (manifest) => ({ kind: 'firmware', manifest, components: [], force: false });
test.for([
  ['the manifest is for RMS, and the updater of server is Redfish', flash(FOR_RMS), [SERVER]],
  ['the manifest is for Redfish, and the updater of tray is RMS', flash(FOR_REDFISH), [TRAY]],
  ['the updater of tray is RMS', flash(FOR_REDFISH), [SERVER, TRAY]],
  ['the updater of server is Redfish', flash(FOR_RMS), [SERVER, TRAY]],
  ['it needs RMS', { kind: 'nvos', manifest: FOR_RMS }, [SERVER]],
  ['it needs RMS', { kind: 'nmx' }, [SERVER]],
])('a request is refused with "%s"', ([message, activity, targets]) => {
  expect(() => planWork([activity], targets, { withoutRms: true })).toThrow(message);
});

test('one operation has a limit on servers times packages', () => {
  const manifest = textOf(one({ BMC: '2' }), one({ BIOS: '2' }));
  refuseTooManyInstalls(manifest, Array(600).fill(SERVER));
  expect(() => refuseTooManyInstalls(manifest, Array(601).fill(SERVER))).toThrow('use a rollout');
});
