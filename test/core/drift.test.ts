import { describe, expect, test } from 'vitest';
import { readDrift } from '../../src/app/drift.js';
import { driftView } from '../../src/cli/views/drift.js';
import {
  applyNews,
  BASELINE_LIMITS,
  failedNodes,
  newBaselineRecord,
  objectionToGoingOn,
  resumeRepairs,
  suspensionOf,
} from '../../src/core/drift/baseline.js';
import { judgeDrift, nvosPart } from '../../src/core/drift/compare.js';
import {
  chooseRepairs,
  imagesThatFailed,
  objectionTo,
  REPAIR_LIMITS,
  secondChoiceAmong,
  unitsInDoubt,
} from '../../src/core/drift/repairs.js';
import { askedBy, overtakenBy } from '../../src/core/drift/requests.js';
import { noticesOfBaseline, summariseFates, withRepair } from '../../src/core/drift/surveys.js';
import { imagesTakenBack, isCovered, keysOf, wantedBy } from '../../src/core/drift/wanted.js';
import { keyOf } from '../../src/core/ledger/claim.js';
import { storedBytes } from '../../src/core/request/request.js';
import { expandHostList } from '../../src/core/site/hostlist.js';
import { manifestFor } from '../../src/sim/site.js';

const part = (installed, status = installed === '2.0' ? 'matched' : 'mismatched') => ({
  component: 'BMC',
  installed,
  wanted: '2.0',
  status,
});
const read = (...value) => ({ ok: true, value });
const UNREAD = { ok: false, error: 'no answer' };
const range = (length) => Array.from({ length }, (_, at) => at);
const node = (id, rest = {}) => ({ id, kind: 'compute', groups: [], ...rest });
const siteWith = (firmware, nvos = undefined) => wantedBy([], { manifest: (image) => ({ firmware, nvos })[image] });
const redfish = (version) =>
  JSON.stringify({
    name: version,
    packages: [{ file: 'a.bin', sha256: 'a'.repeat(64), expect: { BMC: version }, activate: 'none' }],
  });

test.for([
  ['every part matches', { firmware: read(part('2.0')) }, 'current'],
  ['a switch spells its build with a word', { nvos: read(nvosPart('nvos-25.2', '25.2')) }, 'current'],
  ['a part differs', { firmware: read(part('2.0'), part('3.0')) }, 'drifted'],
  ['a part differs, and another image is unread', { firmware: read(part('1.0')), nvos: UNREAD }, 'drifted'],
  ['what was read matches', { firmware: read(part('2.0')), nvos: UNREAD }, 'unknown'],
  ['a part is missing', { firmware: read(part('2.0'), part('', 'missing')) }, 'unknown'],
  ['a part has no version', { firmware: read(part('2.0'), part('', 'unverified')) }, 'unknown'],
  ['a switch lists no NVOS', { nvos: read(nvosPart(undefined, '25.2')) }, 'unknown'],
  ['nothing was compared', { firmware: read() }, 'unknown'],
])('when %s', ([, readings, state]) => expect(judgeDrift(readings).state).toBe(state));

test.for([
  ['older parts are repaired', { firmware: read(part('1.9'), part('2.0')) }, undefined],
  ['so is a listed version', { firmware: read(part('a05'), part('1.0')) }, undefined],
  ['so is an older NVOS', { nvos: read(nvosPart('nvos-25.1', '25.2')) }, undefined],
  ['a part that nothing can read is no objection', { firmware: read(part('1.0'), part('', 'unverified')) }, undefined],
  ['one newer part protects the node', { firmware: read(part('1.0'), part('2.0.1')) }, 'newer'],
  [
    'a newer NVOS protects its firmware too',
    { firmware: read(part('1.0')), nvos: read(nvosPart('26.1', '25.2')) },
    'newer',
  ],
  ['a listed version is not taken back', { firmware: read(part('9.0')) }, 'newer'],
  ['a version with no order is left', { firmware: read(part('1.0'), part('2.0-fix')) }, 'unordered'],
  ['another spelling of the same number is left', { firmware: read(part('2.0.0')) }, 'unordered'],
  ['a missing part may be newer', { firmware: read(part('1.0'), part('', 'missing')) }, 'unread'],
  [
    'so may an NVOS that no version proves',
    { firmware: read(part('1.0')), nvos: read(part('', 'unverified')) },
    'unread',
  ],
  ['so may an unread image', { firmware: read(part('1.0')), nvos: UNREAD }, 'unread'],
])('%s', ([, readings, fate]) => expect(objectionTo(judgeDrift(readings), ['A05', '9.0'])).toBe(fate));

