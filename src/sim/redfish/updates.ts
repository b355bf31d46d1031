// What a simulated BMC does with an image, and how each vendor's tells of it.
import { randomUUID } from 'node:crypto';
import { message, refusal, type Answer } from './answers.js';
import type { Delivery } from './image.js';
import type { Machine } from './machine.js';
import { isOnTray, TRAY_TARGETS } from './tray.js';
import { addMember, follow, membersOf, pathOf, removeMember, ROOT, type Resource } from './tree.js';

const PLAIN_VERSION = /^[\d.]+$/;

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

  /** The tray's controller counts its own tasks, and the BMC puts a prefix before their ids. */
  addTask(fields: Resource, isTrays = false): Resource {
    const { tree, dialect } = this.machine;
    const tasks = follow(tree, 'Tasks', 'Tasks') ?? {};
    const idOf = (number: number): string =>
      dialect === 'dell' ? `JID_${1000 + number}` : `${isTrays ? 'HGX_' : ''}${number}`;
    let number = isTrays ? 0 : this.#nextNumber;
    while (tree[`${pathOf(tasks)}/${idOf(number)}`]) number++;
    if (!isTrays) this.#nextNumber = number + 1;
    const Id = idOf(number);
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
    const sentTo: string[] = parameters.Targets ?? [];
    const isNvidia = machine.dialect === 'nvidia';
    if (isNvidia && sentTo.some((path) => !machine.tree[path]))
      return refusal(400, 'Base.PropertyValueIncorrect', 'It has no such target.');
    this.taken.push(delivery);
    const task = this.addTask({ TaskState: 'Running', PercentComplete: 0 }, isNvidia && sentTo.some(isOnTray));
    const jobId = randomUUID();
    machine.noteUpload(versions, jobId);
    const answer = this.#announce(task);

    const targets = Object.entries(versions).flatMap(([name, version]) =>
      machine
        .partsNamed(name)
        .filter((part) => this.#reaches(delivery, part))
        .map((part) => ({ part, version })),
    );
    const isForHost = targets.some(({ part }) => machine.triggerOf(part) === 'host-start');
    const applyTime = parameters['@Redfish.OperationApplyTime'] ?? (parameters.ImageURI ? 'OnReset' : 'Immediate');
    if (machine.dialect === 'dell' && isForHost && applyTime === 'OnReset') {
      this.#show(task, { TaskState: 'Pending', Messages: [message('IDRAC.JCP001', 'Task successfully scheduled.')] });
      machine.around.world.note({ type: 'job-ended', node: machine.node.id, jobId, outcome: 'unchanged' });
      machine.once('started', () => this.#flash(task, jobId, targets, parameters));
    } else this.#flash(task, jobId, targets, parameters);
    return answer;
  }

  #reaches({ parameters: { Targets = [] }, oemParameters }: Delivery, part: Resource): boolean {
    const tray = TRAY_TARGETS[this.machine.dialect];
    if (!tray || oemParameters || Targets.includes(pathOf(part))) return true;
    return isOnTray(pathOf(part)) === Targets.includes(tray);
  }

  /** NVIDIA's BMC takes force as a parameter, and AMI's as a setting. The others need none. */
  #isForced(parameters: Resource): boolean {
    const { dialect, tree } = this.machine;
    if (dialect === 'nvidia') return parameters.ForceUpdate === true;
    return follow(tree, 'UpdateService')?.HttpPushUriOptions?.ForceUpdate ?? true;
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
      const isForced = this.#isForced(parameters);
      if (!isForced && targets.some(({ part, version }) => isOlder(version, part.Version)))
        return end('failed', message('ResourceEvent.ResourceErrorsDetected', 'The image is older.', 'Critical'));
      if (!isForced && targets.every(({ part, version }) => part.Version === version))
        return end('unchanged', message('NvidiaUpdate.ComponentUpdateSkipped', 'Component image is identical.'));

      if (!world.faults.fires(`no effect ${node.id}`))
        for (const { part, version } of targets) machine.write(part, version);
      end('completed', message('Update.UpdateSuccessful', 'The image has been written.'));
      const triggers = targets.map(({ part }) => machine.triggerOf(part));
      const losesAccounts = dialect === 'supermicro' && !parameters.Oem?.Supermicro?.BMC?.PreserveCfg;
      if (losesAccounts && triggers.includes('bmc-restart'))
        machine.once('restarted', () => machine.around.devices.passwords.set(node.id, randomUUID()));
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

function isOlder(version: string, than: string): boolean {
  return (
    [version, than].every((one) => PLAIN_VERSION.test(one)) && version.localeCompare(than, 'en', { numeric: true }) < 0
  );
}
