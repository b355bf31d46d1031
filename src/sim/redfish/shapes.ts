// Five made-up servers, each laid out as one vendor's BMC lays out its own. Every part starts at version 1.0.0.
import { addMember, linkTo, pathOf, ROOT, type Dialect, type Resource, type Tree } from './tree.js';

interface Shape {
  root: Resource;
  model: string;
  system: string;
  manager: string;
  hostResets: string[];
  managerResets: string[];
  /** Allowed values are in a resource of their own. */
  usesActionInfo?: boolean;
  /** It lists its GPU baseboard as a second system. */
  hasBaseboard?: boolean;
  auxCycle?: { on: 'system' | 'chassis'; name: string; type: string };
  updates: Resource;
  /** Its manager says which of its images runs. */
  namesActiveImage?: boolean;
  /** The ids of its firmware inventory, or an id and a name. The BMC's own comes first. */
  parts: (string | [string, string])[];
}

const FACTORY = '1.0.0';
const UPDATES = `${ROOT}/UpdateService`;
const RESETS = ['On', 'ForceOff', 'GracefulShutdown', 'ForceRestart'];
const MORE_RESETS = [...RESETS, 'GracefulRestart', 'PushPowerButton', 'Nmi'];
const SIMPLE_UPDATE = {
  '#UpdateService.SimpleUpdate': {
    target: `${UPDATES}/Actions/UpdateService.SimpleUpdate`,
    'TransferProtocol@Redfish.AllowableValues': ['HTTP', 'HTTPS'],
  },
};

const SHAPES: Record<Dialect, Shape> = {
  ami: {
    root: { Vendor: 'AMI' },
    model: 'SIM-A8',
    system: 'Host',
    manager: 'Self',
    hostResets: RESETS,
    managerResets: ['ForceRestart'],
    usesActionInfo: true,
    hasBaseboard: true,
    updates: {
      MultipartHttpPushUri: `${UPDATES}/upload`,
      MaxImageSizeBytes: 2 ** 31,
      HttpPushUriOptions: { ForceUpdate: false },
      Actions: SIMPLE_UPDATE,
    },
    parts: ['BMC', 'BIOS', 'HGX_FW_GPU_1', 'HGX_FW_GPU_2'],
  },
  dell: {
    root: { Vendor: 'Dell', JobService: linkTo(`${ROOT}/JobService`) },
    model: 'SIM-D8',
    system: 'System.Sim.1',
    manager: 'iDRAC.Sim.1',
    hostResets: MORE_RESETS,
    managerResets: ['GracefulRestart'],
    auxCycle: { on: 'chassis', name: 'DellOemChassis.ExtendedReset', type: 'PowerCycle' },
    updates: { MultipartHttpPushUri: `${UPDATES}/MultipartUpload`, MaxImageSizeBytes: null, Actions: SIMPLE_UPDATE },
    namesActiveImage: true,
    parts: [`Installed-7-${FACTORY}__BMC`, `Installed-9-${FACTORY}__BIOS`, 'Previous-7-0.9.0__BMC'],
  },
  supermicro: {
    root: { Oem: { Supermicro: {} } },
    model: 'SIM-S8',
    system: '1',
    manager: '1',
    hostResets: MORE_RESETS,
    managerResets: ['GracefulRestart'],
    usesActionInfo: true,
    updates: { MultipartHttpPushUri: `${UPDATES}/upload`, Actions: SIMPLE_UPDATE },
    namesActiveImage: true,
    parts: ['BMC', 'BIOS', 'Backup_BMC', 'Golden_BIOS'],
  },
  nvidia: {
    root: { Vendor: 'NVIDIA' },
    model: 'SIM-N4',
    system: 'Tray_0',
    manager: 'Controller_0',
    hostResets: [...RESETS, 'GracefulRestart', 'PowerCycle'],
    managerResets: ['GracefulRestart', 'ForceRestart'],
    usesActionInfo: true,
    hasBaseboard: true,
    auxCycle: { on: 'chassis', name: 'NvidiaChassis.AuxPowerReset', type: 'AuxPowerCycle' },
    updates: { MultipartHttpPushUri: '/push/multipart', HttpPushUri: '/push/raw', MaxImageSizeBytes: 200 * 2 ** 20 },
    namesActiveImage: true,
    parts: ['BMC', 'BIOS', 'HGX_FW_GPU_1', 'HGX_FW_GPU_2'],
  },
  hpe: {
    root: { Vendor: 'HPE' },
    model: 'SIM-H2',
    system: '1',
    manager: '1',
    hostResets: MORE_RESETS,
    managerResets: ['ForceRestart', 'GracefulRestart'],
    auxCycle: { on: 'system', name: 'HpeComputerSystemExt.SystemReset', type: 'AuxCycle' },
    updates: { HttpPushUri: '/cgi-bin/upload', Actions: SIMPLE_UPDATE, Oem: { Hpe: { State: 'Idle' } } },
    parts: [
      ['1', 'iLO'],
      ['2', 'System ROM'],
      ['3', 'Redundant System ROM'],
    ],
  },
};

export const DIALECTS = Object.keys(SHAPES) as Dialect[];