describe('parts that an update passes over', () => {
  const manifestWith = (...names) => {
    const Firmware = names.map((Component) => ({ Component, Version: '2.0', Type: 'Prod' }));
    const BoardSKUs = [{ Type: 'Compute Node', Components: { Firmware } }];
    return siteWith(JSON.stringify({ ProductName: 'p', Milestones: [{ Name: 'm', BoardSKUs }] }));
  };
  async function driftOf(wanted, installed) {
    const updater = { compareFirmware: async () => new Map([['t', read(part(installed))]]) };
    for await (const [drift] of readDrift(updater, wanted, [node('t')], new AbortController().signal)) return drift;
  }

  test.for([
    ['2.0', 'current'],
    ['1.0', 'drifted'],
  ])('are named beside a BMC at %s, and cause no repair of their own', async ([installed, state]) => {
    const drift = await driftOf(manifestWith('BMC', 'CX7', 'BF3_NIC', 'CX7', 'NVMe'), installed);
    expect(drift.parts.slice(1)).toEqual(
      ['CX7', 'BF3_NIC', 'NVMe'].map((component) =>
        expect.objectContaining({ component, wanted: '2.0', status: 'unchecked' }),
      ),
    );
    expect([drift.state, objectionTo(drift, [])]).toEqual([state, undefined]);
  });

  test('prove nothing, so a node that has no others is unknown, and is not left out', async () => {
    const wanted = manifestWith('CX7');
    expect([node('t'), node('s', { kind: 'switch' })].map((one) => isCovered(wanted, one))).toEqual([true, false]);
    expect(await driftOf(wanted, '2.0')).toMatchObject({ state: 'unknown', parts: [{ component: 'CX7' }] });
  });
});

describe('choosing repairs', () => {
  const old = (id) => ({ node: node(id), ...judgeDrift({ firmware: read(part('1.0')) }) });
  const usual = {
    repair: true,
    replaces: [],
    isSuspended: false,
    openRollouts: 0,
    spokenFor: new Set(),
    failed: new Set(),
  };

  test.for([
    [{}, 'repairing'],
    [{ spokenFor: new Set(['a']) }, 'other-work'],
    [{ failed: new Set([keyOf('a')]) }, 'failed'],
    [{ repair: false }, 'repair-off'],
    [{ isSuspended: true }, 'suspended'],
    [{ openRollouts: REPAIR_LIMITS.openRollouts }, 'later'],
  ])('%o', ([now, fate]) => expect(chooseRepairs([old('a')], { ...usual, ...now })).toEqual([fate]));

  test.for([6, 128])('many nodes with ids of %i characters make small payloads', (length) => {
    const drifted = range(20_000).map((at) => old(String(at).padStart(length, 'n')));
    const nodes = drifted.map((drift) => drift.node);
    const fates = chooseRepairs(drifted, usual);
    const chosen = nodes.filter((_, at) => fates[at] === 'repairing').map(({ id }) => id);
    expect(chosen.length).toSatisfy((amount) => amount > 2000 && amount <= REPAIR_LIMITS.nodes);
    expect(storedBytes([chosen, summariseFates(nodes, fates.fill('newer'))])).toBeLessThan(500_000);
  });

  test('a refused rollout repairs nothing', () => {
    const repair = { started: 1, refused: 2, problem: 'no budget' };
    expect(withRepair({ fates: { repairing: 4, later: 1 } }, repair)).toEqual({
      fates: { repairing: 1, refused: 2, later: 2 },
      problem: 'no budget',
    });
  });
});

test.for([
  ['a failed flash', { firmware: 'failed', nvos: 'not-run' }, [], ['firmware']],
  ['an unknown outcome', { firmware: 'succeeded', nvos: 'unknown' }, [{}], ['nvos']],
  ['sickness after a good flash', { firmware: 'succeeded' }, [{ of: 'health' }], ['firmware']],
  ['users that would not leave', { firmware: 'not-run' }, [], []],
  ['a success', { firmware: 'succeeded', nvos: 'succeeded' }, [], []],
  ['an NVOS that still differs', { nvos: 'succeeded' }, [], ['nvos'], '25.1'],
])('what is remembered of %s', ([, outcomes, causes, images, after = '25.2']) => {
  const results = Object.entries(outcomes).map(([activity, outcome]) => ({ activity, outcome, after }));
  expect(imagesThatFailed({ results, causes }, '25.2')).toEqual(images);
});

test.for([
  [['compute', 'switch', 'compute'], 2],
  [['compute'], 0],
  [['switch'], 0],
])('after a refused rollout of %j, it tries %i trays alone', ([kinds, trays]) => {
  expect(secondChoiceAmong(kinds.map((kind) => ({ node: { kind } })))).toHaveLength(trays);
});

