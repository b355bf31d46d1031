// What a simulated BMC does with an image, and how each vendor's tells of it.
import { randomUUID } from 'node:crypto';
import { message, refusal, type Answer } from './answers.js';
import type { Delivery } from './image.js';
import type { Machine } from './machine.js';
import { addMember, follow, membersOf, pathOf, removeMember, ROOT, type Resource } from './tree.js';

export class Updates {
  /** Every image that it has begun on. */
  readonly taken: Delivery[] = [];
  /** By path. Once its task has ended, each answers one more time. */
  readonly #monitors = new Map<string, Resource>();
  #nextNumber = 0;

  constructor(private readonly machine: Machine) {
    machine.on('restarted', () => this.forgetTasks());
  }

  /** As a restart does. Dell's jobs outlive it, and the others number their tasks from 0 again. */
  forgetTasks(): void {
    const { tree, dialect } = this.machine;
    const tasks = follow(tree, 'Tasks', 'Tasks');
    if (tasks) for (const task of membersOf(tree, tasks)) removeMember(tree, tasks, task);
    this.#monitors.clear();
    if (dialect !== 'dell') this.#nextNumber = 0;
  }

  /** Its answer to an image, if it is at work on another. */
  refuseIfBusy(): Answer | undefined {
    if (!this.machine.node.flash) return undefined;
    if (this.machine.dialect === 'nvidia') return refusal(400, 'Update.UpdateInProgress', 'An update is in progress.');
    return { ...refusal(503, 'Base.GeneralError', 'Try again later.'), headers: { 'retry-after': '30' } };
  }

  readMonitor(path: string): Answer | undefined {
    const task = this.#monitors.get(path);
    if (!task?.EndTime) return task && { status: 202 };
    this.#monitors.delete(path);
    return { status: 204 };
  }

