import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { operationIdFor } from '../../src/core/ids.js';
import { storedBytes } from '../../src/core/request/request.js';
import {
  changedNodes,
  exposedNodes,
  foldIntoRacks,
  operationsOf,
  operationsToSoak,
} from '../../src/core/rollout/changed.js';
import { automaticStop, nextStep, rolloutStateOf } from '../../src/core/rollout/decide.js';
import { rolloutDetails } from '../../src/core/rollout/details.js';
import { goingBackFrom } from '../../src/core/rollout/going-back.js';
import { newRolloutRecord, recordNews } from '../../src/core/rollout/record.js';
import { acceptFinding, findingOf, sickAmong } from '../../src/core/rollout/soak.js';
import { knownAlertsOf } from '../../src/core/site/health.js';
import { idsOf, nodeOf, operationOn } from '../core/operation-model.js';

const FIRMWARE = { name: '2', kinds: ['compute', 'switch'], components: [] };
const inputWith = ({ pace = {}, work = {}, request = {}, values = {} } = {}) => ({
  version: 2,
  id: 'ID',
  request: { ignoredHealthAlertClassifications: [], ...request },
  work: { firmware: FIRMWARE, skipped: [], ...work },
  units: [{ label: 'r1' }, { label: 'r2' }, { label: 'r3' }],
  pace: { canary: 1, waveSize: 2, maxFailures: 0, soakMs: 1000, ...pace },
  accepted: { at: 0, caller: { name: 'ada' }, reason: '', values },
});
const UNITS = {
  waiting: { state: 'Scheduled' },
  done: { state: 'Completed', wave: 0 },
  skipped: { state: 'Completed', wave: 0, without: 'skipped' },
  running: { state: 'In Progress', wave: 1 },
  held: { state: 'Held', wave: 1 },
  aside: { state: 'Scheduled', wave: 1, isAside: true },
  untouched: { state: 'Failed', wave: 0, isUntouched: true },
};
const recordOf = (units, more = {}) => ({
  ...newRolloutRecord(inputWith()),
  room: 0,
  units: units.split(' ').map((name) => ({ ...UNITS[name] })),
  ...more,
});
const DUE = { soak: { isDue: true, accepted: [] } };
const PATIENT = { rounds: {} };
const STOPPED = { stop: { kind: 'paused', caller: { name: 'rollout ID' }, reason: 'stopped' } };

