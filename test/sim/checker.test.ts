import { expect, test } from 'vitest';
import { checkRecord, peakMarkedTrays } from '../../src/sim/checker.js';
import { drivenSite, firmware } from './drivers.js';

/** The drivers obey whoever calls them, so a test can misbehave through them as a broken mnme would. */
async function misusedSite(options = {}) {
  const driven = await drivenSite({ tenancy: 0, ...options });
  const broken = (allowances = {}) =>
    checkRecord(driven.site.record, { held: ['a', 'b'], ...allowances }).map(({ rule }) => rule);
  const flash = (nodes, version = '2.0') => driven.rms.applyFirmware(nodes, firmware(version, { force: true }));
  return { ...driven, broken, flash };
}

test('a whole rack, done properly, breaks no rule', async () => {
  const { site, rms, guard, flash, all, trays, switches, shelves } = await misusedSite({ tenancy: 1 });
  await guard.guard('a', all);
  await flash([...trays, ...switches]);
  for (const shelf of shelves) await flash([shelf]);
  await rms.applyNvos(switches, firmware('2.0'));
  await rms.setPower(trays, 'off');
  await rms.setPower(trays, 'on');
  await rms.configureFabric(switches);
  await rms.configureFabric(switches);
  await guard.release('a', all);
  expect(site.mutations()).toHaveLength(8 + 2 + 8 + 4);
  expect(checkRecord(site.record, { budget: 4 })).toEqual([]);
});

test('P1: an unmarked tray', async () => {
  const { flash, trays, broken } = await misusedSite();
  await flash([trays[0]]);
  expect(broken()).toEqual(['P1']);
});

test("P1: a tenant in a switch's domain", async () => {
  const { site, guard, flash, all, trays, switches, broken } = await misusedSite();
  site.tenantStays(trays[3].id);
  await guard.guard('a', all);
  await flash([switches[0]]);
  expect(broken()).toEqual(['P1']);
  expect(broken({ skippedSafeguarding: ['a'] })).toEqual([]);
});

test('P1: a node that was opened long ago, unless its operation skipped safeguarding', async () => {
  const { site, guard, flash, trays } = await misusedSite();
  await guard.guard('a', [trays[0]]);
  site.reopen(trays[0].id);
  await flash([trays[0]]);
  const record = site.record.map((event) => (event.type === 'mutation' ? { ...event, at: event.at + 10_000 } : event));
  const brokenIf = (skipper) => checkRecord(record, { skippedSafeguarding: [skipper] }).map(({ rule }) => rule);
  expect([brokenIf('a'), brokenIf('b')]).toEqual([[], ['P1']]);
});

test.each(['switches', 'shelves'])('P1: %s reach into the other rack of their domain', async (kind) => {
  const { site, guard, flash, all, broken, ...rack } = await misusedSite({ joinedRacks: [['r1', 'r2']] });
  await guard.guard('a', all);
  await flash([rack[kind][0]]);
  expect(broken()).toEqual(['P1']);
  expect(site.mutations()[0].unmarked).toContain(site.rack('r2').trays[0].id);
});

test('P2: a mark may be handed over, but the older operation may not work under the newer mark', async () => {
  const { guard, flash, trays, broken } = await misusedSite();
  await guard.guard('a', [trays[0]]);
  await guard.guard('b', [trays[0]]);
  await flash([trays[0]]);
  expect([broken({ authors: { '2.0': 'b' } }), broken({ authors: { '2.0': 'a' } })]).toEqual([[], ['P2']]);
});

test('P2: urgent work may go on under the later mark of work that it has displaced, which may then change nothing', async () => {
  const { guard, flash, trays, broken } = await misusedSite();
  const allowances = { urgent: ['a'], authors: { '2.0': 'a', '3.0': 'b' } };
  await guard.guard('a', trays);
  await guard.guard('b', trays);
  await flash([trays[0]], '2.0');
  expect(broken(allowances)).toEqual([]);
  await flash([trays[0]], '3.0');
  expect(broken(allowances)).toEqual(['P2']);
  await flash([trays[1]], '3.0');
  await flash([trays[1]], '2.0');
  expect(broken(allowances)).toEqual(['P2', 'P2']);
});

test('P2: a mark on a node at work, unless exclusion was skipped or one repairs the other', async () => {
  const { site, guard, flash, trays, broken } = await misusedSite();
  site.holdJob(trays[0].id);
  await guard.guard('a', [trays[0]]);
  await flash([trays[0]]);
  await guard.guard('b', [trays[0]]);
  expect(broken()).toEqual(['P2']);
  expect(broken({ skippedSafeguarding: ['b'], repairs: { b: ['c'] } })).toEqual(['P2']);
  expect(broken({ skippedExclusion: ['a'] })).toEqual([]);
  expect(broken({ repairs: { b: ['a'] } })).toEqual([]);
});

