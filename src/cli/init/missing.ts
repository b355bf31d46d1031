// All that a new site still lacks, at once.
import { foldHostList } from '../../core/site/hostlist.js';
import { NODE_KINDS, type SiteNode } from '../../core/site/node.js';
import { someOf } from '../../core/text.js';
import { absentFields } from '../../drivers/updaters/rms/devices.js';

const COLUMN_FOR: Record<string, string> = {
  bmc_ip: 'the address of its BMC',
  bmc_mac: "its BMC's MAC address",
  host_ip: 'its NVOS address',
};

export function missingFromNodes(nodes: readonly SiteNode[], hasDomains: boolean): string[] {
  const lacking = (field: string): SiteNode[] =>
    nodes.filter((node) => node.updater !== 'redfish' && absentFields(node).includes(field));
  const names = (some: readonly SiteNode[]): string => someOf(foldHostList(some.map(({ id }) => id)), 6);
  const untyped = NODE_KINDS.filter((kind) => lacking('type').some((node) => node.kind === kind));
  const unplaced = nodes.filter(({ kind, domain, updater }) => kind === 'compute' && !domain && !updater);
  const unreachable = nodes.filter(({ updater, bmcIp }) => updater === 'redfish' && !bmcIp);
  return [
    ...untyped.map((kind) => `inventory.types.${kind}: RMS's name for the hardware, such as ${EXAMPLE_TYPES[kind]}.`),
    ...Object.entries(COLUMN_FOR).flatMap(([field, what]) =>
      lacking(field).length > 0
        ? `${field} in the table, for ${names(lacking(field))}: RMS needs ${what} to update each.`
        : [],
    ),
    ...(unreachable.length > 0
      ? [`bmc_ip in the table, for ${names(unreachable)}: Redfish needs ${COLUMN_FOR.bmc_ip}.`]
      : []),
    ...(hasDomains && unplaced.length > 0 && nodes.some(({ kind }) => kind === 'switch')
      ? [
          `An NVLink domain for ${names(unplaced)}. Until then, mnme takes it that no domain of theirs reaches past the rack.`,
        ]
      : []),
  ];
}

const EXAMPLE_TYPES = {
  compute: 'COMPUTE_GB200_NVIDIA',
  switch: 'SWITCH_GB200_NVIDIA',
  power_shelf: 'POWERSHELF_GB200_LITEON',
};