describe('the soak', () => {
  test.each([
    ['after the canary', 'done waiting', DUE, 'soak'],
    ['after the last wave', 'done done', DUE, 'soak'],
    ['beside a held unit', 'done held', DUE, 'soak'],
    ['beside a unit that waits for health', 'done aside', DUE, 'soak'],
    ['with places left in the wave', 'done waiting', { ...DUE, room: 1 }, 'start'],
    ['while the wave runs', 'done running waiting', DUE, 'wait'],
    ['stopped in the last soak', 'done done', { ...DUE, ...STOPPED }, 'wait'],
    ['aborted in a soak', 'done done', { ...DUE, stop: { kind: 'aborted', passedOn: true } }, 'end'],
    ['once it has passed', 'done waiting', {}, 'open-wave'],
    ['once the last has passed', 'done done', {}, 'end'],
    ['patient, in mid-wave', 'done running waiting', { ...DUE, ...PATIENT }, 'round'],
    ['patient, after a wave', 'done waiting', { ...DUE, ...PATIENT }, 'soak'],
    ['patient, once it has passed', 'done waiting', PATIENT, 'open-wave'],
    ['patient, with no soak', 'done waiting', { ...PATIENT, soak: undefined }, 'round'],
  ])('%s: %s', (_, units, more, step) => expect(nextStep(recordOf(units, more))).toBe(step));

  test('a stop in the last soak holds the rollout', () => {
    expect(rolloutStateOf(inputWith(), recordOf('done done', { ...DUE, ...STOPPED })).state).toBe('Held');
  });

  test.each([
    [0, { state: 'Completed' }, true],
    [1, { state: 'Held' }, true],
    [0, { state: 'Held' }, false],
    [1, { state: 'In Progress' }, false],
    [1, { state: 'Completed', without: 'skipped' }, false],
    [1, { state: 'Failed', isUntouched: true }, false],
  ])('in wave %i, after %o it starts anew: %s', (wave, news, isDue) => {
    const record = recordOf('running', { soak: { isDue: false, until: 5 } });
    record.units[0].wave = wave;
    recordNews(record, [{ unit: 0, ...news }]);
    expect(record.soak).toEqual({ isDue, until: isDue ? undefined : 5 });
  });

  test.each([
    ['done waiting', {}, true],
    ['done waiting', DUE, undefined],
    ['done waiting', { isCanaryApproved: true }, undefined],
    ['skipped waiting', {}, undefined],
    ['done skipped', {}, undefined],
  ])('the pause after the canary, with %s and %o: %s', (units, more, isAfterCanary) => {
    const input = inputWith({ pace: { pauseAfterCanary: true } });
    expect(automaticStop(input, recordOf(units, more), 0)?.isAfterCanary).toBe(isAfterCanary);
  });

  const [FAN, XID] = ['Fan', 'Xid'].map((id) => ({ id, classifications: [] }));
  test.each([3, 5000])('a resume accepts the alerts of %i nodes, and no others, in a bounded record', (amount) => {
    const nodes = Array.from({ length: amount }, (_, at) => ({ id: `t${at}`, knownAlerts: knownAlertsOf([FAN]) }));
    const alerts = new Map(nodes.map(({ id }) => [id, [FAN, XID]]));
    const soak = { accepted: [], found: findingOf(sickAmong(nodes, alerts)) };
    expect(soak.found).toMatchObject({ total: amount, classifications: ['Unclassified'] });
    expect(storedBytes(soak)).toBeLessThan(2000);
    acceptFinding(soak);
    alerts.set('t1', [XID, { id: 'Leak', classifications: [] }]);
    expect(sickAmong(nodes, alerts, soak.accepted)).toMatchObject([{ id: 't1', alerts: [{ id: 'Leak' }] }]);
  });
});

describe('what was changed', () => {
  const CURRENT = { outcome: 'succeeded', detail: 'already up to date', before: '2', after: '2' };
  test.each([
    ['a flash', { outcome: 'succeeded', before: '1', after: '2' }, [], true],
    ['a running flash', { outcome: 'running' }, [], true],
    ['an unknown one', { outcome: 'unknown' }, [], true],
    ['a failed one', { outcome: 'failed' }, [], true],
    ['one that is being retried', { outcome: 'pending' }, [{ of: 'firmware' }], true],
    ['one that a retry found done', { ...CURRENT, before: '1' }, [], true],
    ['a restart with the image in place', CURRENT, [], false],
    ['no flash yet', { outcome: 'pending' }, [], false],
    ["another operation's failure", { outcome: 'not-run' }, [{ of: 'firmware', inherited: true }], false],
  ])('%s', (_, result, causes, isChanged) => {
    const op = operationOn('t1');
    op.record.touched = true;
    const results = [
      { activity: 'firmware', ...result },
      { activity: 'power', outcome: 'succeeded' },
    ];
    Object.assign(nodeOf(op, 't1'), { results, causes });
    expect(idsOf(changedNodes(op.record))).toBe(isChanged ? 't1' : '');
  });

  test('a tray that was only restarted beside an image for the switches has not changed', () => {
    const op = operationOn('s1 t1');
    nodeOf(op, 's1').results[0].outcome = 'succeeded';
    nodeOf(op, 't1').results = [
      { activity: 'firmware', outcome: 'skipped' },
      { activity: 'power', outcome: 'succeeded' },
    ];
    expect(idsOf(changedNodes(op.record))).toBe('s1');
  });

  test('a soak also watches the repair that mended a unit', () => {
    const record = recordOf('done');
    record.units[0].repair = 'REPAIR';
    expect(operationsToSoak('ID', record)).toEqual([operationIdFor('ID', { unit: 0 }), 'REPAIR']);
  });

  test("a soak watches a switch's trays, and not those that are held", () => {
    const op = operationOn('s1', { phase: 'returned' });
    nodeOf(op, 's1').results[0].outcome = 'succeeded';
    nodeOf(op, 't2').phase = 'held';
    expect(idsOf(exposedNodes(op.record))).toBe('t1 s1');
  });

  test('a unit that left its sick trays for later has worked in an earlier operation', () => {
    const record = recordOf('skipped untouched waiting done');
    Object.assign(record.units[2], { attempt: 1, isProven: true });
    record.units[3].attempt = 2;
    expect(operationsOf('ID', record).map(({ id }) => id)).toEqual([
      operationIdFor('ID', { unit: 2 }),
      operationIdFor('ID', { unit: 3, attempt: 2 }),
    ]);
  });

  test('a rack stands for its nodes only if all of the changed kinds were changed', () => {
    const size = { compute: 2, switch: 1, power_shelf: 1 };
    const nodes = ['r1 compute', 'r1 compute', 'r1 switch', 'r2 compute', 'r2 compute'].map((text, id) => {
      const [rack, kind] = text.split(' ');
      return { id, rack, kind };
    });
    expect(foldIntoRacks(nodes, new Map(Object.entries({ r1: size, r2: size })))).toEqual({
      racks: ['r1'],
      kinds: ['compute', 'switch'],
      rest: nodes.slice(3),
    });
  });
});

