import type { Submitted } from '../../activities/hardware.js';
import type { Brief } from '../../app/messages.js';
import { isMeantToBeOff, isUpToDate } from '../../core/operation/causes.js';
import { refsOf, resultOf, takenOut, type NodeRecord } from '../../core/operation/record.js';
import { activityOf, short, type Change, type Observed } from '../../core/operation/watch.js';
import { count } from '../../core/text.js';
import { follow, watchesOf } from './follow.js';
import { waitUntilGuarded } from './guard.js';
import type { Operation } from './operation.js';
import { call, failureOf, read, rest } from './steps.js';
import { mark, settle, type Task } from './task.js';

const TITLE: Record<Change, string> = {
  firmware: 'Flash firmware',
  nvos: 'Install NVOS',
  'power-off': 'Power off',
  'power-on': 'Power on',
  nmx: 'Configure the fabric',
};

/**
 * Makes one change on these nodes, and returns those where it succeeded. It is sent to a node again only when it
 * certainly did not start there.
 */
export async function change(op: Operation, what: Change, nodes: readonly NodeRecord[]): Promise<NodeRecord[]> {
  const task: Task = { op, change: what, todo: new Map(nodes.map((node) => [node, undefined])), done: [] };
  // Not even an abort leaves a tray half way through its restart.
  const interrupted = (): boolean => (what === 'power-on' ? op.isForced : op.stop !== undefined);
  let graceEnd: number | undefined;

  for (let restedMs = 0; task.todo.size > 0 && !interrupted();) {
    const before = await readBefore(task);
    if (task.todo.size === 0 || interrupted()) break;
    const submitted = before && (await submit(task));
    if (submitted === 'in-use') {
      graceEnd ??= Date.now() + op.timings.graceMs;
      if (!(await waitUntilGuarded(op, graceEnd, interrupted))) break;
    } else if (submitted) await follow(task, watchesOf(task, before, submitted));
    if (task.todo.size === 0) break;

    const [setback] = task.todo.values();
    if (restedMs >= op.timings.verifyTimeoutMs) {
      for (const [node, why] of task.todo)
        settle(task, node, { outcome: 'failed', detail: short(`it could not start: ${why}`) });
      break;
    }
    // Every refused request leaves a record in RMS for a day, and 10,000 of them block all its clients.
    const restMs = Math.min(Math.max(op.timings.rmsPollMs, restedMs), 300_000);
    op.say(`${activityOf(what)} has not started yet, and will be tried again: ${setback}`);
    await rest(restMs, 'Try RMS again', interrupted);
    restedMs += restMs;
  }

  if (what !== 'power-on') return task.done;
  for (const node of task.todo.keys()) settle(task, node, { outcome: 'failed', detail: 'it was left powered off' });
  return task.done;
}

/** Reads the nodes, and takes those that need no change off the list. Returns nothing if RMS cannot be asked. */
async function readBefore(task: Task): Promise<Map<string, Observed | undefined> | undefined> {
  const { op, change, todo } = task;
  const { work } = op.input;
  const subject = { ticket: op.ticket, change, fabrics: op.fabrics, brief: { work, guarded: [] } };
  const found = await read('readNodes', 'Read the nodes beforehand', {
    ...subject,
    ids: [...todo.keys()].map(({ id }) => id),
  });
  if ('error' in found) {
    for (const node of todo.keys()) todo.set(node, found.error);
    return undefined;
  }

  const readings = new Map(found.nodes.map((reading) => [reading.id, reading]));
  for (const node of [...todo.keys()]) {
    const { observed, rejection, boots } = readings.get(node.id) ?? {};
    // RMS would accept the same manifest for a flash, and fail it later, leaving untouched nodes held.
    if (rejection) settle(task, node, { outcome: 'failed', detail: rejection });
    if (change === 'power-on' && observed?.version === 'off') node.oldBoots = boots;
    const result = resultOf(node, activityOf(change));
    if (result && change !== 'power-on') result.before ??= observed?.version;
    if (observed?.matches !== 'fully') continue;
    const after = observed.version;
    if (change === 'power-off' && isMeantToBeOff(node))
      settle(task, node, { outcome: 'skipped', detail: 'it was off, and is left off' });
    else if (activityOf(change) === 'power') settle(task, node, { outcome: 'succeeded', after });
    else if (change === 'firmware' && !work.firmware?.force && isUpToDate(node, after))
      settle(task, node, { outcome: 'succeeded', after, detail: 'already up to date' });
  }
  return new Map(found.nodes.map(({ id, observed }) => [id, observed]));
}

/** Records the intent, then calls RMS, once. If the call itself is lost, nothing is known of any node. */
async function submit(task: Task): Promise<Submitted> {
  const { op, change, todo } = task;
  const nodes = [...todo.keys()];
  const ids = nodes.map(({ id }) => id);
  const summary = `${TITLE[change]} on ${count(nodes.length, 'node')}`;
  mark(task, nodes, 'running');
  op.move('updating', nodes);
  op.say(`${activityOf(change)}: asking RMS to start on ${count(nodes.length, 'node')}`);

  // RMS changes power one node at a time.
  const options = { summary, retry: { maximumAttempts: 1 }, startToCloseTimeout: 900_000 + 60_000 * nodes.length };
  const submitted = await call('submitChange', options, {
    ticket: op.ticket,
    change,
    ids,
    fabrics: op.fabrics,
    brief: briefOf(op),
  }).catch((failure: unknown): Submitted => {
    const error = short(failureOf(failure));
    return ids.map((id) => ({ id, kind: 'unknown', error }));
  });
  if (submitted === 'in-use') {
    for (const node of nodes) todo.set(node, 'a user came back');
    mark(task, nodes, 'pending');
    op.move('guarded', nodes);
  }
  return submitted;
}

export function briefOf(op: Operation): Brief {
  return { work: op.input.work, guarded: op.request.dangerSkipSafeguarding ? [] : refsOf(takenOut(op.record)) };
}