test.for([
  [{ hasNvos: false, isOver: true }, [1]],
  [{ hasNvos: true, isOver: false }, [1]],
  [{ hasNvos: true, isOver: true }, [0, 1]],
])('with %j, the units %j of its rollout are read for failures', ([how, doubtful]) => {
  const units = [{ wave: 0, state: 'Completed' }, { wave: 1, state: 'Held' }, {}];
  expect(unitsInDoubt({ units }, how).map(({ unit }) => unit)).toEqual(doubtful);
});

describe('manifests', () => {
  const flash = (manifest, force = true) => ({ firmware: { manifest, force, components: [] } });
  test.for([
    ['an older one, forced', flash(manifestFor('1.0')), ['firmware']],
    ['one with no versions, forced', flash(manifestFor('')), ['firmware']],
    ['one with no order, forced', flash(manifestFor('A05')), ['firmware']],
    ['one that cannot be read, forced', flash('{}'), ['firmware']],
    ['an older one, unforced', flash(manifestFor('1.0'), false), []],
    ['the same, forced', flash(manifestFor('2.0')), []],
    ['a newer one, forced', flash(manifestFor('2.1')), []],
    ['one for other hardware', flash(redfish('1.0')), []],
    ['an older NVOS', { nvos: { manifest: manifestFor('1.0') } }, ['nvos']],
    ['a restart', { power: true }, []],
  ])('what %s takes back', ([, work, images]) =>
    expect(imagesTakenBack(work, siteWith(manifestFor('2.0'), manifestFor('2.0')))).toEqual(images),
  );

  test('a Redfish manifest covers servers alone, and they can be taken back from it', () => {
    const wanted = siteWith(redfish('2.0'));
    expect([node('a', { updater: 'redfish' }), node('b')].map((one) => isCovered(wanted, one))).toEqual([true, false]);
    expect(imagesTakenBack(flash(redfish('1.0')), wanted)).toEqual(['firmware']);
  });

  test('new spacing makes no new manifest', () => {
    const [first, spaced, next] = [redfish('2.0'), ` ${redfish('2.0')}\n`, redfish('2.1')].map(
      (text) => keysOf(siteWith(text)).firmware,
    );
    expect([spaced === first, next === first]).toEqual([true, false]);
  });
});

test.for([
  ['another image for a node that it has still to do', '3.0', 2, { impact: [{ id: 'b', target: true }] }, true],
  ['another image for whole racks', '3.0', 2, { units: [{ racks: ['r1'] }] }, true],
  ['the same image', '2.0', 2, { impact: [{ id: 'b', target: true }] }, false],
  ['a node that it has done', '3.0', 2, { units: [{ nodes: ['a'] }] }, false],
  ['a node that is only guarded', '3.0', 2, { impact: [{ id: 'b', target: false }] }, false],
  ['an earlier request', '3.0', 0, { impact: [{ id: 'b', target: true }] }, false],
])("whether the baseline's rollout ends for %s", ([, version, at, nodes, ends]) => {
  const request = {
    id: 'x',
    work: { nvos: { manifest: manifestFor(version) } },
    accepted: { at, caller: { name: 'ann' } },
    ...nodes,
  };
  const rivals = [askedBy(request, siteWith(undefined, manifestFor('2.0')))].filter(
    ({ otherImages }) => otherImages.length,
  );
  const rollout = { units: [{ nodes: ['a'] }, { nodes: ['b'] }], accepted: { at: 1 } };
  expect(Boolean(overtakenBy(rivals, rollout, { units: [{ state: 'Completed' }, { state: 'Scheduled' }] }))).toBe(ends);
});

