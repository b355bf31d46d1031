// The guards' pure rules. test/sites tries the same against real servers.
import { describe, expect, test } from 'vitest';
import { guardSchema, longestWarningMs } from '../../src/config/guards.js';
import { pathFrom } from '../../src/config/values.js';
import { fits } from '../../src/drivers/guards/kubernetes/pod-filter.js';
import { matchTrays } from '../../src/drivers/guards/names.js';
import { usageOf } from '../../src/drivers/guards/reports.js';
import { stepToBook } from '../../src/drivers/guards/slurm/booking.js';
import { ourDrain, stepToGuard } from '../../src/drivers/guards/slurm/drain.js';
import { parseConfig, parseRecords, parseReservations } from '../../src/drivers/guards/slurm/parse.js';
import { reportOf } from '../../src/drivers/guards/slurm/report.js';
import { describeSleep, sleepersAmong } from '../../src/drivers/guards/slurm/sleep.js';

const HOUR = 3_600_000;
const settingsOf = (guard) => guardSchema(pathFrom('/')).parse(guard);

describe('names', () => {
  /** "id=hostname", or one name for both. */
  const trayOf = (text) => ({ id: text.split('=')[0], kind: 'compute' as const, hostname: text.split('=')[1] });

  test.each([
    ['a.example.com', [], ['a', 'ab'], 'a'],
    ['A', [], ['a.example.com', 'ab.example.com'], 'a.example.com'],
    ['a.site1.example.com.', [], ['a.site1', 'a.site2'], 'a.site1'],
    ['a.site1', [], ['a.site2', 'a.site10'], undefined],
    ['a', [], ['a', 'a.site1'], 'a'],
    ['a', [], ['a.site1', 'a.site2'], 'a could be its node a.site1 or a.site2'],
    ['t1=a', [], ['t1', 'a'], 'a'],
    ['a=a.example.com', [], ['a'], 'a'],
    ['t1=a.example.com', [], ['t1', 'a'], 'a.example.com could be its node a or t1'],
    ['a.site1', ['a.site2'], ['a'], 'its node a could be the tray a.site1 or a.site2'],
    ['a.site1', ['a.site2'], ['a', 'a.site2'], 'a'],
    ['a.site1', ['a'], ['a'], undefined],
    ['a', ['a.site1'], ['a'], 'a'],
    ['t1=a.site1', ['renamed=a.site1'], ['a'], 'a'],
    ['10.0.0.1', [], ['10', '10.0.0.10'], undefined],
  ])('%s, beside the trays %j, among the nodes %j: %s', async (tray, others, names, expected) => {
    const nodes = names.map((name) => ({ name }));
    const [match] = await matchTrays([trayOf(tray)], nodes, async () => others.map(trayOf));
    expect(match?.ambiguity ?? match?.nodes[0].name).toBe(expected);
  });
});

test('a list of users is cut short and in one order, and the times cover them all', () => {
  const users = Array.from({ length: 100 }, (_, n) => ({ id: `job ${n}`, startedAt: n, endsAt: 1000 + (n >> 1) }));
  expect(usageOf(users)).toMatchObject({ users: { length: 16 }, freeAt: 1049, busySince: 0 });
  expect(usageOf(users.toReversed())).toEqual(usageOf(users));
  expect(usageOf([...users, { id: 'endless' }]).freeAt).toBeUndefined();
});

describe('the site file', () => {
  const pod = { namespace: 'kube-system', labels: { 'example.com/app': 'dns', tier: '1' } };

  test.each([
    [{ namespaces: ['default', 'kube-system'] }, true],
    [{ namespaces: ['default'], selector: 'tier=1' }, false],
    [{ namespaces: ['kube-system'], selector: 'tier=2' }, false],
    [{ selector: 'example.com/app == dns, tier' }, true],
    [{ selector: 'tier in (1, 2),!batch,team!=x' }, true],
    [{ selector: 'tier notin (1,2)' }, false],
    [{ selector: 'constructor' }, false],
    [{ selector: { 'example.com/app': 'dns', tier: 1 } }, true],
  ])('the filter %j fits a pod: %s', (ignore, expected) => {
    expect(fits(pod, settingsOf({ kind: 'kubernetes', ignore }).ignore)).toBe(expected);
  });

  test.each([
    [{}, 'namespaces, selector or both'],
    [{ namespaces: [] }, 'a list of namespaces'],
    [{ namespaces: ['kube-*'] }, 'whole name'],
    ...[' ', {}, 'app: dns', 'a=b,', '!a=b', 'a in ()', { matchLabels: { a: 'b' } }].map((selector) => [
      { selector },
      'a label selector',
    ]),
  ])('the filter %j is refused', (evictAtOnce, message) => {
    expect(() => settingsOf({ kind: 'kubernetes', evictAtOnce })).toThrow(message);
  });

  test('a warning takes a signal that a job can catch, however it is spelt', () => {
    const guard = settingsOf({ kind: 'slurm', warn: { signal: 'sigusr1', wait: '1h' } });
    expect(guard.warn).toEqual({ signal: 'USR1', waitMs: HOUR });
    expect(longestWarningMs([settingsOf({ kind: 'slurm' }), guard])).toBe(HOUR);
    expect(() => settingsOf({ kind: 'slurm', warn: { signal: 'KILL' } })).toThrow('a signal that a job can catch');
  });
});

