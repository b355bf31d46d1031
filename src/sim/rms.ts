import { status } from '@grpc/grpc-js';
import {
  nodeTypeFromJSON,
  type ApplyFirmwareObjectRequest,
  type ApplyFirmwareObjectResponse,
  type BatchSetPowerStateRequest,
  type JobError,
  type JobStatus,
  type NodeBatchResponse,
  type NodeInfo,
  type PowerOperation,
  type RackManagerService,
  type UpdateSwitchSystemPasswordRequest,
} from '../gen/rms/rack_manager.js';
import type { ConfigureScaleUpFabricManagerRequest, RackManagerV2Service } from '../gen/rms/rack_manager_v2.js';
import type { Devices, Flash } from './devices.js';
import type { SimNode } from './fleet.js';
import { JobTable, type Ending, type JobLimits } from './jobs.js';
import { firmwareTargets, nvosTargets, parseManifest, type Manifest, type Targets } from './manifest.js';
import { batchOf, filteredOffers, resultOf, rmsReads } from './rms-reads.js';
import { RpcError, type Handlers } from './server.js';
import type { World } from './world.js';

interface Update extends Pick<ApplyFirmwareObjectRequest, 'configJson' | 'accessToken' | 'hardwareType' | 'nodes'> {
  kind: Flash['kind'];
  forceUpdate: boolean;
  channel: string;
  /** Returns RMS's complaint if it has one. */
  targetsOf(manifest: Manifest, node: SimNode, info: NodeInfo): Targets | string;
}

interface Failure {
  error: string;
  code: JobError;
}

const POWER_ACTIONS: Partial<Record<PowerOperation, 'power-cut' | 'power-off' | 'power-on' | 'power-cycle'>> = {
  POWER_OPERATION_OFF: 'power-off',
  POWER_OPERATION_FORCE_OFF: 'power-cut',
  POWER_OPERATION_GRACEFUL_SHUTDOWN: 'power-off',
  POWER_OPERATION_ON: 'power-on',
  POWER_OPERATION_FORCE_ON: 'power-on',
  POWER_OPERATION_RESET: 'power-cycle',
  POWER_OPERATION_GRACEFUL_RESTART: 'power-cycle',
  POWER_OPERATION_FORCE_RESTART: 'power-cycle',
};