test('P3: a second flash or power-off, unless an admin retried', async () => {
  const { rms, guard, flash, trays, broken } = await misusedSite();
  await guard.guard('a', trays);
  await flash([trays[0], trays[1]]);
  await flash([trays[0]]);
  for (const state of ['off', 'on', 'off'] as const) await rms.setPower([trays[1]], state);
  expect(broken()).toEqual(['P3', 'P3']);
  expect(broken({ retries: { a: 1 } })).toEqual([]);
});

test('P3: overlapping operations get one flash each, whichever came first', async () => {
  const { guard, flash, trays, broken } = await misusedSite();
  await guard.guard('a', trays);
  await guard.guard('b', trays);
  await flash([trays[0]]);
  await guard.release('b', trays);
  await flash([trays[0]]);
  expect(broken({ skippedExclusion: ['b'] })).toEqual([]);
  await flash([trays[0]]);
  expect(broken({ skippedExclusion: ['b'] })).toEqual(['P3']);
});

test('P3: a node that only RMS knows is judged by its versions', async () => {
  const { flash, trays, broken } = await misusedSite();
  const stranger = { ...trays[0], id: 'r1-t1' };
  await flash([stranger], '2.0');
  await flash([stranger], '3.0');
  expect(broken()).toEqual([]);
  await flash([stranger], '3.0');
  expect(broken()).toEqual(['P3']);
});

test('power, or a shelf flash, in the middle of a flash', async () => {
  const { site, rms, guard, flash, all, trays, shelves, broken } = await misusedSite();
  await guard.guard('a', all);
  const letGo = site.holdJob(trays[0].id);
  await flash([trays[0]]);
  await rms.setPower([trays[1]], 'off');
  expect(broken()).toEqual([]);
  await rms.setPower([trays[0]], 'off');
  await flash([shelves[0]]);
  expect(broken()).toEqual(['mid-flash', 'mid-flash']);
  letGo();
  expect(site.record.at(-1)).toMatchObject({ type: 'job-ended', outcome: 'failed' });
});

test('a shelf beside another shelf, and a tray beside a shelf', async () => {
  const { site, guard, flash, all, trays, shelves, broken } = await misusedSite();
  await guard.guard('a', all);
  site.holdJob(shelves[0].id);
  await flash(shelves);
  await flash([trays[0]]);
  expect(broken()).toEqual(['one-shelf', 'mid-flash']);
});

test('P5 and the budget: marks that are left, and too many at once', async () => {
  const { site, guard, all, trays, broken } = await misusedSite();
  await guard.guard('a', all);
  await guard.release('a', all);
  await guard.guard('b', [trays[0]]);
  expect(broken({ held: ['a'] })).toEqual(['P5']);
  expect(peakMarkedTrays(site.record)).toBe(4);
  expect(broken({ budget: 3 })).toEqual(['budget']);
});

test.for([
  ['its trays are marked and empty', ['tray'], [], []],
  ['a tray has no mark', [], [], [/no mark on tray$/]],
  ['a tray has a tenant', ['tray'], ['tray'], [/tenants on tray$/]],
])('P1: a switch that was just opened excuses only itself, when %s', ([, marked, inUse, messages]) => {
  const record = [
    ...['switch', ...marked].map((node) => ({ at: 0, type: 'mark-placed', node, operation: 'a' })),
    { at: 10_000, type: 'mark-lifted', node: 'switch', operation: 'a' },
    { at: 10_001, type: 'mutation', kind: 'nvos', node: 'switch', operations: [], inUse, unmarked: ['switch', 'tray'] },
  ];
  expect(checkRecord(record, { held: ['a'] })).toEqual(
    messages.map((message) => ({ rule: 'P1', message: expect.stringMatching(message) })),
  );
});

test.each([
  { isRefused: true, retries: 1, rules: [] },
  { isRefused: true, retries: 0, rules: ['P3', 'P3'] },
  { isRefused: false, retries: 1, rules: ['P3'] },
])('P3: three power-ons, with $retries retries and the first refused: $isRefused', async (given) => {
  const { site, rms, guard, trays, broken } = await misusedSite();
  const tray = trays.slice(0, 1);
  await guard.guard('a', tray);
  if (given.isRefused) site.failOnce(tray[0].id, 'power');
  for (const state of ['on', 'on', 'off', 'on']) await rms.setPower(tray, state);
  expect(broken({ retries: { a: given.retries } })).toEqual(given.rules);
});
