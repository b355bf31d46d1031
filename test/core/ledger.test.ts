import { expect, test } from 'vitest';
import { CUTTING, FLASHING, keyOf, UNKNOWN } from '../../src/core/ledger/claim.js';
import { storeLedger } from '../../src/core/ledger/stored.js';
import { Crowd, packed } from './ledger-model.js';

const states = (...ops) => ops.map(({ state }) => state);

test('a stream of tray jobs cannot starve a switch job', () => {
  const crowd = new Crowd();
  const first = crowd.arrive(['t0']);
  const domain = crowd.arrive(['t0', 't1', 's0']);
  const [late, elsewhere] = [crowd.arrive(['t1']), crowd.arrive(['t9'])];
  expect(states(first, domain, late, elsewhere)).toEqual(['granted', 'waiting', 'waiting', 'granted']);
  expect(late.answer.wait).toEqual({ for: 'turn', on: domain.id, node: keyOf('t1') });
  crowd.end(first);
  expect(states(domain, late)).toEqual(['granted', 'waiting']);
});

test("a release that arrives late, twice, leaves the next holder's nodes alone", () => {
  const crowd = new Crowd();
  const [a, b, c] = [crowd.arrive(['t1']), crowd.arrive(['t1']), crowd.arrive(['t1'])];
  crowd.end(a);
  for (const message of [...crowd.sent, ...crowd.sent].filter(({ id }) => id === a.id)) crowd.event(message);
  expect(states(b, c)).toEqual(['granted', 'waiting']);
  expect([...crowd.ledger.claims.keys()].sort()).toEqual([b.id, c.id]);
});

test('a claim on a held node blocks nobody, and is first when the node is freed', () => {
  const crowd = new Crowd();
  const broken = crowd.arrive(['t0']);
  const domain = crowd.arrive(['t0', 't1']);
  const tray = crowd.arrive(['t1']);
  crowd.fail(broken);
  expect(states(domain, tray)).toEqual(['waiting', 'granted']);
  const younger = crowd.arrive(['t0']);
  crowd.end(broken);
  crowd.end(tray);
  expect(states(domain, younger)).toEqual(['granted', 'waiting']);
});

test('the oldest claim short of budget blocks younger ones, unless held or down trays alone keep it out', () => {
  const crowd = new Crowd({ limit: 3 });
  crowd.arrive(['t0']);
  const [big, small] = [crowd.arrive(['t1', 't2', 't3']), crowd.arrive(['t4'])];
  expect(states(big, small, crowd.arrive(['s0']))).toEqual(['waiting', 'waiting', 'granted']);
  crowd.countTrays(3, ['t7']);
  expect(states(big, small)).toEqual(['waiting', 'granted']);
  expect(crowd.arrive(['t7']).state).toBe('granted');
  expect(crowd.arrive(['t5', 't6', 't8', 't9']).answer).toEqual({ kind: 'denied', why: 'over-budget' });
});

test.for([
  [3, 'waiting'],
  [2, 'granted'],
])('under rules %i, work that comes between an edit of the budget and the next count is %s', ([rules, state]) => {
  const crowd = new Crowd({ limit: 3, rules });
  crowd.event({ kind: 'configure', policy: { ...crowd.ledger.policy, budgetDigest: 'edited' } });
  const op = crowd.arrive(['t0']);
  expect(op.state).toBe(state);
  crowd.countTrays(1, []);
  expect(op.state).toBe('granted');
});

test('only so many start at once, and the oldest takes the next slot', () => {
  const crowd = new Crowd({ startingMax: 2 });
  const ops = ['t0', 't1', 't2', 't3'].map((name) => crowd.arrive([name]));
  expect(ops[2].answer.wait).toEqual({ for: 'slot' });
  crowd.hold(ops[0]);
  expect(states(...ops)).toEqual(['granted', 'granted', 'granted', 'waiting']);
});

test('the breaker counts failures in a row, stops first changes, and lets a repair through', () => {
  const crowd = new Crowd({ failuresInARow: 2 });
  const [a, b, c, d, bystander] = ['t0', 't1', 't2', 't3', 't4'].map((name) => crowd.arrive([name]));
  for (const op of [a, b, c, d]) crowd.touch(op);
  crowd.fail(a);
  crowd.end(b);
  crowd.fail(c);
  expect(crowd.ledger.pause).toBeUndefined();
  crowd.fail(d);
  crowd.touch(bystander);
  expect(bystander.answer.wait).toEqual({ for: 'resume', cause: 'breaker' });

  const repair = crowd.arrive(['t3'], { repairs: [d.id] });
  crowd.touch(repair);
  expect(states(repair, d)).toEqual(['working', 'ended']);
});

