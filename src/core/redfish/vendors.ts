// All that differs between makers of BMCs. Everything else is discovered.

type Json = Record<string, unknown>;

export interface Vendor {
  name: string;
  /** Sent with every multipart upload. */
  parameters?: Json;
  /** For an image of one of these parts: more parameters, and the part's own resource as the target. */
  partParameters?: Record<string, Json>;
  /** It takes `ForceUpdate`, which a downgrade or a second flash of one version needs. */
  takesForce?: boolean;
  /** The head of an inventory id that changes with the part's version. */
  versionedId?: RegExp;
  /** The ids or names of inventory members that are not the running image. */
  spareImages?: RegExp;
  /** Chassis that copy a new image in the background, during which no other may be sent. */
  backgroundCopiers?: RegExp;
  /** Where its update service shows the progress of an update that has no task. */
  progressAt?: readonly string[];
  /** Its own action that cuts standby power, on the system or its chassis. */
  auxCycle?: { action: string; body: Json };
}

const IMMEDIATE = { '@Redfish.OperationApplyTime': 'Immediate' };

export const VENDORS: readonly Vendor[] = [
  {
    name: 'Dell',
    // Under OnReset, a job that we had to abandon would flash the host at some later boot, in service.
    parameters: { Targets: [], ...IMMEDIATE, Oem: {} },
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
    partParameters: {
      BMC: { Oem: { Supermicro: { BMC: { PreserveCfg: true, PreserveSdr: true, PreserveSsl: true } } } },
      BIOS: { Oem: { Supermicro: { BIOS: { PreserveME: true, PreserveNVRAM: true, PreserveSMBIOS: true } } } },
    },
    spareImages: /^(Backup|Golden|Staging)_/,
    auxCycle: { action: '#OemSystemExtensions.Reset', body: { ResetType: 'ACCycle' } },
  },
  { name: 'AMI', backgroundCopiers: /ERoT/i },
  {
    name: 'NVIDIA',
    parameters: { Targets: [] },
    takesForce: true,
    backgroundCopiers: /ERoT/i,
    auxCycle: { action: '#NvidiaChassis.AuxPowerReset', body: { ResetType: 'AuxPowerCycle' } },
  },
];

/** Takes the service root's `Vendor` and then the keys of its `Oem`, as some roots have only those. */
export function vendorOf(names: readonly string[]): Vendor {
  const known = names.flatMap((name) => VENDORS.filter((row) => name.toLowerCase().startsWith(row.name.toLowerCase())));
  return known[0] ?? { name: names[0] ?? 'an unnamed vendor', spareImages: /backup|golden|staging|pending|recovery/i };
}
