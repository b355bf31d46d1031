import { describe, expect, test } from 'vitest';
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { remediationSchema } from '../../src/config/remediation.js';
import { isFollowed, nextRemedy } from '../../src/core/remediation/ladder.js';
import { alertsAgainst, findFault } from '../../src/core/remediation/rules.js';
import { findStorm } from '../../src/core/remediation/storm.js';
import { indexTopology } from '../../src/core/site/topology.js';
import { DAY } from '../../src/core/time.js';
import { advanceSettling, startSettling } from '../../src/core/operation/settling.js';
import { operationOn } from './operation-model.js';

const shipped = remediationSchema.parse(parse(readFileSync('examples/remediation.yaml', 'utf8')).remediation);
const alert = (id, message = '', classifications = []) => ({ id, message, classifications });

describe('the shipped rules', () => {
  test.for([
    ['NHC: check_nvsmi: NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.', 'off-the-bus'],
    ['NHC: Xid: 79', 'off-the-bus'],
    ['NHC: XID 790', undefined],
    ['xid 45, then xid 119', 'gpu-firmware'],
    ['NHC: XID 13', undefined],
    ['Kill task failed', 'stuck-job'],
    ['reserved for the vendor', undefined],
  ])('a drain for "%s" is %s', ([drainReason, rule]) =>
    expect(findFault(shipped.rules, { alerts: [], drainReason })?.rule).toBe(rule),
  );

  test.for([
    [[alert('SysLogsXIDError', 'ErrorCode:48 GPU:0 Recommended Action=COMPONENT_RESET;')], 'memory'],
    [[alert('SysLogsXIDError', 'ErrorCode:31 GPU:0 Recommended Action=NONE;')], undefined],
    [[alert('SysLogsXIDError', 'ErrorCode:145 Nonfatal Recommended Action=NONE;')], undefined],
    [[alert('GpuMemWatch', 'ErrorCode:94 contained')], undefined],
    [[alert('GpuXid', 'XID 13'), alert('GpuMemWatch')], 'gpu-watch'],
  ])('%j is %s', ([alerts, rule]) => expect(findFault(shipped.rules, { alerts })?.rule).toBe(rule));

  test('only what no rule knows, and any leak, keeps a remedy from starting', () => {
    const against = [alert('GpuMemWatch', '', ['Leak']), alert('FanFailed')];
    const excused = [alert('GpuMemWatch'), alert('GpuXid', 'XID 45'), alert('NotReady')];
    expect(alertsAgainst(shipped.rules, 'memory', [...against, ...excused])).toEqual(against);
  });
});

describe('the ladder', () => {
  const now = 100 * DAY;
  const settings = remediationSchema.parse({
    rules: [
      { name: 'a', when: { alert: 'A' }, try: ['restart', 'hard-restart'] },
      { name: 'latch', when: { alert: 'L' }, try: ['restart', 'reflash'], latches: true },
    ],
  });
  const tried = (outcome, more = {}) => ({
    id: 'op',
    name: 'restart',
    outcome,
    at: now - DAY,
    hasNext: true,
    showed: '',
    fault: { rule: 'a' },
    ...more,
  });
  const [NEW, OLD] = [now, now - 2 * DAY];

  test.for([
    ['a first fault', 'a', NEW, [], 'restart'],
    ['one under way', 'a', OLD, [tried('open')], 'wait'],
    ['one that failed', 'a', OLD, [tried('held')], 'hard-restart of op'],
    [
      'one that failed before it took the node',
      'a',
      OLD,
      [tried('held'), tried('not-mended', { id: 'next' })],
      'hold of op',
    ],
    ['the last, which failed', 'a', OLD, [tried('held', { hasNext: false })], 'leave'],
    ['a fault that is back', 'a', NEW, [tried('mended')], 'hard-restart'],
    ['a fault that is back after the last', 'a', NEW, [tried('mended'), tried('mended')], 'hold'],
    ['a fault that is back after a long time', 'a', NEW, [tried('mended', { at: now - 8 * DAY })], 'restart'],
    ['two faults that take turns', 'latch', NEW, [tried('mended')], 'reflash'],
    ['one that was called off', 'a', NEW, [tried('called-off')], 'restart'],
    ['one that a person stopped', 'a', OLD, [tried('stopped')], 'leave'],
    ['one that a person took over', 'a', OLD, [tried('not-mended', { wasTakenOver: true })], 'leave'],
    ['a latched alert that is mended', 'latch', OLD, [tried('mended', { fault: { rule: 'latch' } })], 'leave'],
    ['a rule that has left the site file', 'gone', OLD, [tried('held')], 'hold of op'],
  ])('%s', ([, rule, since, past, wanted]) => {
    const next = nextRemedy(settings, { node: 'n', fault: { rule, since, text: '', alert: 'A' } }, past, now);
    expect(next.kind === 'start' ? [next.remedy.name, next.repairs].filter(Boolean).join(' of ') : next.kind).toBe(
      wanted,
    );
  });
});

test.for([
  [[0, 4, 8], undefined],
  [[0, 1, 4], undefined],
  [[0, 1, 2], 3],
  [[0, 4, 8, 12], 4],
])('of domains of four, the trays %j are a storm of %s', ([places, size]) => {
  const trays = Array.from({ length: 16 }, (_, at) => ({
    id: `t${at}`,
    kind: 'compute',
    domain: `d${at >> 2}`,
    groups: [],
  }));
  expect(
    findStorm(
      { nodes: 3, withinMs: 1 },
      indexTopology(trays),
      places.map((at) => trays[at]),
    )?.ids.length,
  ).toBe(size);
});

test.each([
  ['a known failure', { unknown: false }, {}, true],
  ['a job that may be running', { unknown: true }, {}, false],
  ['a restore or a reset', { unknown: false }, { wasReset: true }, false],
  ['a recovery without its record', { unknown: false }, { wasLost: true }, false],
])('whether the ladder goes on after %s', (_, cause, past, goesOn) =>
  expect(isFollowed({ remedy: { hasNext: true }, ...past, nodes: [{ causes: [cause] }] })).toBe(goesOn),
);

const [CLEAR, BLIND] = [{ isBack: false }, { isBack: false, problem: 'unreadable' }];

test.each([
  ['stays away', { 0: CLEAR, 10: CLEAR }, []],
  ['comes back', { 0: CLEAR, 4: { isBack: true } }, ['the fault came back']],
  ['cannot be looked for until the end', { 0: BLIND, 9: CLEAR, 10: CLEAR, 19: CLEAR }, []],
  ['can never be looked for', { 0: BLIND, 10: BLIND, 20: BLIND, 30: BLIND }, ['unreadable']],
])('the settling time of a fault that %s ends at its last look', (_, looks, causes) => {
  const op = operationOn('t1', { work: { remedy: { node: 't1', fault: {} } } });
  const settling = startSettling(10, 0);
  const ends = Object.entries(looks).map(([at, seen]) =>
    advanceSettling(Object.assign(op, { now: Number(at) }), settling, seen),
  );
  expect(ends.indexOf(true)).toBe(ends.length - 1);
  expect(op.record.nodes.flatMap((node) => node.causes.map(({ detail }) => detail))).toEqual(causes);
});