export class SimRms {
  jobs: JobTable;
  /** What the artifact store demands, if anything. */
  accessToken?: string;
  readonly handlers: Handlers<RackManagerService>;
  readonly handlersV2: Handlers<RackManagerV2Service> = {
    configureScaleUpFabricManager: (request) => ({ jobId: this.#configureFabric(request) }),
  };

  constructor(
    private readonly world: World,
    private readonly devices: Devices,
    private readonly limits: JobLimits,
  ) {
    this.jobs = new JobTable(limits);
    this.handlers = {
      ...rmsReads(devices, world.faults),
      getVersion: () => {
        if (world.faults.fires('old RMS')) throw new RpcError(status.UNIMPLEMENTED, '');
        return { version: 'v0.10.0-simulated' };
      },
      getJobStatus: ({ jobId, includeChildJobStates }) => {
        const job = this.#job(jobId);
        return { jobStates: [job, ...(includeChildJobStates ? job.childJobIds.map((id) => this.#job(id)) : [])] };
      },
      applyFirmwareObject: (request) => {
        const unknown = Object.keys(request.componentFilters).find((key) => !isNodeType(Number(key)));
        if (unknown) throw new RpcError(status.INVALID_ARGUMENT, `component filter ${unknown} is not a node type`);
        const targetsOf: Update['targetsOf'] = (manifest, node, info) => {
          const offers = filteredOffers(manifest, node, info, request);
          return typeof offers === 'string' ? offers : firmwareTargets(offers, world.faults.fires('untyped locations'));
        };
        return this.#apply({ ...request, kind: 'firmware', channel: request.firmwareType, targetsOf });
      },
      applySwitchSystemImage: (request) => {
        const targetsOf: Update['targetsOf'] = (manifest, node) => nvosTargets(manifest, node.kind);
        return this.#apply({ ...request, kind: 'nvos', channel: request.softwareType, forceUpdate: false, targetsOf });
      },
      updateSwitchSystemPassword: (request) => ({ response: this.#updatePassword(request) }),
      batchSetPowerState: (request) => ({ response: this.#setPower(request) }),
      executeColdReboot: ({ nodes }) => ({ response: this.#coldReboot(nodes?.nodes ?? []) }),
    };
  }

  /** Every job and lock is forgotten. The devices carry on. */
  forget(): void {
    this.jobs = new JobTable(this.limits);
  }

  #job(id: string): JobStatus {
    if (!id.trim()) throw new RpcError(status.INVALID_ARGUMENT, 'job_id is required');
    const job = this.jobs.get(id);
    if (!job) throw new RpcError(status.NOT_FOUND, `job ${id} not found`);
    return job;
  }

  #apply(update: Update): ApplyFirmwareObjectResponse {
    if (!update.hardwareType) throw new RpcError(status.INVALID_ARGUMENT, 'hardware_type is required');
    const asked = (update.nodes?.nodes ?? []).map((info) => ({ info, node: this.devices.resolve(info) }));
    const { jobs } = this;
    const message = asked.length === 0 ? 'no nodes were given' : jobs.closed();
    if (message) return { response: { ...batchOf([]), status: 'RETURN_CODE_FAILURE', message }, jobs: [] };

    const parent = jobs.open([]);
    const seen = new Set<SimNode>();
    const verdicts = asked.map(({ info, node }) => {
      const refusal = seen.has(node) ? `duplicate target ${node.id}` : (jobs.busy(info) ?? jobs.closed());
      seen.add(node);
      return { info, node, refusal, job: refusal ? undefined : jobs.open([info], parent) };
    });

    const manifest = parseManifest(update.configJson, update.channel);
    for (const { info, node, job } of verdicts) {
      if (!job) continue;
      const end = (ending: Ending): void => jobs.end(job, this.#withSecrets(ending, info, update.accessToken));
      const targets = typeof manifest === 'string' ? manifest : update.targetsOf(manifest, node, info);
      if (typeof targets === 'string') {
        end({ error: targets, code: 'JOB_ERROR_INVALID_ARGUMENT', phase: 'planning' });
        continue;
      }
      const failure = this.#lateFailure(update, info);
      if (failure) end({ ...failure, phase: 'validation' });
      else this.devices.flash(node, { kind: update.kind, targets, force: update.forceUpdate, jobId: job.jobId }, end);
    }
    jobs.settle(parent);

    const refused = verdicts.flatMap(({ node, refusal }) => (refusal ? resultOf(node.id, refusal) : []));
    return {
      response: { ...batchOf(refused, asked.length), jobId: parent.jobId },
      jobs: verdicts.flatMap(({ node, job }) =>
        job && !this.#leavesOut(node.id) ? { nodeId: node.id, jobId: job.jobId } : [],
      ),
    };
  }

  /** What RMS finds out only after it has accepted the request. */
  #lateFailure(update: Update, info: NodeInfo): Failure | undefined {
    if (this.accessToken !== undefined && update.accessToken !== this.accessToken) {
      return { error: 'the artifact download failed: 401 Unauthorized', code: 'JOB_ERROR_CLIENT_ERROR' };
    }
    const error = this.devices.logIn(info);
    return error ? { error, code: 'JOB_ERROR_CLIENT_ERROR' } : undefined;
  }

  #leavesOut(id: string): boolean {
    return this.world.faults.fires(`leave out ${id}`);
  }

  #updatePassword({ nodes, username, password }: UpdateSwitchSystemPasswordRequest): NodeBatchResponse {
    const invalid = (why: string): RpcError => new RpcError(status.INVALID_ARGUMENT, why);
    const asked = (nodes?.nodes ?? []).map((info) => ({ info, node: this.devices.resolve(info) }));
    if (!/^[a-z\d]+$/i.test(username)) throw invalid('username must be ASCII letters and digits');
    if (!password) throw invalid('password is required');
    if (asked.length === 0) throw invalid('nodes is required');
    if (new Set(asked.map(({ node }) => node)).size < asked.length) throw invalid('duplicate switch target');
    const { jobs } = this;
    const message = jobs.closed();
    if (message) return { ...batchOf([]), status: 'RETURN_CODE_FAILURE', message };

    const parent = jobs.open([]);
    const verdicts = asked.map(({ info, node }) => {
      const refusal = node.kind === 'switch' ? (jobs.busy(info) ?? jobs.closed()) : `device ${node.id} is not a switch`;
      return { info, node, refusal, job: refusal ? undefined : jobs.open([info], parent) };
    });
    for (const { info, node, job } of verdicts) {
      if (job) this.devices.setPassword(node, info, { username, password }, (ending) => jobs.end(job, ending));
    }
    jobs.settle(parent);
    return { ...batchOf(verdicts.map(({ node, refusal }) => resultOf(node.id, refusal))), jobId: parent.jobId };
  }

  #setPower({ nodes, operation }: BatchSetPowerStateRequest): NodeBatchResponse {
    const action = POWER_ACTIONS[operation];
    if (!action) throw new RpcError(status.INVALID_ARGUMENT, 'unknown power operation');
    const asked = (nodes?.nodes ?? []).map((info) => ({ info, node: this.devices.resolve(info) }));
    return batchOf(
      asked.flatMap(({ info, node }) => {
        const error = this.devices.logIn(info, 'power') ?? this.devices.setPower(node, action);
        return this.#leavesOut(node.id) ? [] : resultOf(node.id, error && error + this.#leak(info));
      }),
    );
  }

  #coldReboot(infos: readonly NodeInfo[]): NodeBatchResponse {
    const { jobs, devices } = this;
    const nodes = infos.map((info) => devices.resolve(info));
    const isRack =
      new Set(nodes.map(({ kind }) => kind)).size === 3 && new Set(infos.map(({ rackId }) => rackId)).size === 1;
    const refusals = infos.map((info) => jobs.busy(info) ?? devices.logIn(info, 'power'));
    const message = isRack ? (refusals.find(Boolean) ?? jobs.closed()) : 'expected one rack, with a node of each kind';
    if (message) return { ...batchOf([]), status: 'RETURN_CODE_FAILURE', message };
    const job = jobs.open(infos);
    devices.coldReboot(nodes, (ending) => jobs.end(job, ending));
    return { ...batchOf([]), status: 'RETURN_CODE_SUCCESS', jobId: job.jobId };
  }

  #configureFabric({ nodes, config, primarySwitchNodeId }: ConfigureScaleUpFabricManagerRequest): string {
    const invalid = (why: string): RpcError => new RpcError(status.INVALID_ARGUMENT, why);
    const infos = (nodes?.nodes ?? []).filter((info) => this.devices.resolve(info).kind === 'switch');
    const switches = infos.map((info) => this.devices.resolve(info));
    const primary = primarySwitchNodeId ?? switches.toSorted((a, b) => a.serial - b.serial)[0]?.id;
    const leader = infos.find(({ nodeId }) => nodeId === primary);
    const addresses = new Set(infos.map(({ hostEndpoint }) => hostEndpoint?.interface?.ipAddress));
    const problem = infos.map((info) => this.devices.logIn(info)).find(Boolean);
    if (!leader) throw invalid(primary ? `the primary ${primary} is not among the switches` : 'no switch was given');
    if (!config?.topologyType) throw invalid('topology_type is required');
    if (problem) throw invalid(problem);
    if (Math.min(new Set(switches).size, addresses.size) < infos.length) throw invalid('duplicate switch id or IP');

    const { jobs } = this;
    const busy = infos.map((info) => jobs.busy(info)).find(Boolean);
    if (busy) throw new RpcError(status.FAILED_PRECONDITION, busy);
    if (!primarySwitchNodeId && switches.some(({ flash }) => flash?.activating)) {
      throw new RpcError(status.FAILED_PRECONDITION, 'cannot read the tray index of every switch');
    }
    const closed = jobs.closed();
    if (closed) throw new RpcError(status.INTERNAL, closed);

    const job = jobs.open([leader, ...infos]);
    const order = { topology: config.topologyType, primary: leader.nodeId, jobId: job.jobId };
    this.devices.configureFabric(switches, order, (ending) => jobs.end(job, this.#withSecrets(ending, leader)));
    return job.jobId;
  }

  #withSecrets(ending: Ending, info: NodeInfo, token?: string): Ending {
    return 'error' in ending ? { ...ending, error: ending.error + this.#leak(info, token) } : ending;
  }

  #leak({ bmcEndpoint, hostEndpoint }: NodeInfo, token?: string): string {
    if (!this.world.faults.fires('leak secrets')) return '';
    const passwords = [bmcEndpoint, hostEndpoint].flatMap(
      (endpoint) => endpoint?.credentials?.auth?.value.password ?? [],
    );
    return ` (logged in with ${passwords.join(' and ')}${token ? `; Authorization: Bearer ${token}` : ''})`;
  }
}

function isNodeType(number: number): boolean {
  return number > 0 && nodeTypeFromJSON(number) !== 'UNRECOGNIZED';
}
