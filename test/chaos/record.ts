// P14: what happened is kept for good, although Temporal deletes ended workflows and is restored from a backup.

import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { pages } from '../../src/cli/client/api-command.js';
import { workflowIdOf } from '../../src/core/names.js';
import { isFinal } from '../../src/core/operation/record.js';
import { backUpTemporal, restoreTemporal } from '../support/backup.js';
import { nodeIn, power, stateOf } from '../support/operator.js';
import type { Dice } from './dice.js';
import type { Operation } from './judge.js';
import { insist, type Rig } from './rig.js';

const violation = (message: string) => ({ rule: 'P14', message });
const statusOf = (rig: Rig, id: string) => insist(() => rig.operator.status(id));

/** As retention does, to one that the record has had time to read. */
export async function deleteEnded(rig: Rig, dice: Dice) {
  const query =
    "WorkflowType = 'maintenance' AND MnmeOrigin IS NULL AND MnmeState = 'Completed' AND ExecutionStatus != 'Running'";
  const { workflowService } = rig.temporal;
  const { executions } = await insist(() => workflowService.listWorkflowExecutions({ namespace: 'default', query }));
  const workflowExecution = dice.pick(executions)?.execution;
  const id = workflowExecution?.workflowId.replace(workflowIdOf(''), '');
  if (!id || rig.deleted.has(id)) return;
  rig.deleted.set(id, await statusOf(rig, id));
  const isListed = async () =>
    (
      await insist(() => rig.api.findMultiNodeMaintenanceOperationIds({ state: 'Completed', pageSize: 1000 }))
    ).maintenanceOperationIds.some(({ value }) => value === id);
  // With the database busy, a status is answered without being kept.
  while (!(await isListed())) await sleep(1000);
  await insist(() => workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution })).catch(
    (error) => (/not found/.test(error.message) ? undefined : Promise.reject(error)),
  );
}

export async function judgeRecord(rig: Rig, operations: Operation[]) {
  const audited = new Set<string>();
  for await (const { entries } of pages((pageToken) =>
    insist(() => rig.api.listAuditEntries({ pageToken, pageSize: 1000 })),
  ))
    for (const { subjectId } of entries) audited.add(subjectId);
  const byId = new Map(operations.map(({ id, status }) => [id, status]));
  const wasOut = ({ timeline }) => timeline.some(({ phase }) => phase !== 'NODE_PHASE_WAITING');
  const wasWorkedOn = ({ activities, earlierFaults }) =>
    earlierFaults.length > 0 || activities.some(({ outcome }) => /SUCCEEDED|FAILED|UNKNOWN/.test(outcome));
  const shows = (id: string, node: string, test) => {
    const result = byId.has(id) && nodeIn(byId.get(id), { id: node });
    return result && test(result);
  };
  return [
    ...operations.filter(({ id }) => !audited.has(id)).map(({ id }) => violation(`${id} is not in the audit`)),
    ...[...rig.deleted]
      .filter(([id, status]) => !isDeepStrictEqual(byId.get(id)?.results, status.results))
      .map(([id]) => violation(`${id} changed when its workflow was deleted`)),
    ...rig.sim.record.flatMap((event) => {
      if (event.type === 'mark-placed' && byId.has(event.operation) && !shows(event.operation, event.node, wasOut))
        return violation(`${event.operation} marked ${event.node}, and its record does not say so`);
      if (
        event.type === 'mutation' &&
        (event.kind === 'firmware' || event.kind === 'nvos') &&
        event.operations.length > 0 &&
        !event.operations.some((id) => shows(id, event.node, wasWorkedOn))
      )
        return violation(`${event.node} was flashed under ${event.operations}, and no record says so`);
      return [];
    }),
  ];
}

/** The last act, on a site at rest: restarts are open at the backup, and done by the time of the restore. */
export async function restoreAndJudge(rig: Rig, operations: Operation[]) {
  const { sim, operator, daemons, dir } = rig;
  const trays = rig.racks.slice(3, 5).map(({ trays }) => trays[0]);
  for (const { id } of trays) {
    sim.tenantArrives(id);
    sim.tenantStays(id);
  }
  const options = { ignoreWindows: true, priority: 'urgent' };
  const ask = (tray) => operator.schedule(tray, [power], { idempotencyToken: `restore ${tray.id}`, options });
  const ids = await pMap(trays, (tray) => insist(() => ask(tray)));
  await pMap(ids, (id) => operator.until(id, 'In Progress'));
  await daemons.server.freezeFor(100, () => backUpTemporal(dir));
  for (const { id } of trays) sim.tenantLeaves(id);
  const ends = await pMap(ids, (id) => operator.until(id, (now) => isFinal(stateOf(now))));
  await sleep(3000);

  let changes = 0;
  const stopped = [daemons.api, ...daemons.workers];
  const gone = stopped.map(deferred);
  const restored = Promise.all(gone.map(({ promise }) => promise)).then(() =>
    daemons.server.killFor(0, () => ((changes = sim.mutations().length), restoreTemporal(dir))),
  );
  await Promise.all(stopped.map((daemon, at) => daemon.killFor(0, () => (gone[at].resolve(undefined), restored))));
  rig.count('restore Temporal');

  const { pause } = await insist(() => rig.api.getSiteStatus());
  const found = pause ? [] : [violation('the site went on after a restore')];
  await insist(() => rig.api.resumeSite({ reason: 'chaos' }));
  for (const [at, id] of ids.entries()) {
    if (await untilHeld(rig, id)) await operator.forceRelease(id, { evenIfRunning: true });
    else found.push(violation(`${id} was open at the backup, and is not held`));
    const state = stateOf(await operator.until(id, (now) => isFinal(stateOf(now))));
    if (state !== stateOf(ends[at])) found.push(violation(`${id} had ended as ${stateOf(ends[at])}, and is ${state}`));
  }
  if (sim.mutations().length > changes) found.push(violation('hardware was changed again after a restore'));
  for (const { id, status } of operations)
    if (!isDeepStrictEqual((await statusOf(rig, id))?.results, status.results))
      found.push(violation(`${id} changed at the restore`));
  return found;
}

function deferred() {
  let resolve: (value: unknown) => void;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}

async function untilHeld(rig: Rig, id: string) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(500))
    if (stateOf(await statusOf(rig, id)) === 'Held') return true;
  return false;
}
