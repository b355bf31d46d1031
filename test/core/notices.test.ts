import { expect, test } from 'vitest';
import { slackBody } from '../../src/core/notices/bodies.js';
import { dueOf, noticeOfMesh, noticeOfRollout, noticesOfOperation } from '../../src/core/notices/events.js';
import { expandHostList, foldHostList } from '../../src/core/site/hostlist.js';

/** "waiting 0, held 5" */
const node = (id, story) => {
  const timeline = story.split(', ').map((step) => [step.split(' ')[0], Number(step.split(' ')[1])]);
  return { id, target: true, causes: [], timeline, phase: timeline.at(-1)[0] };
};
const noticesOf = (state, stories, audit = []) =>
  noticesOfOperation({
    id: 'op',
    state,
    reason: 'why',
    audit,
    nodes: stories.map((story, at) => node(`n${at}`, story)),
  } as never);
const retry = (at, dropped = undefined) => ({ action: 'retry', at, dropped });

test.each([
  ['a node that flaps is drained once', 'In Progress', ['draining 1, guarded 2, draining 3'], [], ['draining-op-1 n0']],
  [
    'a second drain is news',
    'In Progress',
    ['draining 1, waiting 2, booked 3, draining 4'],
    [],
    ['booked-op-3 n0', 'draining-op-1 n0', 'draining-op-4 n0'],
  ],
  ['a hold is not told while nodes still return', 'In Progress', ['held 5', 'returning 5'], [], []],
  [
    'nodes held one by one are one hold',
    'Held',
    ['held 5', 'held 6', 'returned 6'],
    [retry(7, 'refused')],
    ['held-op-0 n0,n1'],
  ],
  [
    'a retry that fails is another',
    'Held',
    ['held 5, updating 8, held 9'],
    [retry(7)],
    ['held-op-0 n0', 'held-op-1 n0'],
  ],
  [
    'a hold that nobody saw is still told',
    'Completed',
    ['held 5, returned 9'],
    [retry(7)],
    ['held-op-0 n0', 'completed-op-0 n0'],
  ],
  ['a cancelled operation is no news', 'Cancelled', ['waiting 0'], [], []],
  [
    'an eviction names the nodes in use',
    'Failed',
    ['draining 1, guarded 9', 'guarded 1'],
    [{ action: 'evict', at: 5, values: {} }],
    ['draining-op-1 n0', 'evicted-op-5 n0', 'failed-op-0 n0,n1'],
  ],
])('%s', (_, state, stories, audit, expected) => {
  expect(noticesOf(state, stories, audit).map(({ key, nodes }) => `${key} ${nodes.map(({ id }) => id)}`)).toEqual(
    expected,
  );
});

test('only a hold that stands offers a retry', () => {
  expect(noticesOf('Held', ['held 5, updating 8, held 9'], [retry(7)]).map(({ command }) => command)).toEqual([
    'mnme status op',
    'mnme retry op',
  ]);
});

test.each([
  ['Held', 'rollout ro', [], 'held-ro-0'],
  ['Held', 'rollout ro', [{ action: 'resume' }], 'held-ro-1'],
  ['Held', 'alice', [], 'paused-ro-0'],
  ['Failed', 'alice', [], 'failed-ro'],
  ['In Progress', 'alice', [], undefined],
])('a rollout that is %s, stopped by %s', (state, name, audit, key) => {
  expect(
    noticeOfRollout('ro', '', {
      state,
      reason: '',
      audit,
      units: [],
      stop: { kind: 'paused', caller: { name } },
    } as never)?.key,
  ).toBe(key);
});

test.each([
  [{}, 'Scheduled', '1970-01-02'],
  [{ from: Date.parse('1970-02-01') }, 'Scheduled', '1970-02-02'],
  [{}, 'In Progress', undefined],
  [{ isPatient: true }, 'Scheduled', undefined],
  [{ isPatient: true, finishBy: Date.parse('1970-03-01') }, 'In Progress', '1970-03-01'],
])('work with %j that is %s is overdue on %s', (timing, state, day) => {
  expect(dueOf({ from: 0, ...timing } as never, state)?.at).toBe(day && Date.parse(day));
});

test("a mesh's trouble is told again when recovery gives up", () => {
  const trouble = { mesh: 'a.b', since: 1, problems: ['down'], nodes: ['n'] };
  expect([trouble, { ...trouble, needsPerson: 'no' }].map((one) => noticeOfMesh(one).key)).toEqual([
    'mesh-1-down-a%2Eb',
    'mesh-1-person-a%2Eb',
  ]);
});

test("nobody's text can ping, link or start a line in Slack", () => {
  const hostile = '<!channel> <@U1> <http://x|y> @everyone\nNext: rm';
  const { text, mrkdwn } = slackBody({
    type: 'draining',
    summary: hostile,
    reason: hostile,
    nodes: [{ id: hostile }],
    users: [hostile],
    command: 'mnme status op',
  } as never) as never;
  expect(text).not.toMatch(/[<>]|@\w/);
  expect([text.match(/^Next: .*/gm), mrkdwn]).toEqual([['Next: mnme status op'], false]);
});

test('host names fold into lists that expand to the same names', () => {
  const names = ['gpu-09', 'gpu-10', 'gpu-08', 'gpu-12', 'gpu-8', 'gpu-', 'n9', 'n10', 'login', 'sw1'];
  expect(foldHostList(names)).toEqual(['gpu-[8,08-10,12]', 'gpu-', 'n[9-10]', 'login', 'sw1']);
  expect(expandHostList(foldHostList(names).join()).sort()).toEqual(names.sort());
});

test.for([
  ['booked', 'Booked from'],
  ['draining', 'The grace ends at'],
  ['ready', 'The take ends at'],
])('in Slack, the time of a %s notice is "%s"', ([type, words]) => {
  expect(slackBody({ type, summary: '', nodes: [], until: 0 }).text).toContain(`${words} 1970`);
});