test('a repair that ends before its first change leaves the nodes held as they were', () => {
  const crowd = new Crowd();
  const broken = crowd.arrive(['t0']);
  crowd.fail(broken);
  const [queued, repair] = [crowd.arrive(['t0']), crowd.arrive(['t0'], { repairs: [broken.id] })];
  crowd.touch(broken);
  expect(broken.answer).toEqual({ kind: 'lent', to: repair.id });
  crowd.end(repair);
  expect(states(broken, queued)).toEqual(['held', 'waiting']);
});

test.for([
  ['a running', FLASHING],
  ['an unknown', UNKNOWN],
])('no bypass cuts power under %s job', ([, flag]) => {
  const crowd = new Crowd();
  const [flash, cycle] = [crowd.arrive(['t0']), crowd.arrive(['t0'], { skipExclusion: true })];
  crowd.touch(flash, flag);
  crowd.touch(cycle, CUTTING);
  expect(cycle.answer).toEqual({ kind: 'busy', on: flash.id });
  crowd.end(flash);
  crowd.touch(cycle, CUTTING);
  expect(cycle.answer).toEqual({ kind: 'go' });
});

test('a full ledger keeps room for the oldest claim that it turned away', () => {
  const crowd = new Crowd({ capacityBytes: 700 });
  const small = ['t0', 't1', 't2', 't3'].map((name) => crowd.arrive([name]));
  const big = crowd.arrive(Array.from({ length: 20 }, (_, at) => `s${at}`));
  crowd.end(small[0]);
  expect(states(big, crowd.arrive(['t9']))).toEqual(['outside', 'outside']);
  crowd.end(small[1]);
  crowd.want(big);
  expect(big.state).toBe('granted');
});

test('the fullest ledger fits in one Temporal payload', () => {
  const crowd = new Crowd({ limit: 100_000 });
  const id = (at) => `${String(at).padStart(8, '0')}-0000-0000-0000-000000000000`;
  crowd.hear = () => undefined;
  crowd.countTrays(
    100_000,
    Array.from({ length: 15_000 }, (_, at) => `t-down-${at}`),
  );
  const terms = { since: 1_800_000_000_000, skipExclusion: true };
  for (let at = 0; at < 12_000; at++) {
    const sender = { id: id(at), run: '12345678', recovery: true };
    const nodes = packed([`t${at}`]);
    crowd.event({ ...sender, seq: 1, kind: 'want', terms, nodes });
    const round = { number: 10, failed: false };
    if (crowd.ledger.claims.has(id(at)))
      crowd.event({ ...sender, seq: 100, kind: 'hold', terms, nodes, held: false, touched: true, round });
  }
  expect(crowd.ledger.claims.size).toBeLessThan(12_000);
  // The rest is for repairs and unsent replies.
  expect(JSON.stringify(storeLedger(crowd.ledger, 0)).length).toBeLessThan(1_700_000);
});

test('node keys never change, and do not collide on a large site', () => {
  expect(keyOf('r1-t1')).toMatchInlineSnapshot(`"nVyUhEZq"`);
  expect(new Set(Array.from({ length: 100_000 }, (_, at) => keyOf(`rack${at >> 5}-tray${at & 31}`))).size).toBe(
    100_000,
  );
});

test.for([
  ['only its held tray', ['t0'], 3, 'granted'],
  ['one more tray than the budget has room for', ['t0', 't2', 't3'], 3, 'waiting'],
  ['as many as the budget has room for', ['t0', 't2'], 3, 'granted'],
  ['any number, under the rules that a ledger in flight has', ['t0', 't2', 't3'], 2, 'granted'],
])('a repair with %s', ([, nodes, rules, state]) => {
  const crowd = new Crowd({ limit: 3, rules });
  const broken = crowd.arrive(['t0', 't1']);
  crowd.touch(broken);
  crowd.fail(broken);
  expect(crowd.arrive(nodes, { repairs: [broken.id] }).state).toBe(state);
});
