import { status } from '@grpc/grpc-js';
import { NIL } from 'uuid';
import type { RackId } from '../gen/nico/common.js';
import type {
  ForgeService,
  HealthReportEntry,
  Machine,
  Metadata,
  PowerShelf,
  Switch,
  SwitchStatus,
} from '../gen/nico/forge.js';
import { addressOf, type Kind, type SimNode } from './fleet.js';
import { alertsOn, operationOf } from './reports.js';
import { RpcError, type Handlers } from './server.js';
import type { Tenants } from './tenants.js';
import type { World } from './world.js';

/** The new layout moved a tray's health and domain, and gave switches a domain. */
export type NicoLayout = 'old' | 'new';

type Id = { id: string } | undefined;

const MAX_FIND_BY_IDS = 100;
const NOUNS: Record<Kind, string> = { compute: 'machine', switch: 'switch', power_shelf: 'power shelf' };
const ID_FORMATS: Record<Kind, RegExp> = {
  compute: /^fm100[hdp][ts][0-9a-v]{51}[0g]$/,
  switch: /^sw100n[ts][0-9a-v]{51}[0g]$/,
  power_shelf: /^ps100[rh][ts][0-9a-v]{51}[0g]$/,
};

export class SimNico {
  constructor(
    private readonly world: World,
    private readonly tenants: Tenants,
    private readonly layout: NicoLayout,
  ) {}

  readonly handlers: Omit<Handlers<ForgeService>, 'onDemandRackMaintenance'> = {
    findMachineIds: ({ rackId }) => ({ machineIds: this.#ids('compute', rackId) }),
    findSwitchIds: ({ rackId }) => ({ ids: this.#ids('switch', rackId) }),
    findPowerShelfIds: ({ rackId }) => ({ ids: this.#ids('power_shelf', rackId) }),

    findMachinesByIds: ({ machineIds }) => ({
      machines: this.#byIds('compute', machineIds).map((node) => this.#machine(node)),
    }),
    findSwitchesByIds: ({ switchIds }) => ({
      switches: this.#byIds('switch', switchIds).map((node) => this.#switch(node)),
    }),
    findPowerShelvesByIds: ({ powerShelfIds }) => ({
      powerShelves: this.#byIds('power_shelf', powerShelfIds).map((node) => this.#shelf(node)),
    }),
    findRacksByIds: ({ rackIds }) => ({
      racks: withinLimit(rackIds)
        .flatMap(({ id }) => this.world.fleet.racks.get(id) ?? [])
        .map(({ id, state }) => ({ id: { id }, status: { lifecycle: lifecycleOf(state) } })),
    }),

    insertMachineHealthReport: (request) => this.#insert('compute', request.machineId, request.healthReportEntry),
    insertSwitchHealthReport: (request) => this.#insert('switch', request.switchId, request.healthReportEntry),
    insertPowerShelfHealthReport: (request) =>
      this.#insert('power_shelf', request.powerShelfId, request.healthReportEntry),
    removeMachineHealthReport: ({ machineId, source }) => this.#remove('compute', machineId, source),
    removeSwitchHealthReport: ({ switchId, source }) => this.#remove('switch', switchId, source),
    removePowerShelfHealthReport: ({ powerShelfId, source }) => this.#remove('power_shelf', powerShelfId, source),

    findInstanceByMachineId: (machineId) => {
      const value = this.#find('compute', machineId)?.tenant;
      return { instances: value === undefined ? [] : [{ id: { value }, machineId }] };
    },
    releaseInstance: ({ id }) => {
      const tray = this.tenants.hostOf(id?.value ?? '');
      if (!tray) throw new RpcError(status.NOT_FOUND, `instance not found: ${id?.value}`);
      this.tenants.leave(tray, 'tenant-evicted');
      return {};
    },
  };

  #ids(kind: Kind, rack?: RackId): { id: string }[] {
    const { nodes, racks } = this.world.fleet;
    const candidates = rack ? (racks.get(rack.id)?.nodes ?? []) : [...nodes.values()];
    return candidates.filter((node) => node.kind === kind).map(({ id }) => ({ id }));
  }

  /** Unknown ids are left out, and the order is not the caller's. */
  #byIds(kind: Kind, ids: Id[]): SimNode[] {
    return withinLimit(ids)
      .flatMap((id) => this.#find(kind, id) ?? [])
      .filter(({ id }) => !this.world.faults.fires(`undescribed ${id}`))
      .reverse();
  }

  #find(kind: Kind, { id }: Id = { id: '' }): SimNode | undefined {
    if (!ID_FORMATS[kind].test(id)) throw new RpcError(status.INTERNAL, `failed to decode ${NOUNS[kind]} id: ${id}`);
    return this.world.fleet.nodes.get(id);
  }

  #get(kind: Kind, id: Id): SimNode {
    const node = this.#find(kind, id);
    if (!node) throw new RpcError(status.NOT_FOUND, `${NOUNS[kind]} not found: ${id?.id}`);
    return node;
  }

  #insert(kind: Kind, id: Id, entry?: HealthReportEntry): object {
    const node = this.#get(kind, id);
    if (!entry?.report) throw new RpcError(status.INVALID_ARGUMENT, 'the health report is missing');
    const { source, alerts } = entry.report;
    if ([source, ...alerts.flatMap((alert) => [alert.id, ...alert.classifications])].includes('')) {
      throw new RpcError(status.INTERNAL, 'a source, an alert id or a classification is empty');
    }
    const operation = operationOf(source);
    const overwrites = node.reports?.has(source);
    (node.reports ??= new Map()).set(source, entry);
    if (operation && !overwrites) this.world.note({ type: 'mark-placed', node: node.id, nodeKind: kind, operation });
    if (!operation && overwrites) this.world.note({ type: 'foreign-report-removed', node: node.id, source });
    this.tenants.react(node);
    return {};
  }

  #remove(kind: Kind, id: Id, source: string): object {
    const node = this.#get(kind, id);
    if (this.world.faults.fires(`keep marks ${node.id}`)) throw new RpcError(status.INTERNAL, 'database error');
    if (!node.reports?.delete(source)) {
      const what = kind === 'compute' ? 'machine' : `${NOUNS[kind]} health report`;
      throw new RpcError(status.NOT_FOUND, `${what} with source not found: ${source}`);
    }
    const operation = operationOf(source);
    if (operation) this.world.note({ type: 'mark-removed', node: node.id, nodeKind: kind, operation });
    else this.world.note({ type: 'foreign-report-removed', node: node.id, source });
    this.tenants.react(node);
    return {};
  }

  #health(node: SimNode): Omit<SwitchStatus, 'lifecycle'> {
    const silent = this.world.faults.fires(`no health ${node.id}`);
    return {
      health: silent ? undefined : { source: 'aggregate-host-health', alerts: alertsOn(node) },
      healthSources: [...(node.reports ?? [])].map(([source, { mode }]) => ({ source, mode })),
    };
  }