  addTask(fields: Resource): Resource {
    const { tree, dialect } = this.machine;
    const tasks = follow(tree, 'Tasks', 'Tasks') ?? {};
    const idOf = (number: number): string => (dialect === 'dell' ? `JID_${1000 + number}` : `${number}`);
    while (tree[`${pathOf(tasks)}/${idOf(this.#nextNumber)}`]) this.#nextNumber++;
    const Id = idOf(this.#nextNumber++);
    const task = {
      Id,
      Name: `Task ${Id}`,
      TaskStatus: 'OK',
      StartTime: new Date().toISOString(),
      Messages: [],
      ...fields,
    };
    return dialect === 'hpe' ? task : addMember(tree, tasks, task);
  }

  begin(delivery: Delivery): Answer {
    const { machine } = this;
    const { versions, parameters } = delivery;
    if (!versions) return refusal(400, 'Update.VerificationFailed', 'The file is not an image.');
    this.taken.push(delivery);
    const task = this.addTask({ TaskState: 'Running', PercentComplete: 0 });
    const jobId = randomUUID();
    machine.noteUpload(versions, jobId);
    const answer = this.#announce(task);

    const targets = Object.entries(versions).flatMap(([name, version]) =>
      machine.partsNamed(name).map((part) => ({ part, version })),
    );
    const isForHost = targets.some(({ part }) => machine.triggerOf(part) === 'host-start');
    if (machine.dialect === 'dell' && isForHost && parameters['@Redfish.OperationApplyTime'] === 'OnReset') {
      this.#show(task, { TaskState: 'Pending', Messages: [message('IDRAC.JCP001', 'Task successfully scheduled.')] });
      machine.around.world.note({ type: 'job-ended', node: machine.node.id, jobId, outcome: 'unchanged' });
      machine.once('started', () => this.#flash(task, jobId, targets, parameters));
    } else this.#flash(task, jobId, targets, parameters);
    return answer;
  }

  #announce(task: Resource): Answer {
    const monitor = (path: string): Record<string, string> => (this.#monitors.set(path, task), { location: path });
    switch (this.machine.dialect) {
      case 'hpe':
        return { status: 200 };
      case 'nvidia':
        return { status: 202, body: { ...task }, headers: monitor(`${pathOf(task)}/Monitor`) };
      case 'supermicro':
        return { status: 202, body: { Accepted: {} }, headers: monitor(`${ROOT}/TaskMonitor/${randomUUID()}`) };
      default:
        return { status: 202, headers: { location: pathOf(task) } };
    }
  }

  #flash(task: Resource, jobId: string, targets: { part: Resource; version: string }[], parameters: Resource): void {
    const { machine } = this;
    const { node, dialect } = machine;
    const { world } = machine.around;
    const flash = { activating: false, lostPower: false };
    node.flash = flash;
    this.#show(task, { TaskState: 'Running', Messages: [] });

    const end = (outcome: 'completed' | 'unchanged' | 'failed', said: Resource): void => {
      node.flash = undefined;
      world.note({ type: 'job-ended', node: node.id, jobId, outcome });
      const isOk = outcome === 'completed';
      // Dell calls a failure Completed, and AMI calls it OK.
      const TaskState = isOk || dialect === 'dell' ? 'Completed' : 'Exception';
      const TaskStatus = isOk || dialect === 'ami' ? 'OK' : 'Critical';
      this.#show(task, {
        TaskState,
        TaskStatus,
        PercentComplete: 100,
        EndTime: new Date().toISOString(),
        Messages: [said],
      });
    };
    const finish = (): void => {
      const fail = (text: string): void => end('failed', message('Update.ApplyFailed', text, 'Warning'));
      if (flash.lostPower) return fail('The update was interrupted.');
      if (targets.length === 0) return end('failed', message('Update.NoTargetsDetermined', 'The image fits no part.'));
      if (
        world.faults.fires(`fail firmware ${node.id}`) ||
        targets.some(({ version }) => world.faults.fires(`bad image ${version}`))
      )
        return fail('The device rejected the image.');
      if (
        dialect === 'nvidia' &&
        !parameters.ForceUpdate &&
        targets.every(({ part, version }) => part.Version === version)
      )
        return end('unchanged', message('NvidiaUpdate.ComponentUpdateSkipped', 'Component image is identical.'));

      if (!world.faults.fires(`no effect ${node.id}`))
        for (const { part, version } of targets) machine.write(part, version);
      end('completed', message('Update.UpdateSuccessful', 'The image has been written.'));
      const triggers = targets.map(({ part }) => machine.triggerOf(part));
      if ((dialect === 'dell' || dialect === 'hpe') && triggers.includes('bmc-restart')) machine.restartBmc();
      if (dialect === 'dell' && triggers.includes('host-start')) machine.startHost();
    };
    world.after('flash', () => world.faults.unlessHeld([node.id], finish));
  }

  /** HPE has no task, only a state of its update service. Dell keeps a job beside the task. */
  #show(task: Resource, change: Resource): void {
    const { tree, dialect } = this.machine;
    const { Id, TaskState, TaskStatus, Messages } = Object.assign(task, change);
    const service = follow(tree, 'UpdateService')?.Oem?.Hpe;
    if (service) service.State = TaskState === 'Running' ? 'Writing' : TaskState === 'Completed' ? 'Complete' : 'Error';
    const jobService = pathOf(tree[ROOT]?.JobService);
    if (dialect !== 'dell' || !jobService) return;
    const jobs = (tree[`${jobService}/Jobs`] ??= { '@odata.id': `${jobService}/Jobs` });
    tree[jobService] ??= { Jobs: { '@odata.id': pathOf(jobs) } };
    const job = tree[`${pathOf(jobs)}/${Id}`] ?? addMember(tree, jobs, { Id, Name: 'Firmware Update' });
    Object.assign(job, { JobState: TaskState, JobStatus: TaskStatus, Messages });
  }
}