export function treeOf(dialect: Dialect): Tree {
  const shape = structuredClone(SHAPES[dialect]);
  const tree: Tree = {};
  const Status = (): Resource => ({ State: 'Enabled', Health: 'OK' });
  const put = (path: string, body: Resource): Resource => {
    const Id = path.slice(path.lastIndexOf('/') + 1);
    return (tree[path] = { ...linkTo(path), Id, Name: Id, ...body });
  };
  const collection = (path: string): Resource => put(path, { Members: [], 'Members@odata.count': 0 });
  const member = (of: Resource, Id: string, type: string, body: Resource): Resource =>
    addMember(tree, of, { '@odata.type': `#${type}.v1_5_0.${type}`, Id, Name: Id, Status: Status(), ...body });
  const action = (on: string, name: string, allowed: string[]): Resource => {
    const info = { Parameters: [{ Name: 'ResetType', Required: true, AllowableValues: allowed }] };
    const values = shape.usesActionInfo
      ? { '@Redfish.ActionInfo': put(`${on}/${name}Info`, info)['@odata.id'] }
      : { 'ResetType@Redfish.AllowableValues': allowed };
    return { [`#${name}`]: { target: `${on}/Actions/${name}`, ...values } };
  };

  const [systems, managers, chassis] = [
    collection(`${ROOT}/Systems`),
    collection(`${ROOT}/Managers`),
    collection(`${ROOT}/Chassis`),
  ];
  const at = {
    system: `${ROOT}/Systems/${shape.system}`,
    manager: `${ROOT}/Managers/${shape.manager}`,
    chassis: `${ROOT}/Chassis/Box`,
  };
  const { auxCycle } = shape;
  const oemActions = (on: 'system' | 'chassis'): Resource =>
    auxCycle?.on === on ? action(at[on], auxCycle.name, [auxCycle.type]) : {};

  const inventory = collection(`${UPDATES}/FirmwareInventory`);
  const parts = shape.parts.map((part) => {
    const [Id, Name] = typeof part === 'string' ? [part, part] : part;
    const RelatedItem = [
      linkTo(Id.endsWith('BIOS') ? `${at.system}/Bios` : Id.endsWith('BMC') ? at.manager : at.chassis),
    ];
    const Version = Id.startsWith('Previous') ? '0.9.0' : FACTORY;
    return member(inventory, Id, 'SoftwareInventory', {
      Name,
      Version,
      Updateable: !Id.startsWith('HGX'),
      RelatedItem,
    });
  });

  const [own] = parts;
  const ownImages = parts.filter(({ Id }) => Id.endsWith('BMC')).map((part) => linkTo(pathOf(part)));

  if (shape.hasBaseboard) member(systems, 'Baseboard_0', 'ComputerSystem', { PowerState: 'On', Actions: {} });
  member(systems, shape.system, 'ComputerSystem', {
    ...(dialect !== 'nvidia' && { Model: shape.model }),
    PowerState: 'On',
    Boot: { BootSourceOverrideEnabled: 'Disabled', BootSourceOverrideTarget: 'None' },
    Actions: action(at.system, 'ComputerSystem.Reset', shape.hostResets),
    Oem: { [dialect]: { Actions: oemActions('system') } },
    Links: { ManagedBy: [linkTo(at.manager)], Chassis: [linkTo(at.chassis)] },
  });
  member(managers, shape.manager, 'Manager', {
    ManagerType: 'BMC',
    FirmwareVersion: own?.Version,
    ...(dialect !== 'supermicro' && { LastResetTime: new Date(0).toISOString() }),
    ...(shape.namesActiveImage && { Links: { ActiveSoftwareImage: linkTo(pathOf(own)), SoftwareImages: ownImages } }),
    // The look-alike that wipes the BMC comes first.
    Actions: {
      ...action(at.manager, 'Manager.ResetToDefaults', ['ResetAll']),
      ...action(at.manager, 'Manager.Reset', shape.managerResets),
    },
  });
  member(chassis, 'Box', 'Chassis', {
    ChassisType: 'RackMount',
    Model: shape.model,
    Actions: { Oem: oemActions('chassis') },
  });
  if (dialect === 'nvidia') member(chassis, 'HGX_Chassis_0', 'Chassis', { ChassisType: 'Zone' });
  if (shape.hasBaseboard)
    member(chassis, 'ERoT_0', 'Chassis', {
      ChassisType: 'Component',
      Oem: { Nvidia: { BackgroundCopyStatus: 'Completed' } },
    });

  const service = (name: string, key: string): Resource => {
    put(`${ROOT}/${name}`, { ServiceEnabled: true, [key]: linkTo(collection(`${ROOT}/${name}/${key}`)['@odata.id']) });
    return linkTo(`${ROOT}/${name}`);
  };
  if (shape.root.JobService) service('JobService', 'Jobs');
  put(UPDATES, {
    ServiceEnabled: true,
    FirmwareInventory: linkTo(inventory['@odata.id']),
    Actions: {},
    ...shape.updates,
  });
  put(ROOT, {
    '@odata.type': '#ServiceRoot.v1_11_0.ServiceRoot',
    Id: 'RootService',
    RedfishVersion: '1.13.0',
    Systems: linkTo(`${ROOT}/Systems`),
    Managers: linkTo(`${ROOT}/Managers`),
    Chassis: linkTo(`${ROOT}/Chassis`),
    UpdateService: linkTo(UPDATES),
    Tasks: service('TaskService', 'Tasks'),
    SessionService: service('SessionService', 'Sessions'),
    Links: { Sessions: linkTo(`${ROOT}/SessionService/Sessions`) },
    ...shape.root,
  });
  return tree;
}