  #domain({ id, domain = '' }: SimNode): { value: string } {
    return { value: this.world.faults.fires(`no domain ${id}`) ? NIL : domain };
  }

  #bmc(node: SimNode): { ip: string; mac: string } {
    const { ip, mac } = addressOf(node, 'bmc');
    return { ip: this.world.faults.fires(`other address ${node.id}`) ? ip.replace('::', '::1:') : ip, mac };
  }

  #machine(node: SimNode): Machine {
    const bmc = this.#bmc(node);
    const common = {
      id: { id: node.id },
      metadata: metadataOf(node),
      state: node.state,
      rackId: { id: node.rack },
      bmcInfo: bmc,
    };
    const moved = { ...this.#health(node), nvlinkInfo: { domainUuid: this.#domain(node) } };
    return this.layout === 'old'
      ? { ...common, ...moved, status: undefined, bmc: undefined }
      : { ...common, status: moved, bmc, health: undefined, healthSources: [] };
  }

  #switch(node: SimNode): Switch {
    const nvlinkDomainUuid = this.layout === 'new' ? this.#domain(node) : undefined;
    return { ...this.#shelf(node), nvosInfo: addressOf(node, 'host'), nvlinkDomainUuid };
  }

  #shelf(node: SimNode): PowerShelf {
    return {
      id: { id: node.id },
      metadata: metadataOf(node),
      rackId: { id: node.rack },
      bmcInfo: this.#bmc(node),
      status: { ...this.#health(node), lifecycle: lifecycleOf(node.state) },
    };
  }
}

function metadataOf({ id, hostname = id }: SimNode): Metadata {
  return { name: hostname };
}

function lifecycleOf(state: string): SwitchStatus['lifecycle'] {
  return { state: JSON.stringify({ state }), version: 'V1-T0', sla: undefined };
}

function withinLimit<T>(ids: T[]): T[] {
  if (ids.length >= 1 && ids.length <= MAX_FIND_BY_IDS) return ids;
  throw new RpcError(status.INVALID_ARGUMENT, `between 1 and ${MAX_FIND_BY_IDS} ids must be given`);
}
