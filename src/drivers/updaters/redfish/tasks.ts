// Finding an upload's task: by the reply, among the tasks that are new, or in the job that outlived it.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { judgeTask, mayBeUpdate, type BmcTask, type TaskVerdict } from '../../../core/redfish/task.js';
import { siteTime } from '../../clock.js';
import { isAbsent, type Bmc } from './bmc.js';
import type { Layout } from './discover.js';
import { listWhole, remember } from './members.js';
import { lastSegment } from './reads.js';
import * as resource from './resources.js';
import { BmcError } from './transport.js';

const MOST_TASKS = 200;
/** Short, as they are kept in the history. A clash makes a new task look old, which only leaves the outcome unknown. */
const MARK_LENGTH = 3;
const TASK_PATH = /\/(Tasks|Jobs)\/[^/]+\/?$/;
const RESTING_SERVICE = ['', 'Idle', 'Complete', 'Error'];

/** With `most`, only among that many of the last. */
export async function listUpdateTasks(bmc: Bmc, { taskService, vendor }: Layout, most = Infinity): Promise<BmcTask[]> {
  const list = (await bmc.readIfThere(taskService, resource.taskService))?.Tasks;
  if (!list || !(await bmc.readIfThere(list, resource.collection))) return [];
  const tasks: BmcTask[] = [];
  for (const path of (await listWhole(bmc, list, vendor.trayWitnesses?.tasks)).slice(-most)) {
    const task = await bmc.readIfThere(path, resource.task);
    if (task && mayBeUpdate(task)) tasks.push({ ...task, path });
  }
  remember(
    bmc,
    list,
    tasks.filter(isUnfinished).map(({ path }) => path),
  );
  return tasks;
}

/** Those whose marks a step's snapshot has room for. */
export function listRecentTasks(bmc: Bmc, layout: Layout): Promise<BmcTask[]> {
  return listUpdateTasks(bmc, layout, MOST_TASKS);
}

export function isUnfinished(task: BmcTask): boolean {
  return ['running', 'scheduled'].includes(judgeTask(task).state);
}

/** Tells tasks apart, also after a restart has made the BMC number them anew. */
export function markOf({ path, startTime }: BmcTask): string {
  return createHash('sha256').update(`${path} ${startTime}`).digest('base64url').slice(0, MARK_LENGTH);
}

/** The update that the BMC is at work on, whoever sent it. */
export async function findRunningUpdate(bmc: Bmc, layout: Layout): Promise<string | undefined> {
  const running = (await listUpdateTasks(bmc, layout)).find((task) => judgeTask(task).state === 'running');
  if (running) return `task ${bmc.show(lastSegment(running.path))}`;
  return RESTING_SERVICE.includes(await readServiceState(bmc, layout)) ? undefined : 'an update';
}

/** The state of a vendor's update service that has no tasks. Empty for all others. */
export async function readServiceState(bmc: Bmc, { vendor, updateService }: Layout): Promise<string> {
  if (!vendor.progressAt) return '';
  const state = resource.textAt(await bmc.read(updateService, z.unknown()), vendor.progressAt);
  if (!RESTING_SERVICE.includes(state)) bmc.access.known.lastBusyAt = siteTime();
  return state;
}

/** `isStale`: the same state was there before our upload, and may still be the last update's. */
export function judgeServiceState(state: string, isStale: boolean): TaskVerdict | undefined {
  const detail = `its update service says ${state || 'nothing'}`;
  if (!RESTING_SERVICE.includes(state)) return { state: 'running', detail };
  if (isStale) return undefined;
  if (state === 'Error') return { state: 'failed', detail };
  return state === 'Complete' ? { state: 'written', detail } : undefined;
}

/** `handle` is what the reply to the upload named, if one came. `before` has the marks of the tasks before it. */
export async function followUpload(
  bmc: Bmc,
  layout: Layout,
  handle: string | undefined,
  before: readonly string[],
): Promise<TaskVerdict | undefined> {
  if (handle && TASK_PATH.test(handle)) {
    const task = (await bmc.readIfThere(handle, resource.task)) ?? (await readJob(bmc, layout, lastSegment(handle)));
    return task && mayBeUpdate(task) ? judge(bmc, task) : undefined;
  }
  const fresh = (await listRecentTasks(bmc, layout)).filter((task) => !before.includes(markOf(task)));
  // Some BMCs make one task to verify an image and another to write it.
  const verdicts = await Promise.all(fresh.map((task) => judge(bmc, task)));
  return mostTelling(verdicts) ?? (handle ? readMonitor(bmc, handle) : undefined);
}

export function mostTelling(verdicts: readonly TaskVerdict[]): TaskVerdict | undefined {
  return (
    verdicts.find(({ state }) => state === 'running') ??
    verdicts.find(({ state }) => state !== 'written') ??
    verdicts[0]
  );
}

async function judge(bmc: Bmc, task: BmcTask): Promise<TaskVerdict> {
  const [link = ''] = task.messages.find(({ key }) => key === 'OperationTransitionedToJob')?.args ?? [];
  const verdict = judgeTask(link ? await bmc.read(link, resource.task) : task);
  return { ...verdict, detail: bmc.show(verdict.detail) };
}

async function readJob(bmc: Bmc, { jobService }: Layout, id: string): Promise<BmcTask | undefined> {
  const jobs = (await bmc.readIfThere(jobService, resource.taskService))?.Jobs;
  const link = jobs && (await bmc.members(jobs)).find((member) => lastSegment(member) === id);
  return link ? bmc.readIfThere(link, resource.task) : undefined;
}

/** The last resort: a monitor tells its end only once, and on some BMCs whatever the outcome. */
async function readMonitor(bmc: Bmc, link: string): Promise<TaskVerdict | undefined> {
  const reply = await bmc.get(link);
  const task = resource.task.parse(reply.body);
  if (task.state) return judge(bmc, task);
  if (reply.status === 202) return { state: 'running', detail: 'its task is running' };
  if (reply.status < 300) return { state: 'written', detail: '' };
  if (reply.status === 400) return { state: 'failed', detail: bmc.describe(reply) };
  if (isAbsent(reply)) return undefined;
  throw new BmcError('silent', bmc.describe(reply));
}