describe("the baseline's memory", () => {
  const HOUR = 3_600_000;
  const manifests = (at, firmware, nvos = 'N1') => ({
    kind: 'manifests',
    at: at * HOUR,
    manifests: { firmware, nvos },
  });
  const back = (at) => ({ kind: 'taken-back', at: at * HOUR, manifests: ['F1'], reason: 'r', nodes: [] });
  const failed = (...nodes) => ({ kind: 'failed', at: HOUR, manifest: 'F1', nodes });
  const survey = (at, ...ids) => ({
    kind: 'survey',
    reviewedAt: 0,
    survey: {
      at,
      nodes: {},
      ...summariseFates(
        ids.map((id) => node(id)),
        ids.map(() => 'newer'),
      ),
    },
  });
  function after(...events) {
    const record = newBaselineRecord(0, false);
    for (const event of [manifests(1, 'F1'), ...events]) {
      if (event === 'resume') resumeRepairs(record, '', { name: 'ann', verified: true }, 5 * HOUR);
      else applyNews(record, event);
    }
    return record;
  }

  test.for([
    ['a request takes nodes back', [back(2)], true],
    ['that request is older than the manifest', [back(0.5)], false],
    ['the manifest then changes', [back(2), manifests(3, 'F2')], false],
    ['only the other manifest changes', [back(2), manifests(3, 'F1', 'N2')], true],
    ['a server that lags names the old manifest', [back(2), manifests(3, 'F0'), manifests(4, 'F1')], true],
    ['an admin resumes, and the news comes again', [back(2), 'resume', back(2), back(3)], false],
    ['another request follows the resume', [back(2), 'resume', back(6)], true],
    ['it has failed on more nodes than it can remember', [failed(...range(BASELINE_LIMITS.failures + 1))], true],
  ])('suspension when %s', ([, events, isSuspended]) => {
    const record = after(...events);
    expect([Boolean(suspensionOf(record)), noticesOfBaseline(record, 7 * HOUR).length]).toEqual([
      isSuspended,
      Number(isSuspended),
    ]);
  });

  test.for([
    [
      [failed('a'), failed('a', 'b')],
      ['a', 'b'],
    ],
    [[failed('a', 'b'), { kind: 'mended', nodes: ['a'] }], ['b']],
    [[failed('a'), back(2), 'resume'], ['a']],
    [[failed('a'), manifests(2, 'F2')], []],
    [[manifests(2, 'F2'), failed('a')], []],
  ])('failures %#', ([events, nodes]) => expect([...failedNodes(after(...events))]).toEqual(nodes));

  test('only so many manifests are remembered', () =>
    expect(after(...range(20).map((at) => manifests(at, `G${at}`))).memories).toHaveLength(BASELINE_LIMITS.manifests));

  test('a rollout stops when a manifest that it installs changes', () => {
    const stops = (event) => Boolean(objectionToGoingOn(after(event), { firmware: 'F1' }));
    expect([manifests(2, 'F2'), manifests(2, 'F1', 'N2')].map(stops)).toEqual([true, false]);
  });

  test('a successor starts suspended', () => {
    const record = newBaselineRecord(1, true);
    const resume = () => resumeRepairs(record, '', { name: 'ann', verified: true }, 2);
    expect([resume(), resume()]).toEqual([undefined, "the baseline's repairs are not suspended"]);
  });

  test('the same drift is told once, and again if it comes back', () => {
    const keys = (...events) => noticesOfBaseline(after(...events), 9).map(({ key }) => key);
    expect(keys(survey(1, 'a', 'b'), survey(2, 'b', 'a'))).toEqual(['drift-1']);
    expect(keys(survey(1, 'a'), survey(2))).toEqual([]);
    expect(keys(survey(1, 'a'), survey(2), survey(3, 'a'))).toEqual(['drift-3']);
  });
});

test('a reading that is stopped accounts for every node, and has asked about only a few batches', async () => {
  const stop = new AbortController();
  let asked = 0;
  const compareFirmware = (nodes) => new Promise(() => ((asked += nodes.length), setImmediate(() => stop.abort())));
  const nodes = range(1000).map((at) => node(`n${at}`));
  const found = [];
  for await (const batch of readDrift({ compareFirmware }, siteWith(manifestFor('2.0')), nodes, stop.signal))
    found.push(...batch);
  expect(found.filter(({ problem }) => problem === 'it was not read in time')).toHaveLength(1000);
  expect(asked).toBeLessThanOrEqual(256);
});

test("100,000 nodes fit a screen, which says what it leaves out, and a device's text stays text", () => {
  const nodes = range(100_000).map((at) => ({
    node: { id: `${at}`, kind: 'NODE_KIND_COMPUTE', hostname: `gpu-r${Math.floor(at / 18)}-${at % 18}` },
    state: 'drifted',
    parts: [{ name: 'BMC', installed: `\u001b[2J${at % 50}`, wanted: '2.0', status: 'mismatched' }],
    problem: '',
  }));
  const view = driftView({ manifests: ['firmware 2.0'], leftOut: 0, nodes }, { columns: 120, rows: 24 });
  expect(view.split('\n').length).toBeLessThan(24);
  expect(view).toMatch(/and 66000 nodes in 33 more groups[^]*100,000 drifted[^]*--json/);
  expect(view).not.toContain('\u001b[2J');
});

test.for(['gpu-r[1-40]-[01-18]', 'gpu-[1-3].hall2.example.com', 'r[1-2]n[1-4]a,r3n1a,login'])(
  'a pipe gets %s',
  (list) => {
    const nodes = expandHostList(list).map((id) => ({
      node: { id, kind: 'x' },
      state: 'current',
      parts: [],
      problem: '',
    }));
    const [, row] = driftView({ manifests: [], leftOut: 0, nodes }, { columns: Infinity, rows: Infinity }).split('\n');
    expect(row.split(' ').at(-1)).toBe(list);
  },
);
