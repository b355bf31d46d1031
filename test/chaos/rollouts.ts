// Rollouts among the other work: starting them, steering them, and what they promise beyond their operations.
import { ownRequest } from './remedies.js';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MultiNodeMaintenanceStatus as Status } from '../../src/client/index.js';
import { operationIdOf } from '../../src/core/names.js';
import { isFinal } from '../../src/core/operation/record.js';
import { rolloutWorkflowId } from '../../src/core/rollout/input.js';
import { isProvablyNewer } from '../../src/core/site/versions.js';
import { reasonOf, stateOf } from '../support/operator.js';
import { BASELINE } from './baseline.js';
import type { Dice } from './dice.js';
import { nodesOf, unlessRefused, untenanted, type Request } from './requests.js';
import { insist, terminate, type Rig } from './rig.js';

/** A rollout that has stopped so often is aborted. */
const RESUMES_MAX = 3;

export function makeRollout({ racks, count }: Rig, dice: Dice, request: Request) {
  const chosen = [...new Set([dice.pick(racks), dice.pick(racks), dice.pick(racks)])];
  const way = dice.pick(['racks', 'trays', 'trays', 'patient', 'by tray']);
  const isPatient = way === 'patient' || way === 'by tray';
  request.targets = way === 'racks' ? chosen : chosen.flatMap((rack) => (isPatient ? untenanted(rack) : rack.trays));
  request.activities = dice.chance(0.3) ? ['firmware', 'power'] : ['firmware'];
  request.options = {
    options: { priority: dice.pick(['low', 'normal']), ignoreWindows: false },
    drain: isPatient ? { mode: 'patient' } : undefined,
  };
  request.rollout = {
    waveSize: dice.between(1, 3),
    maxFailures: dice.between(0, 1),
    unit: way === 'by tray' ? 'tray' : undefined,
    soakSeconds: dice.pick([undefined, 2]),
    pauseAfterCanary: dice.chance(0.3),
  };
  count(`rollout of ${way === 'racks' || way === 'trays' ? way : `trays, ${way}`}`);
}

/** Now and then a rollout is paused, aborted or terminated on its way. */
export async function interruptRollout(rig: Rig, dice: Dice, value: string) {
  const order = dice.pick(['pause', 'pause', 'abort', 'terminate', undefined, undefined, undefined]);
  if (!order) return;
  await sleep(dice.between(500, 8000));
  const giveBack = dice.chance(0.5);
  const sent = { rolloutId: { value }, reason: 'chaos', ...(order === 'pause' && { giveBack }) };
  if (order === 'terminate') await terminate(rig, rolloutWorkflowId(value));
  else await unlessRefused(insist(() => rig.api[`${order}Rollout`](sent)));
  rig.count(`${order} a rollout`);
}

async function listRollouts({ temporal }: Rig, condition: string) {
  const ids = [];
  for await (const { workflowId } of temporal.workflow.list({ query: `WorkflowType = 'rollout' AND ${condition}` }))
    ids.push(operationIdOf(workflowId));
  return ids;
}

/** Resumes those that have stopped, the baseline's too. `resumes` counts for each. */
export async function answerRollouts(rig: Rig, resumes: Map<string, number>) {
  for (const value of await listRollouts(rig, "ExecutionStatus = 'Running' AND MnmeState = 'Held'")) {
    const order = (resumes.get(value) ?? 0) < RESUMES_MAX ? 'resume' : 'abort';
    if (!(await unlessRefused(rig.api[`${order}Rollout`]({ rolloutId: { value }, reason: 'chaos' })))) continue;
    resumes.set(value, (resumes.get(value) ?? 0) + 1);
    rig.count(`${order} a stopped rollout`);
  }
}

/** The request behind an operation. One that a rollout made is added to `requests` when it is first seen. */
export function requestBehind(rig: Rig, requests: Request[], status: Status): Request {
  const [id, { caller, reason }] = [status.id.value, status.audit[0]];
  const known = requests.find((request) => request.id === id);
  if (known) return known;
  const own = ownRequest(rig, status);
  if (own) return (requests.push(own), own);
  const sent = caller === 'the baseline' ? BASELINE : requests.find(({ token }) => token === reason);
  if (!sent.rollout) return sent;
  const targets = status.results.filter(({ target }) => target).map(({ nodeId }) => rig.sim.node(nodeId));
  requests.push({ token: sent.token, activities: sent.activities, options: sent.options, id, targets, isUnit: true });
  return requests.at(-1);
}

export async function judgeRollouts(rig: Rig, requests: Request[], operations: Request[]) {
  const ids = await listRollouts(rig, "ExecutionStatus != 'ContinuedAsNew'");
  const statuses = await Promise.all(ids.map((value) => insist(() => rig.api.getRollout({ rolloutId: { value } }))));
  const unended = statuses
    .filter((status) => !isFinal(stateOf(status)))
    .map((status) => ({ rule: 'P7', message: `rollout ${status.id.value} never ended: ${reasonOf(status)}` }));
  const sent = requests.filter(({ rollout, id }) => rollout && id);
  const wrong = sent.flatMap((request) => {
    const status = statuses.find(({ id }) => id.value === request.id);
    if (!status) return { rule: 'P4', message: `rollout ${request.id} was accepted, and is lost` };
    rig.count(`rollout ended as ${stateOf(status)}`);
    const units = operations.filter(({ token }) => token === request.token);
    return [...eachNodeOnce(rig, request, units, stateOf(status) === 'Completed')];
  });
  return [...unended, ...wrong];
}

function* eachNodeOnce({ sim, versionsSeen }: Rig, request: Request, units: Request[], isCompleted: boolean) {
  const { id, token } = request;
  for (const node of nodesOf(request)) {
    const flashes = sim.mutations(node.id).filter(({ version }) => version === token);
    const senders = flashes.map(({ operations }) => units.findLast((unit) => operations.includes(unit.id)));
    if (senders.includes(undefined))
      yield { rule: 'P1', message: `rollout ${id} flashed ${node.id} with no mark there` };
    if (new Set(senders).size > 1) yield { rule: 'P3', message: `two operations of rollout ${id} flashed ${node.id}` };
    // It leaves a node with a newer version alone.
    const hadNewer = sim.mutations(node.id).some(({ version = '' }) => isProvablyNewer(version, token));
    if (isCompleted && !hadNewer && !versionsSeen.has(`${node.id} firmware ${token}`))
      yield { rule: 'P12', message: `rollout ${id} is Completed, and ${node.id} never got its firmware` };
  }
}