describe('Slurm', () => {
  const nodeIn = (state) => ({
    name: 'n1',
    states: new Set(state.split('+')),
    reason: 'mnme v1: a',
    comment: '[mnme v1: a drained it]',
    bootTime: '2027-01-01T00:00:00',
    partitions: ['p', 'q'],
  });

  test.each([
    ['IDLE+DRAIN+POWERED_DOWN+NOT_RESPONDING', 'guarded'],
    ['IDLE+DRAIN+POWER_DOWN', 'draining'],
    ['IDLE+DRAIN+POWERING_DOWN', 'draining'],
    ['IDLE+DRAIN+POWERING_UP+NOT_RESPONDING', 'draining'],
    ['IDLE+MAINTENANCE+RESERVED', 'serving'],
  ])('a node that is %s is %s, with no alert', (state, expected) => {
    expect(reportOf('a', nodeIn(state), [], [])).toMatchObject({ state: expected, alerts: [] });
  });

  test.each([
    ['it has no boot time', { ...nodeIn('IDLE+DRAIN'), bootTime: undefined }],
    ['its state is one that mnme does not know', nodeIn('ERROR+DRAIN')],
  ])("a node's health is unknown if %s", (_, node) => {
    expect(reportOf('a', node, [], []).alerts).toMatchObject([{ id: 'UnknownHealth' }]);
  });

  test.each([parseReservations, parseRecords, parseConfig])('%o takes no silence for "there is none"', (parse) => {
    for (const output of ['', 'Access denied\n']) expect(() => parse(output)).toThrow('does not understand');
  });

  test('a node may sleep if the time of its partition is not shown', () => {
    const config = parseConfig('SuspendProgram = /bin/off\nSuspendTime = INFINITE\n');
    expect(sleepersAmong([nodeIn('IDLE')], config, parseRecords('PartitionName=p\n'))).toHaveLength(1);
  });

  test.each([
    ['gres/gpu count reported lower than configured (3 < 4)', 'drained', true],
    ['Low CPUs, Low RealMemory (reported:9 < 100.00% of configured:10) : Not responding', 'drained', true],
    ['gres/gpu:h100 count too low (3 < 4), Low socket*core*thread count', 'drained', true],
    ['gres/gpu count reported lower than configured (3 < 4), see the ticket', 'drained', false],
    ['Low CPUs : Prolog/Epilog failure', 'drained', false],
    ['Low CPUs', 'works on', false],
    ['bad DIMM', 'drained', false],
  ])('the reason %j on a node that we have %s is still ours: %s', (reason, verb, expected) => {
    const node = { ...nodeIn('IDLE+DRAIN'), reason, comment: `row 4 [mnme v1: a ${verb} it]` };
    expect(ourDrain(node) !== undefined).toBe(expected);
  });

  test('a node that is being woken for a job is drained only once it is awake', () => {
    expect(stepToGuard(nodeIn('ALLOCATED+POWERING_UP'), 'a')).toBeUndefined();
    expect(stepToGuard(nodeIn('ALLOCATED'), 'a')).toContain('state=drain');
  });

  test.each([
    ['SuspendTime = 300 sec', '', 'SuspendExcNodes'],
    ['SuspendTime = 300 sec\nSuspendExcStates = (null)', '', 'SuspendExcStates'],
    ['SuspendTime = 300 sec\nSuspendExcStates = down,drain', '', undefined],
    ['SuspendTime = 300 sec\nSuspendExcNodes = n[1-2]', '', undefined],
    ['SuspendTime = 300 sec\nSuspendExcNodes = n[1-2]:1', '', 'SuspendExcNodes'],
    ['SuspendTime = 300 sec\nSuspendExcParts = q', '', undefined],
    ['SuspendTime = 300 sec', 'SuspendTime=INFINITE', undefined],
    ['SuspendTime = INFINITE', 'SuspendTime=60', 'SuspendExcNodes'],
    ['SuspendTime = INFINITE', 'SuspendTime=GLOBAL', undefined],
  ])('with %j and a partition with %j, doctor asks for %s', (lines, partition, key) => {
    const config = parseConfig(`SuspendProgram = /bin/off\nEpilog = (null)\n${lines}\n`);
    const partitions = parseRecords(`PartitionName=p ${partition}\nPartitionName=q\n`);
    const concerns = describeSleep(
      sleepersAmong([nodeIn('IDLE')], config, partitions).map(({ name }) => name),
      config,
    );
    expect(concerns.map(({ fix }) => /SuspendExc\w+/.exec(fix)[0])).toEqual(key ? [key] : []);
  });

  test.each([
    ['nothing for one that is right', { name: 'mnme_v1_a_1', start: -HOUR, end: 23 * HOUR }, undefined, 0],
    ['a renewal of one that is half over', { name: 'mnme_v1_a_1', start: -13 * HOUR, end: 11 * HOUR }, 'update', 0],
    ['a booking after theirs has ended', { name: 'theirs', start: -2 * HOUR, end: -HOUR }, 'create', 0],
    ['none where theirs comes again', { name: 'theirs', start: -2 * HOUR, end: -HOUR, repeats: true }, undefined, 1],
    ['none over one that only looks like ours', { name: 'mnme-test', start: 0, end: HOUR }, undefined, 1],
  ])('booking asks for %s', (_, reservation, verb, takenCount) => {
    const booking = { owner: 'a', nodes: ['n1'], from: -HOUR };
    const { command, taken } = stepToBook([{ nodes: ['n1'], repeats: false, ...reservation }], booking, 0);
    expect([command?.[0], taken.size]).toEqual([verb, takenCount]);
  });
});
