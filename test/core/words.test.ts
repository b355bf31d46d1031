import { expect, test } from 'vitest';
import { nodesToIndex } from '../../src/app/messages/listing.js';
import { lastOrders } from '../../src/core/operation/details.js';
import { takeOrder } from '../../src/core/operation/orders.js';
import { describeCauses } from '../../src/core/operation/fault-words.js';
import { parseSignal } from '../../src/core/operation/signalled.js';
import { healthCondition } from '../../src/core/site/fleet.js';
import { clipWords } from '../../src/core/text.js';
import { idsOf, nodeOf, operationOn } from './operation-model.js';

const times = (length, make) => Array.from({ length }, (_, at) => make(at));

test("the names that are indexed fit Temporal's limit, with targets and host names first", () => {
  const nodes = times(2500, (at) => ({ id: `${'é'.repeat(50)}${at}`, hostname: `gpu-${at}`, target: at === 2499 }));
  const names = nodesToIndex(nodes);
  expect(Buffer.byteLength(JSON.stringify(names))).toBeLessThan(1980);
  expect(names.slice(0, 2)).toEqual(['gpu-2499', 'gpu-0']);
  expect(nodesToIndex(nodes.slice(0, 2))).toEqual(['gpu-0', 'gpu-1', nodes[0].id, nodes[1].id]);
});

test('every failed node is named, up to a rack of them', () => {
  const failed = (at) => ({ id: `n${at}`, causes: [{ of: 'firmware', detail: at === 1 ? 'hot' : 'bad image' }] });
  expect(describeCauses(times(3, failed))).toBe('n0, n2: firmware failed: bad image; n1: firmware failed: hot');
  expect(describeCauses(times(40, failed))).toBe(
    'firmware failed: bad image (on n[0,2-35]); n1: firmware failed: hot and 4 more',
  );
});

test('a long reason is cut between words, and leaves no bracket open', () => {
  expect(clipWords('r1 (Held: n1 [gpu one two three four five])', 32)).toBe('r1 (Held: n1 [gpu one …])');
});

test('a retry that was then refused is shown once, as refused', () => {
  const entry = (action, dropped = undefined) => ({
    at: 0,
    action,
    values: {},
    caller: { name: 'al' },
    reason: '',
    dropped,
  });
  const text = lastOrders([
    entry('schedule'),
    entry('retry'),
    entry('retry', 'the site is paused'),
    entry('abort'),
  ] as never);
  expect(text.match(/\w+ by al.*/g)).toEqual([
    'abort by al: **accepted**',
    'retry by al: **refused**, the site is paused',
  ]);
});

test.each([
  ['GPU-2', undefined, 't2'],
  ['twin', 'it does not hold twin', ''],
])('a forced release by the host name %s', (name, objection, freed) => {
  const op = operationOn('s1', { phase: 'held' });
  op.record.state = 'Held';
  for (const [id, hostname] of Object.entries({ t1: 'twin', t2: 'gpu-2', t3: 'twin' }))
    nodeOf(op, id).hostname = hostname;
  const order = parseSignal('force-release', { nodes: [name] });
  expect([takeOrder(op, order as never, { name: 'al', verified: false }), idsOf([...op.forcedNodes])]).toEqual([
    objection,
    freed,
  ]);
});

test('a tray that someone else has closed is not drawn as serving', () => {
  const leak = [{ id: 'Leak', classifications: [] }];
  expect([healthCondition([]), healthCondition([], true), healthCondition(leak, true)]).toEqual([
    'serving',
    'closed',
    'unhealthy',
  ]);
});
