// Shared drains, priorities and budgets per group, by example.
import { describe, expect, test } from 'vitest';
import { Crowd } from './ledger-model.js';

const DAY = 86_400_000;
const DOMAIN = ['t0', 't1', 's0'];
const [usual, urgent, low] = [
  { shares: true },
  { shares: true, priority: 'urgent' },
  { shares: true, priority: 'low' },
];
const statesOf = (...ops) => ops.map(({ state }) => state).join(' ');
const work = (crowd, op) => (crowd.touch(op), crowd.finish(op));

describe('a shared drain', () => {
  function drained(options) {
    const crowd = new Crowd(options);
    return { crowd, host: crowd.arrive(DOMAIN, usual, ['s0']) };
  }

  test('serves what was waiting, side by side, and the host keeps a node until its last rider has marked it', () => {
    const { crowd, host } = drained();
    const [first, second, beside] = [['t0'], ['t0'], ['t1']].map((nodes) => crowd.arrive(nodes, usual));
    crowd.touch(host);
    const late = crowd.arrive(['t1'], usual);
    crowd.finish(host);
    expect([statesOf(host, first, second, beside, late), host.nodes]).toEqual([
      'lending granted waiting granted waiting',
      ['t0', 't1'],
    ]);
    work(crowd, first);
    crowd.touch(beside);
    expect([statesOf(second, late), host.nodes]).toEqual(['granted waiting', ['t0']]);
    crowd.touch(second);
    expect(host.state).toBe('ended');
  });

  test.for([
    ['only disturbs the same node', ['s1'], 'granted'],
    ['updates the same node', ['t0'], 'waiting'],
  ])('passes older work that reaches past it and %s', ([, targets, state]) => {
    const { crowd, host } = drained();
    const older = crowd.arrive(['t0', 't5', 's1'], usual, targets);
    const rider = crowd.arrive(['t0'], usual);
    work(crowd, host);
    expect(statesOf(rider, older)).toBe(state === 'granted' ? 'granted waiting' : 'waiting granted');
  });

  test.for([
    ['a pause', (crowd) => crowd.event({ kind: 'pause', pause: { cause: 'admin' } })],
    ['a rider that fails', (crowd, first) => (crowd.touch(first), crowd.fail(first))],
  ])('ends at %s', ([, happen]) => {
    const { crowd, host } = drained();
    const [first, second] = [crowd.arrive(['t0'], usual), crowd.arrive(['t0'], usual)];
    work(crowd, host);
    happen(crowd, first);
    if (first.state === 'granted') crowd.touch(first);
    expect(statesOf(host, second)).toBe('ended waiting');
  });

  test('that was held is shared again after a retry', () => {
    const { crowd, host } = drained();
    const rider = crowd.arrive(['t0'], usual);
    crowd.touch(host);
    crowd.fail(host);
    work(crowd, host);
    expect(statesOf(host, rider)).toBe('lending granted');
  });

  test('is not offered under the first rules', () => {
    const { crowd, host } = drained({ rules: 1 });
    crowd.arrive(['t0'], usual);
    crowd.touch(host);
    expect(host.answer).toEqual({ kind: 'go' });
  });
});

describe('urgent work', () => {
  test('displaces a drain once it has marked the nodes, and that drain keeps its place', () => {
    const crowd = new Crowd();
    const [routine, younger] = [crowd.arrive(DOMAIN, usual), crowd.arrive(['t1', 't7'], usual)];
    const fix = crowd.arrive(['t0'], urgent);
    expect(statesOf(routine, fix)).toBe('granted granted');
    crowd.hold(fix, {});
    expect(statesOf(routine, younger)).toBe('waiting waiting');
    crowd.end(fix);
    expect(statesOf(routine, younger)).toBe('granted waiting');
  });

  test('that steps aside at once displaces nobody', () => {
    const crowd = new Crowd();
    const routine = crowd.arrive(DOMAIN, usual);
    crowd.end(crowd.arrive(['t0'], urgent));
    crowd.touch(routine);
    expect(routine.state).toBe('working');
  });

  test('never interrupts hardware work', () => {
    const crowd = new Crowd();
    const routine = crowd.arrive(DOMAIN, usual);
    crowd.touch(routine);
    expect(statesOf(routine, crowd.arrive(['t0'], urgent))).toBe('working waiting');
  });

  test('displaces only as much as the budget needs, the youngest first', () => {
    const crowd = new Crowd({ limit: 3 });
    const routine = ['t0', 't1', 't2'].map((tray) => crowd.arrive([tray], usual));
    const fix = crowd.arrive(['t3'], urgent);
    expect(statesOf(...routine, fix)).toBe('granted granted waiting granted');
  });

  test('passes a claim for a day, and no longer', () => {
    const crowd = new Crowd();
    let fix = crowd.arrive(['t0'], urgent);
    const routine = crowd.arrive(['t0', 't1'], usual);
    const passings = [0, DAY - 100, 100].map((ms) => {
      crowd.now += ms;
      crowd.touch(fix);
      const next = crowd.arrive(['t0'], urgent);
      crowd.end(fix);
      return (fix = next).state;
    });
    expect([...passings, routine.state]).toEqual(['granted', 'granted', 'waiting', 'granted']);
  });
});

test.for([
  ['another node', ['t1'], 'waiting granted'],
  ['the same node', ['t0'], 'granted waiting'],
])('low work and younger work that updates %s', ([, targets, states]) => {
  const crowd = new Crowd();
  const holder = crowd.arrive(DOMAIN);
  const ops = [crowd.arrive(DOMAIN, low, ['t0']), crowd.arrive(DOMAIN, usual, targets)];
  crowd.end(holder);
  expect(statesOf(...ops)).toBe(states);
});

test('a pause that gives back recalls drains, and leaves hardware work alone', () => {
  const crowd = new Crowd();
  const [draining, working] = [crowd.arrive(['t0'], usual), crowd.arrive(['t1'], usual)];
  crowd.touch(working);
  crowd.event({ kind: 'pause', pause: { cause: 'admin', givesBack: true } });
  expect(statesOf(draining, working)).toBe('waiting working');
});

test('the oldest claim that is short in a group blocks younger ones in its groups, and in no other', () => {
  const crowd = new Crowd({ limit: 100, per: { row: 2, customer: 100 } });
  const holder = crowd.arrive(['t1']);
  const short = crowd.arrive(['t0', 't2']);
  const [sameRow, sameCustomer, neither] = [['t3'], ['t4'], ['t5']].map((nodes) => crowd.arrive(nodes));
  expect(statesOf(short, sameRow, sameCustomer, neither)).toBe('waiting waiting waiting granted');
  expect(short.answer.wait).toMatchObject({ for: 'budget', limit: 2, out: 1 });
  crowd.end(holder);
  expect(statesOf(short, sameRow, sameCustomer)).toBe('granted waiting granted');
  expect(crowd.arrive(['t8', 't9', 't10']).answer).toEqual({ kind: 'denied', why: 'over-budget' });
});
