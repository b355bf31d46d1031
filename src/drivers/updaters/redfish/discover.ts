// Finds a BMC's resources by following links from its root. No path is guessed.
import { z } from 'zod';
import { vendorOf, VENDORS, type Vendor } from '../../../core/redfish/vendors.js';
import type { Bmc } from './bmc.js';
import * as resource from './resources.js';
import { BmcError } from './transport.js';

export interface Action {
  target: string;
  /** The reset types or protocols that it takes. Empty if the BMC does not say. */
  allowed: string[];
}

/** What a BMC offers. A link that it lacks is empty. */
export interface Layout {
  vendor: Vendor;
  model?: string;
  system: string;
  bios: string;
  hostReset: Action;
  manager: string;
  managerReset?: Action;
  auxCycle?: { target: string; body: object };
  chassis: string;
  taskService: string;
  jobService: string;
  updateService: string;
  inventory: string;
  updatesEnabled: boolean;
  multipartPush: string;
  simpleUpdate?: Action;
  /** The vendor's own upload form, which mnme does not use. */
  privatePush: string;
  maxImageBytes?: number;
}

const whole = z.unknown();

export async function discover(bmc: Bmc): Promise<Layout> {
  const root = await bmc.read('/redfish/v1/', resource.serviceRoot);
  if (!root.Systems) throw new BmcError('unfit', 'its BMC lists no systems, or does not speak Redfish');
  const host = await findHost(bmc, root.Systems);
  const { Model, Bios, Links, Actions } = resource.system.parse(host.body);
  const [manager = ''] = Links.ManagedBy.length > 0 ? Links.ManagedBy : await onlyMember(bmc, root.Managers);
  const managerActions = (await bmc.readIfThere(manager, resource.manager))?.Actions;
  const updates = resource.updateService.parse(await bmc.readIfThere(root.UpdateService, whole));
  const vendor = vendorOf([root.Vendor, ...Object.keys(root.Oem)].filter(Boolean));
  const chassis = [];
  for (const link of Links.Chassis.slice(0, 4)) chassis.push(await bmc.readIfThere(link, whole));
  const models = [Model, ...(vendor.modelOnChassis ? chassis.map((one) => resource.textAt(one, ['Model'])) : [])];

  return {
    vendor,
    model: models.find(Boolean),
    system: host.link,
    bios: Bios,
    hostReset: (await actionOf(bmc, Actions, '#ComputerSystem.Reset', 'ResetType')) ?? { target: '', allowed: [] },
    manager,
    managerReset: await actionOf(bmc, managerActions, '#Manager.Reset', 'ResetType'),
    auxCycle: findAuxCycle([host.body, ...chassis]),
    chassis: root.Chassis,
    taskService: root.Tasks,
    jobService: root.JobService,
    updateService: root.UpdateService,
    inventory: updates.FirmwareInventory,
    updatesEnabled: updates.ServiceEnabled,
    multipartPush: updates.MultipartHttpPushUri,
    simpleUpdate: await actionOf(bmc, updates.Actions, '#UpdateService.SimpleUpdate', 'TransferProtocol'),
    privatePush: updates.HttpPushUri,
    maxImageBytes: updates.MaxImageSizeBytes || undefined,
  };
}

/** The host is the one system that can be reset. A GPU baseboard is listed as another, which cannot. */
async function findHost(bmc: Bmc, systems: string): Promise<{ link: string; body: unknown }> {
  const hosts = [];
  for (const link of await bmc.members(systems)) {
    const body = await bmc.readIfThere(link, whole);
    if (resource.findAction(resource.system.parse(body).Actions, '#ComputerSystem.Reset', 0))
      hosts.push({ link, body });
  }
  if (hosts[0] && hosts.length === 1) return hosts[0];
  throw new BmcError('unfit', `its BMC has ${hosts.length} systems that can be reset, and mnme needs exactly one`);
}

async function onlyMember(bmc: Bmc, link: string): Promise<string[]> {
  const members = await bmc.members(link);
  return members.length === 1 ? members : [];
}

/** The allowed values are beside the action, or in a resource of their own. */
async function actionOf(
  bmc: Bmc,
  actions: unknown,
  name: string,
  parameter: 'ResetType' | 'TransferProtocol',
): Promise<Action | undefined> {
  const action = resource.findAction(actions, name, 0);
  if (!action) return undefined;
  const inline = action[`${parameter}@Redfish.AllowableValues`];
  if (inline.length > 0) return { target: action.target, allowed: inline };
  const info = await bmc.readIfThere(action['@Redfish.ActionInfo'], resource.actionInfo);
  return {
    target: action.target,
    allowed: info?.Parameters.find(({ Name }) => Name === parameter)?.AllowableValues ?? [],
  };
}

/** Every vendor's action is looked for, as the brand on the box does not say whose BMC is in it. */
function findAuxCycle(resources: readonly unknown[]): Layout['auxCycle'] {
  const offers = VENDORS.flatMap(({ auxCycle }) => auxCycle ?? []).flatMap(({ action, body }) =>
    resources.flatMap((one) => {
      const found = resource.findAction(one, action);
      const allowed = found?.['ResetType@Redfish.AllowableValues'] ?? [];
      return found && (allowed.length === 0 || allowed.includes(String(body.ResetType)))
        ? { target: found.target, body }
        : [];
    }),
  );
  return offers[0];
}
