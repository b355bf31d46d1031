import { expect, test } from 'vitest';
import { calendarOf } from '../../src/core/calendar/aim.js';
import { judgeReadiness } from '../../src/core/operation/readiness.js';

const FAN = { id: 'Fan', classifications: ['Hardware'] };
const skipping = { ref: { skipSafeguarding: true } };
const frozen = calendarOf([], [{ from: 0, to: 100, reason: 'launch' }] as never);

/** One tray, of which one guard knows unless `report` is null. */
function judge(question, { report = {}, alerts = [], ...sight }) {
  const reports = new Map(report ? [['t', { id: 't', state: 'serving', marked: false, alerts: [], ...report }]] : []);
  return judgeReadiness(
    { ref: {}, ignored: [], ...question },
    {
      impact: [{ id: 't', kind: 'compute' }],
      answers: [{ guard: 'slurm', reports }],
      alerts: new Map([['t', alerts]]),
      calendar: calendarOf([], []),
      held: new Set(),
      ...sight,
    },
    1,
  );
}

test.each([
  ['a healthy tray', {}, {}, { kind: 'ready', knownAlerts: [] }],
  ['a sick tray', {}, { alerts: [FAN] }, { kind: 'unready', unwell: [{ id: 't' }] }],
  ['an ignored alert', { ignored: ['Hardware'] }, { alerts: [FAN] }, { kind: 'ready', knownAlerts: [{ id: 't' }] }],
  ['a sick tray under repair', {}, { alerts: [FAN], held: new Set('t') }, { kind: 'ready' }],
  ['a sick tray that is no suspect', { suspects: [] }, { alerts: [FAN] }, { kind: 'ready' }],
  ['a freeze', {}, { calendar: frozen, alerts: [FAN] }, { kind: 'unready', unwell: [], closed: {} }],
  ['a stranger', skipping, { report: { strangers: ['x'] }, alerts: [FAN] }, { kind: 'unready', unwell: [] }],
  ['a tray that two nodes could be', {}, { report: { ambiguity: 'two' } }, { kind: 'refused', reason: 'slurm: two' }],
  ['a tray that no guard knows', {}, { report: null }, { kind: 'refused' }],
  ['the same without safeguarding', skipping, { report: null }, { kind: 'ready' }],
  ['a tray that had to be down, and is', { ifDown: true }, { report: { otherMark: 'drained' } }, { kind: 'ready' }],
  ['a tray that had to be down, and is back', { ifDown: true }, {}, { kind: 'unready' }],
  ['a tray that the ledger knows as retired', { hasRetired: true, selection: {} }, {}, { kind: 'unready' }],
  ['the same, for its reinstatement', { hasRetired: true, selection: { withRetired: true } }, {}, { kind: 'ready' }],
])('readiness with %s', (_, question, sight, answer) => {
  expect(judge(question, sight)).toMatchObject(answer);
});
