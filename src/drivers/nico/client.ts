import { status } from '@grpc/grpc-js';
import pMap from 'p-map';
import { NODE_KINDS, type NodeKind, type NodeRef } from '../../core/site/node.js';
import { ForgeService as forge, type HealthReportEntry } from '../../gen/nico/forge.js';
import { GrpcPeer, hasCode, type GrpcTarget, type Method } from '../grpc.js';
import { fromMachine, fromShelf, fromSwitch, hasNicoId, stateOf, type NicoNode } from './nodes.js';

/** NICo takes 100 ids unless the site has set another limit, and its machines are large. */
const IDS_PER_CALL = 50;
const BATCHES_AT_ONCE = 4;
const TIMEOUT_MS = 20_000;

type Ids = { id: string }[];

/** NICo has each RPC once for each kind of node. This has it once. */
export class NicoClient {
  readonly #peer: GrpcPeer;

  constructor(target: GrpcTarget) {
    this.#peer = new GrpcPeer('NICo', target);
  }

  /** The nodes of one rack, or of the whole site. */
  async list(rack?: string): Promise<NodeRef[]> {
    const filter = { rackId: rack === undefined ? undefined : { id: rack } };
    const [machines, switches, shelves] = await Promise.all([
      this.#call(forge.findMachineIds, filter),
      this.#call(forge.findSwitchIds, filter),
      this.#call(forge.findPowerShelfIds, filter),
    ]);
    const ids = { compute: machines.machineIds, switch: switches.ids, power_shelf: shelves.ids };
    return NODE_KINDS.flatMap((kind) => ids[kind].map(({ id }) => ({ id, kind })));
  }

  /** Leaves out the nodes that NICo does not know. The order is NICo's. */
  async read(nodes: readonly NodeRef[]): Promise<NicoNode[]> {
    const batches = NODE_KINDS.flatMap((kind) => {
      const ids = nodes.filter((node) => node.kind === kind && hasNicoId(node)).map(({ id }) => id);
      return batchesOf(ids).map((batch) => () => this.#readBatch(kind, batch));
    });
    return (await pMap(batches, (read) => read(), { concurrency: BATCHES_AT_ONCE })).flat();
  }

  /** By rack id. */
  async rackStates(racks: readonly string[]): Promise<Map<string, string>> {
    const answers = await pMap(batchesOf(racks), (rackIds) => this.#call(forge.findRacksByIds, { rackIds }), {
      concurrency: BATCHES_AT_ONCE,
    });
    const found = answers.flatMap((answer) => answer.racks);
    return new Map(found.map((rack) => [rack.id?.id ?? '', stateOf(rack.status?.lifecycle)]));
  }

  /** The id of the tenant's instance on a tray. */
  async instanceOn(id: string): Promise<string | undefined> {
    const [instance] = (await this.#call(forge.findInstanceByMachineId, { id })).instances;
    return instance && (instance.id?.value ?? '');
  }

  releaseInstance(value: string): Promise<void> {
    return this.#write(forge.releaseInstance, { id: { value } });
  }

  insertReport({ id, kind }: NodeRef, healthReportEntry: HealthReportEntry): Promise<void> {
    switch (kind) {
      case 'compute':
        return this.#write(forge.insertMachineHealthReport, { machineId: { id }, healthReportEntry });
      case 'switch':
        return this.#write(forge.insertSwitchHealthReport, { switchId: { id }, healthReportEntry });
      case 'power_shelf':
        return this.#write(forge.insertPowerShelfHealthReport, { powerShelfId: { id }, healthReportEntry });
    }
  }

  removeReport({ id, kind }: NodeRef, source: string): Promise<void> {
    switch (kind) {
      case 'compute':
        return this.#write(forge.removeMachineHealthReport, { machineId: { id }, source });
      case 'switch':
        return this.#write(forge.removeSwitchHealthReport, { switchId: { id }, source });
      case 'power_shelf':
        return this.#write(forge.removePowerShelfHealthReport, { powerShelfId: { id }, source });
    }
  }

  close(): void {
    this.#peer.close();
  }

  async #readBatch(kind: NodeKind, ids: Ids): Promise<NicoNode[]> {
    switch (kind) {
      case 'compute':
        return (await this.#call(forge.findMachinesByIds, { machineIds: ids })).machines.map(fromMachine);
      case 'switch': {
        const { switches } = await this.#call(forge.findSwitchesByIds, { switchIds: ids });
        return switches.filter(({ deleted }) => !deleted).map(fromSwitch);
      }
      case 'power_shelf': {
        const { powerShelves } = await this.#call(forge.findPowerShelvesByIds, { powerShelfIds: ids });
        return powerShelves.filter(({ deleted }) => !deleted).map(fromShelf);
      }
    }
  }

  /** NOT_FOUND leaves nothing to do: the report or the instance is gone, or NICo does not know the node. */
  async #write<Request>(method: Method<Request, unknown>, request: Request): Promise<void> {
    try {
      await this.#call(method, request);
    } catch (error) {
      if (!hasCode(error, status.NOT_FOUND)) throw error;
    }
  }

  #call<Request, Response>(method: Method<Request, Response>, request: Request): Promise<Response> {
    return this.#peer.call(method, request, TIMEOUT_MS);
  }
}

function batchesOf(ids: readonly string[]): Ids[] {
  const distinct = [...new Set(ids)].map((id) => ({ id }));
  const length = Math.ceil(distinct.length / IDS_PER_CALL);
  return Array.from({ length }, (_, batch) => distinct.slice(batch * IDS_PER_CALL, (batch + 1) * IDS_PER_CALL));
}
