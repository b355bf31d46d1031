// What any release has stored must open in this build. docs/contributing.md says what to do when this fails.
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { requestFrom } from '../../src/api/from-wire.js';
import { fingerprintOf } from '../../src/api/accept.js';
import { idFromToken, operationIdFor } from '../../src/app/start-operation.js';
import { decide } from '../../src/core/ledger/decide.js';
import { openLedger } from '../../src/core/ledger/stored.js';
import { isAlias } from '../../src/core/site/aliases.js';
import { createKeyring } from '../../src/drivers/keyring.js';
import { ScheduleMultiNodeMaintenanceRequest } from '../../src/gen/mnme/v1/maintenance.js';
import * as workflows from '../../src/workflows/index.js';
import { bundleWithTap, replayFailures } from './replay.js';

const FIXTURES = 'test/compat/fixtures';
const bundle = await bundleWithTap();
Runtime.install({ logger: new DefaultLogger('ERROR', () => undefined) });

const histories = readdirSync(`${FIXTURES}/histories`).map((name) => {
  const bytes = readFileSync(`${FIXTURES}/histories/${name}`);
  return { workflowId: name, history: JSON.parse(gunzipSync(bytes).toString()) };
});

test('every type of workflow has recorded histories, and they all replay with the payloads that they had', async () => {
  const types = histories.map(
    ({ history }) => history.events[0].workflowExecutionStartedEventAttributes.workflowType.name,
  );
  expect(new Set(types)).toEqual(new Set(Object.keys(workflows)));
  expect(await replayFailures(bundle, histories)).toEqual([]);
});

test('with two steps of a workflow reordered, they do not', async () => {
  const reordered = bundle.replace(/^(.*doWork\(run\);\n)(.*\.returnNodes\)\(run\);\n)/m, '$2$1');
  expect(reordered).not.toBe(bundle);
  const completed = histories.filter(({ workflowId }) => workflowId.startsWith('maintenance-completed'));
  expect(await replayFailures(reordered, completed.slice(0, 1))).toEqual([expect.stringMatching(/nondeterminism/i)]);
});

// Temporal itself accepts each of these, as the commands are the same.
test.for([
  [
    'a rule of the ledger',
    'admission',
    "return { for: 'held', on: id, node };",
    "return { for: 'holder', on: id, node };",
  ],
  ['what the ledger carries', 'admission', 'ended: [...ledger.ended]', 'ended: []'],
  ['what an operation claims', 'maintenance-completed', "node.kind === 'compute' ? ", 'false ? '],
])('with a change to %s, they do not', async ([, name, code, changed]) => {
  expect(bundle).toContain(code);
  const some = histories.filter(({ workflowId }) => workflowId.startsWith(name));
  const failures = await replayFailures(bundle.replace(code, changed), some);
  expect(failures).toContainEqual(expect.stringMatching(/the payload of (signal|the next run) #\d+ was/));
});

test.for(readdirSync(FIXTURES).filter((name) => name.startsWith('ledger-')))(
  '%s opens whole, and goes on deciding',
  (name) => {
    const stored = JSON.parse(readFileSync(`${FIXTURES}/${name}`, 'utf8'));
    const { ledger, verdicts } = openLedger(stored);
    const claims = [...ledger.claims.values()].sort((a, b) => a.since - b.since);
    expect([
      verdicts,
      claims.map(({ standing, nodes }) => `${standing} ${[...nodes.keys()].filter((key) => !isAlias(key)).length}`),
    ]).toEqual([[], ['held 1', 'running 1', 'waiting 3']]);

    const answers = claims
      .slice(0, 2)
      .map(({ id, run, seq }) => decide(ledger, { kind: 'end', id, run, seq: seq + 1 }, stored.at));
    expect(answers.map(([{ answer }]) => answer.kind)).toEqual(['waiting', 'granted']);
  },
);

test('a token gives the id, and a request the fingerprint, that they always gave', () => {
  const request = ScheduleMultiNodeMaintenanceRequest.create({
    scope: { machineIds: ['r1-t2', 'r1-t1'], racks: [{ id: 'r2' }] },
    activities: [{ activity: { $case: 'firmwareUpgrade', value: { firmwareVersion: '{}', components: ['BMC'] } } }],
    reason: 'why',
  });
  expect([idFromToken('token', 'change-1'), fingerprintOf(requestFrom(request))]).toMatchInlineSnapshot(`
    [
      "755000bc-5f07-59cc-9482-0f865793650d",
      "6b310b14e47f4f13c5039f4bca813d4f877e6e3c65344d447df1a5a6f0aee1b9",
    ]
  `);
});

test("a rollout's unit keeps its operation's id, or an upgrade would start it twice", () => {
  expect(operationIdFor('a', { unit: 3 })).toBe('ecfdda2a-62e0-5b1f-bdeb-bfd01a65adf7');
});

test('an access token that an earlier release sealed still opens', () => {
  const keyring = createKeyring(() => [{ id: 'first', key: () => Buffer.alloc(32, 7) }]);
  expect(keyring.open('v1:fXNMd+Iet8okQaSYj4/6MSOsTzkd3dzwKdQ56C13eQM6rz8=:first')).toBe('a token');
});
