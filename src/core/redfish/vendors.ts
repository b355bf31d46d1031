// All that differs between makers of BMCs. Everything else is discovered.

export type Json = Record<string, unknown>;

/** What an image needs if its package expects one of these parts. */
export interface PartRule {
  parts: RegExp;
  /** Without it, the resources that the parts are the firmware of. */
  target?: string;
  parameters?: Json;
  /** Those choose the device instead. */
  unlessOemParameters?: boolean;
}

export interface Vendor {
  name: string;
  /** Sent with every multipart upload. */
  parameters?: Json;
  partRules?: readonly PartRule[];
  /** It refuses a target that is none of its resources. Others take some that they do not list. */
  checksTargets?: boolean;
  /** How it takes `ForceUpdate`, which a downgrade or a second flash of one version needs. */
  force?: 'parameter' | 'setting';
  /** An image that it downloads waits for the host's next start, unless the part can take it at once. */
  parksDownloads?: boolean;
  /** The parts that are written only while the host starts. */
  writtenAtStart?: RegExp;
  /** Its system may have no `Model`, and then its chassis has it. */
  modelOnChassis?: boolean;
  /**
   * Its lists leave out the GPU tray's members, with no sign of it, while the tray's controller is busy. So it is asked
   * for one of them by id. All of them start as these do, up to the underscore.
   */
  trayWitnesses?: { tasks: string; inventory: string; chassis: string };
  /** Inventory ids that end in the number of a slot, and where the update service gives that of the one that runs. */
  numberedSlots?: { ids: RegExp; activeAt: readonly string[] };
  /** The head of an inventory id that changes with the part's version. */
  versionedId?: RegExp;
  /** The ids or names of inventory members that are not the running image, unless the BMC says that they are. */
  spareImages?: RegExp;
  /** Chassis that copy a new image in the background, during which no other may be sent. */
  backgroundCopiers?: RegExp;
  /** Where its update service shows the progress of an update that has no task. */
  progressAt?: readonly string[];
  /** Its own action that cuts standby power, on the system or its chassis. */
  auxCycle?: { action: string; body: Json };
}

export const APPLY_TIME = '@Redfish.OperationApplyTime';
const IMMEDIATE = { [APPLY_TIME]: 'Immediate' };
const GPU_TRAY = /^HGX_/;

/** Task states that are not the standard's. They count on every BMC, as one may pass on the tasks of another maker's. */
export const VENDOR_STATES = {
  // NVIDIA's, and then those of Dell's jobs.
  failed: ['Aborted', 'Failed', 'CompletedWithErrors'],
  unfinished: ['UserIntervention', 'Scheduled', 'Scheduling', 'Downloading', 'Downloaded', 'Waiting'],
};

export const VENDORS: readonly Vendor[] = [
  {
    name: 'Dell',
    // Under OnReset, a job that we had to abandon would flash the host at some later boot, in service.
    parameters: { Targets: [], ...IMMEDIATE, Oem: {} },
    parksDownloads: true,
    writtenAtStart: /(^|__)(BIOS|CPLD)\b/i,
    versionedId: /^Installed-.*?__/i,
    spareImages: /^(Previous|Current|Available)-/,
    auxCycle: { action: '#DellOemChassis.ExtendedReset', body: { ResetType: 'PowerCycle', FinalPowerState: 'Off' } },
  },
  {
    name: 'HPE',
    spareImages: /^Redundant /,
    progressAt: ['Oem', 'Hpe', 'State'],
    auxCycle: { action: '#HpeComputerSystemExt.SystemReset', body: { ResetType: 'AuxCycle' } },
  },
  {
    name: 'Lenovo',
    parameters: { Targets: [], ...IMMEDIATE },
    spareImages: /-(Backup|Pending)$/,
    auxCycle: { action: '#LenovoComputerSystem.SystemReset', body: { ResetType: 'ACPowerCycle' } },
  },
  {
    name: 'Supermicro',
    parameters: IMMEDIATE,
    // Without these an update erases the BMC's accounts, network settings and certificate, or the BIOS's settings.
    partRules: [
      {
        parts: /^((Backup|Golden)_)?BMC$/,
        parameters: { Oem: { Supermicro: { BMC: { PreserveCfg: true, PreserveSdr: true, PreserveSsl: true } } } },
      },
      {
        parts: /^((Backup|Golden)_)?BIOS(_ME)?$/,
        parameters: { Oem: { Supermicro: { BIOS: { PreserveME: true, PreserveNVRAM: true, PreserveSMBIOS: true } } } },
      },
    ],
    spareImages: /^(Backup|Golden|Staging)_/,
    auxCycle: { action: '#OemSystemExtensions.Reset', body: { ResetType: 'ACCycle' } },
  },
  {
    name: 'AMI',
    partRules: [
      { parts: GPU_TRAY, target: '/redfish/v1/UpdateService/FirmwareInventory/HGX_0', unlessOemParameters: true },
    ],
    force: 'setting',
    numberedSlots: { ids: /^BMCImage\d$/, activeAt: ['Oem', 'BMC', 'DualImageConfigurations', 'ActiveImage'] },
    backgroundCopiers: /ERoT/i,
  },
  {
    name: 'NVIDIA',
    parameters: { Targets: [] },
    partRules: [{ parts: GPU_TRAY, target: '/redfish/v1/Chassis/HGX_Chassis_0' }],
    checksTargets: true,
    force: 'parameter',
    modelOnChassis: true,
    trayWitnesses: { tasks: 'HGX_0', inventory: 'HGX_FW_BMC_0', chassis: 'HGX_Chassis_0' },
    backgroundCopiers: /ERoT/i,
    auxCycle: { action: '#NvidiaChassis.AuxPowerReset', body: { ResetType: 'AuxPowerCycle' } },
  },
];

/** Takes the service root's `Vendor` and then the keys of its `Oem`, as some roots have only those. */
export function vendorOf(names: readonly string[]): Vendor {
  const known = names.flatMap((name) => VENDORS.filter((row) => name.toLowerCase().startsWith(row.name.toLowerCase())));
  return known[0] ?? { name: names[0] ?? 'an unnamed vendor', spareImages: /backup|golden|staging|pending|recovery/i };
}
