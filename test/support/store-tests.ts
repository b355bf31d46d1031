// What the store must do on every database.

import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { acceptanceOf, newsIn } from '../../src/core/record/news.js';
import { storyAfter } from '../../src/core/record/story.js';
import { openStore } from '../../src/store/store.js';

const entry = (at, reason = '') => ({
  at,
  caller: { name: 'ada', verified: true },
  action: 'schedule',
  values: {},
  reason,
});
const tray = (id) => ({ id, kind: 'compute', phase: 'draining', timeline: [['draining', 1]], results: [], causes: [] });

export function operation(id, at, { nodes = ['t1'], reason = '', ...head } = {}) {
  const record = {
    id,
    state: 'Scheduled',
    reason: '',
    summary: id,
    changedAt: at,
    audit: [entry(at, reason)],
    nodes: nodes.map(tray),
  };
  return {
    id,
    subject: 'operation',
    summary: id,
    bypasses: [],
    timing: { from: 0, isPatient: false },
    record,
    ...head,
  };
}

/** Returns whether it was saved. */
export async function add(store, story, status = undefined) {
  const before = await store.load(story.id);
  const known = before?.story ?? story;
  const news = status ? newsIn(known, { ...known, record: { ...known.record, ...status } }, true) : [];
  const events = [...(before ? [] : acceptanceOf(story)), ...news];
  const eventCount = (before?.eventCount ?? 0) + events.length;
  return store.save(before, { story: storyAfter(before?.story, events), eventCount, historyLength: 1 }, events);
}

export function testStore(placeOf) {
  function open(place = { ...placeOf(), namespaceId: randomUUID() }) {
    const store = openStore(place);
    onTestFinished(store.close);
    return { store, place };
  }
  const idsIn = async (store, filter, page = undefined) => (await store.list(filter, page)).map(({ id }) => id);

  test('a story is the sum of its events, with any text, and another namespace has none of it', async () => {
    const { store, place } = open();
    const reason = `'); drop table work; -- \0 \ud800 % 😀`;
    await add(store, operation('a', 1_800_000_000_000, { reason, nodes: ['t\0'] }));
    await add(store, operation('a', 0), { state: 'Completed', changedAt: 1_800_000_000_001 });
    const { story } = await open(place).store.load('a');
    expect(story).toEqual(storyAfter(undefined, await store.loadEvents('a')));
    expect(story).toMatchObject({ ending: { state: 'Completed' }, record: { audit: [{ reason }] } });
    expect(await store.list({ nodeIds: ['t\0'] })).toMatchObject([{ id: 'a', endedAt: 1_800_000_000_001 }]);
    expect(await open({ ...place, namespaceId: randomUUID() }).store.count({})).toBe(0);
  });

  test('of two writers one wins, and the other adds nothing', async () => {
    const { store, place } = open();
    const other = open(place).store;
    await add(store, operation('a', 1));
    const before = await other.load('a');
    await add(store, operation('a', 1), { state: 'Held' });
    const events = [{ kind: 'audited', at: 2, entry: entry(2) }];
    const late = { ...before, eventCount: before.eventCount + 1 };
    expect([await other.save(before, late, events), await other.save(undefined, late, events)]).toEqual([false, false]);
    expect((await store.loadEvents('a')).map(({ kind }) => kind)).toEqual(['accepted', 'audited', 'status']);
  });

  test('lists put open work first, filter, and page without a gap through equal times', async () => {
    const { store } = open();
    for (const id of ['e1', 'e2', 'e3']) await add(store, operation(id, 1), { state: 'Completed', changedAt: 50 });
    await add(store, operation('f', 2, { bypasses: ['x'], origin: 'rack r1' }), { state: 'Failed', changedAt: 20 });
    await add(store, operation('o', 3, { nodes: ['t1', 't2'] }));
    await add(store, operation('o', 3), { nodes: [tray('t2')] });

    const [, { cursor }] = await store.list({}, { limit: 2 });
    expect(await idsIn(store, {}, { limit: 9, after: cursor })).toEqual(['e2', 'e1', 'f']);
    const filters = [
      { isOpen: true },
      { since: 21, until: 1 },
      { isBypassed: true },
      { origin: 'rack r1' },
      { nodeIds: ['t1'] },
      { ids: [] },
    ];
    const found = await Promise.all(filters.map(async (filter) => (await idsIn(store, filter)).join()));
    expect(found).toEqual(['o', 'e3,e2,e1', 'f', 'f', 'e3,e2,e1,f', '']);
    expect([await store.count({ subject: 'operation', state: 'Completed' }), await store.listIds('e')]).toEqual([
      3,
      expect.arrayContaining(['e1', 'e2', 'e3']),
    ]);
  });

  test("stories are picked by what they say now, and never by a person's text", async () => {
    const { store } = open();
    await add(store, operation('text', 1, { reason: '"phase":"held" "isRetirement":true' }));
    for (const id of ['away', 'back'])
      await add(store, operation(id, 2), {
        isRetirement: true,
        nodes: [
          {
            ...tray('t1'),
            phase: 'held',
            timeline: [
              ['draining', 1],
              ['held', 2],
            ],
          },
        ],
      });
    await add(store, operation('back', 2), {
      nodes: [
        {
          ...tray('t1'),
          phase: 'moved',
          timeline: [
            ['draining', 1],
            ['held', 2],
            ['moved', 3],
          ],
        },
      ],
    });
    expect(await store.listStories({ phase: 'held' })).toEqual([(await store.load('away')).story]);
    expect(await idsIn(store, { isRetirement: true })).toEqual(['back', 'away']);
  });

  test("the site's entries are kept once, among those of its work", async () => {
    const { store } = open();
    await add(store, operation('a', 2));
    for (const entries of [[entry(1)], [entry(1), entry(3)]]) await store.saveSiteAudit('', entries);
    const first = await store.listAudit(0, { limit: 2 });
    const all = [...first, ...(await store.listAudit(0, { limit: 2, after: first[1].cursor }))];
    expect(all.map(({ subjectId, entry }) => `${subjectId}${entry.at}`)).toEqual(['3', 'a2', '1']);
  });

  test('the largest operation fits', async () => {
    const { store } = open();
    const nodes = Array.from({ length: 20_000 }, (_, at) => `t${at}`);
    await add(store, operation('a', 1, { nodes }));
    expect(await idsIn(store, { nodeIds: nodes })).toEqual(['a']);
  });
}