describe('the command that goes back', () => {
  const BACK = '--firmware EARLIER_MANIFEST --force-update';
  const stopped = (units) => recordOf(units, { state: 'Held' });
  test.each([
    ['done waiting', {}, {}, BACK],
    ['held waiting', {}, {}, `${BACK} --repairs ID`],
    ['done', { work: { firmware: undefined, nvos: {}, nmx: true } }, {}, '--nvos EARLIER_MANIFEST --nmx'],
    ['done', { work: { nvos: {}, power: true } }, { kinds: ['compute'] }, `${BACK} --power`],
    [
      'done',
      { work: { firmware: { ...FIRMWARE, components: ['LiteOn PMC'], sealedToken: 'v1:secret' } } },
      {},
      `${BACK} --component 'LiteOn PMC' --access-token-env TOKEN_VARIABLE`,
    ],
    [
      'done',
      { request: { ignoredHealthAlertClassifications: ['Fan'] }, values: { unit: 'tray' } },
      { classifications: ['Fan', 'Xid'] },
      `${BACK} --unit tray --drain now --ignore-alert Fan --ignore-alert Xid`,
    ],
    ['skipped untouched waiting', {}, {}, undefined],
    ['done', { work: { firmware: undefined, power: true } }, {}, undefined],
  ])('after %s, %j, %j', (units, input, aftermath, flags) => {
    expect(goingBackFrom(inputWith(input), stopped(units), aftermath)?.command).toBe(
      flags && `mnme rollout --changed-by ID ${flags}`,
    );
  });

  test('a rollout that is going has none', () => {
    expect(goingBackFrom(inputWith(), recordOf('done running', { state: 'In Progress' }))).toBeUndefined();
  });

  test.each(["it's", '$(echo no) `echo no` *', 'a\\', '~', "line\n```\n'; echo no; '\\", '\u001b[2J'])(
    'an alert classified as %j stays one word, on one line',
    (name) => {
      const input = inputWith({ request: { ignoredHealthAlertClassifications: [name] } });
      const { command } = goingBackFrom(input, stopped('done'));
      expect(command).not.toMatch(/\p{Cc}/u);
      expect(String(execFileSync('bash', ['-c', `mnme() { printf %s "\${@: -1}"; }; ${command}`]))).toBe(name);
      expect(rolloutDetails(input, stopped('done'), 'default', [])).toContain(`\n\`\`\`\n${command}\n\`\`\``);
    },
  );
});
