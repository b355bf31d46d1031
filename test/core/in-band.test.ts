import { test, expect } from 'vitest';
import { objectionToJoining } from '../../src/core/in-band/joining.js';
import { readInBand } from '../../src/core/in-band/manifest.js';
import {
  FLASH_BY_RMS,
  stepsWithInBand,
  inBandMoveOf,
  judgeLostInstall,
  judgeRecipe,
} from '../../src/core/in-band/steps.js';
import { isCalledFor } from '../../src/core/operation/checks.js';
import { stepsFor } from '../../src/core/redfish/steps.js';
import { parseRedfishManifest } from '../../src/core/redfish/manifest.js';

const install = (name, restart) => ({ name, restart, version: '2' });
const manifest = (inBand, more = {}) => JSON.stringify({ inBand, ...more });
const DRIVER = { name: 'driver', version: '580.65.06' };

function redfishSteps(...activations) {
  const written = activations.map((activate, at) => ({
    file: `p${at}`,
    sha256: '0'.repeat(64),
    expect: { [`P${at}`]: '2' },
    activate,
  }));
  const { packages } = parseRedfishManifest(JSON.stringify({ name: 'r', packages: written }), 'it');
  return stepsFor(packages, packages, [], {}, 'on');
}
const inBrief = (steps) =>
  steps.map(({ title }) => title.replace(/ for .*| 2$|power |install |upload /g, '')).join(', ');

test.each([
  ['one restart for all', [], [install('a', true), install('b', true)], 'a, b, off, on'],
  ['no restart that nobody wants', [], [install('a', false)], 'a'],
  ['a kernel before its driver', [], [install('k', 'before-next'), install('a', true)], 'k, off, on, a, off, on'],
  ['no second restart after a kernel', [], [install('k', 'before-next'), install('a', false)], 'k, off, on, a'],
  ['firmware first', [FLASH_BY_RMS], [install('a', true)], 'flash firmware, a, off, on'],
  ['packages that share an activation', redfishSteps('with-next', 'power-cycle'), [], 'p0, p1, off, on'],
  ['a last package with nothing to wait for', redfishSteps('with-next'), [], 'p0, off, on'],
  [
    'one restart for packages and installs',
    redfishSteps('with-next', 'with-next'),
    [install('a', true)],
    'p0, p1, a, off, on',
  ],
  ['a restart for packages alone', redfishSteps('with-next'), [install('a', false)], 'p0, a, off, on'],
])('a recipe has %s', (_, firmware, installs, expected) => {
  const steps = stepsWithInBand(firmware, installs, ['a']);
  expect(inBrief(steps)).toBe(expected);
  expect(steps.map((step) => Boolean(inBandMoveOf(step).proves))).toEqual(steps.map((step) => step === steps.at(-1)));
  // Nothing is installed on a host that has yet to boot.
  for (const [at, step] of steps.entries())
    if (step.boots && steps[at + 1]?.title.startsWith('install')) expect(inBandMoveOf(step).awaits).toEqual(['a']);
});

test.each([
  ['may still run', { end: 'running', isProved: true, isRepeatable: true }, 'lost'],
  ['ended well', { end: {}, precedesRestart: true }, undefined],
  ['failed', { end: { failure: 'no space' }, isRepeatable: true }, 'failed'],
  ['was cut short', { end: 'cut-short' }, 'lost'],
  ['was cut short, and may be repeated', { end: 'cut-short', isRepeatable: true }, 'again'],
  ['was cut short, and shows its version', { end: 'cut-short', isProved: true }, undefined],
  ['was cut short before a restart', { end: 'cut-short', isProved: true, precedesRestart: true }, 'unknown'],
])('a lost install that %s', (_, lost, expected) => {
  const verdict = judgeLostInstall(lost);
  expect(verdict?.outcome ?? verdict?.stage).toBe(expected);
});

test.each([
  ['a version with a space', [{ ...DRIVER, version: '1; reboot' }], [], 'must be 1 to 128 of the characters'],
  ['a version that is a number', [{ ...DRIVER, version: 580.6 }], [], 'put a number in quotes'],
  ['a program of its own', [{ ...DRIVER, install: ['sh'] }], [], 'install'],
  ['one installer twice', [DRIVER, { ...DRIVER, name: 'Driver' }], [], 'name each installer once'],
  ['a component that it lacks', [DRIVER], ['BMC'], 'no component BMC; it has driver'],
])('a manifest with %s is refused', (_, parts, components, error) => {
  expect(() => readInBand(manifest(parts), 'it', components)).toThrow(error);
});

test.each([
  [[], 1, []],
  [['Driver'], 1, undefined],
  [['BMC'], 0, ['BMC']],
  [['BMC', 'driver'], 1, ['BMC']],
])('the components %j choose among installers and firmware', (components, parts, outside) => {
  const read = readInBand(manifest([DRIVER], { packages: [] }), 'it', components);
  expect([read.parts.length, read.outside]).toEqual([parts, outside]);
});

test.each([
  [undefined, { power: true }, [], true],
  [['firmware'], { power: true }, [], false],
  [['firmware', 'take'], { take: {} }, [], true],
  [['firmware'], { power: true }, ['a held operation'], true],
])('a check after %j, for %j', (after, work, repairs, expected) => {
  expect(isCalledFor({ after }, work, { repairs })).toBe(expected);
});

const part = (component, status) => ({ component, status, installed: status === 'matched' ? '2' : '1', wanted: '2' });

test.each([
  ['still matches', { ok: true, value: [part('BMC', 'matched'), part('NIC', 'unverified')] }, { outcome: 'succeeded' }],
  ['is not in the manifest', undefined, { outcome: 'succeeded' }],
  ['has gone back', { ok: true, value: [part('BMC', 'mismatched')] }, { stage: 'verify', mismatch: true }],
  ['cannot be read', { ok: false, error: 'no answer' }, { stage: 'verify' }],
])('a recipe ends on a reading of firmware that %s', (_, firmware, expected) =>
  expect(judgeRecipe({ outcome: 'succeeded' }, [part('driver', 'matched')], firmware)).toMatchObject(expected),
);

test.each([
  ['2', ['2', '2'], undefined],
  ['2', ['2', undefined], undefined],
  [undefined, [], undefined],
  ['1', ['2', '2'], expect.stringContaining('runs imex 2, and it would come back on 1')],
  ['2', ['2', '3'], expect.stringContaining('runs imex 3,')],
  ['2', [undefined], expect.stringContaining("no other tray's can be read")],
  [undefined, ['2'], expect.stringContaining('its own cannot be read')],
])('a tray on %s that joins a domain on %j', (own, others, objection) =>
  expect(objectionToJoining({ installer: 'imex', own, others })).toEqual(objection),
);
