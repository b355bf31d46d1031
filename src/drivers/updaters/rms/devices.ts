import type { Reading } from '../../../core/site/hardware.js';
import type { NodeKind, SiteNode } from '../../../core/site/node.js';
import {
  nodeTypeFromJSON,
  nodeTypeToNumber,
  type CompareFirmwareObjectRequest,
  type Endpoint,
  type NetworkInterface,
  type NodeInfo,
} from '../../../gen/rms/rack_manager.js';
import type { Login } from '../logins.js';

export type Logins = Record<'bmc' | 'nvos', Reading<Login>>;

/** `lasting`: the inventory is at fault, and trying again will not help. */
export interface Problem {
  error: string;
  lasting: boolean;
}

type Filters = Pick<CompareFirmwareObjectRequest, 'componentFilters' | 'nodeDescriptorComponentFilters'>;

const TYPE_PREFIXES: Record<NodeKind, string> = { compute: 'COMPUTE', switch: 'SWITCH', power_shelf: 'POWERSHELF' };

/** A VR NVL72 switch is updated through its BMC as well. */
function usesBmc({ kind, type = '' }: SiteNode): boolean {
  return kind !== 'switch' || /_VRNVL72_/i.test(type);
}

/** The inventory's columns that RMS needs for this node, and that are empty. */
export function absentFields(node: SiteNode): string[] {
  const needed = {
    type: node.type,
    ...(node.kind === 'switch' && { host_ip: node.hostIp }),
    ...(usesBmc(node) && { bmc_ip: node.bmcIp, bmc_mac: node.bmcMac }),
  };
  return Object.entries(needed).flatMap(([name, value]) => (value ? [] : name));
}

/** The node as a request must carry it. One node that RMS cannot place would have it drop the whole request. */
export function describeDevice(node: SiteNode, { bmc, nvos }: Logins): NodeInfo | Problem {
  const isSwitch = node.kind === 'switch';
  const needsBmc = usesBmc(node);
  const absent = absentFields(node);
  if (absent.length > 0) return { error: `the inventory gives it no ${absent.join(' or ')}`, lasting: true };

  const hardware = hardwareOf(node);
  if (!hardware) {
    const error = `its type, ${node.type}, is not of the form ${TYPE_PREFIXES[node.kind]}_<FAMILY>_<VENDOR>`;
    return { error, lasting: true };
  }
  const login = isSwitch ? nvos : bmc;
  if (!login.ok) return { error: login.error, lasting: false };
  if (needsBmc && !bmc.ok) return { error: bmc.error, lasting: false };

  const bmcInterface = { ipAddress: node.bmcIp ?? '', macAddress: node.bmcMac ?? '' };
  // RMS checks a switch's certificate against its host name.
  const hostInterface = { ipAddress: node.hostIp ?? '', macAddress: node.hostMac ?? '', hostName: node.hostname };
  return {
    nodeId: node.id,
    // Part of the key of RMS's lock, so it must be the same on every call.
    rackId: node.rack ?? 'no-rack',
    ...hardware,
    bmcEndpoint: bmc.ok && node.bmcIp ? endpoint(bmcInterface, node.bmcPort ?? 443, bmc.value) : undefined,
    hostEndpoint: isSwitch && node.hostIp ? endpoint(hostInterface, 0, login.value) : undefined,
  };
}

/** Every type in the request needs a filter of its own, or RMS fails its nodes. */
export function filtersFor(nodes: readonly NodeInfo[], componentsOf: (id: string) => readonly string[]): Filters {
  const filters: Filters = { componentFilters: {}, nodeDescriptorComponentFilters: [] };
  const kinds = new Map(nodes.map((node) => [node.type ?? JSON.stringify(node.nodeDescriptor), node]));
  for (const { nodeId, type, nodeDescriptor } of kinds.values()) {
    const componentFilter = { components: [...componentsOf(nodeId)] };
    // To RMS an empty filter means every component, where none means the default ones.
    if (componentFilter.components.length === 0) continue;
    if (type) filters.componentFilters[nodeTypeToNumber(type)] = componentFilter;
    else filters.nodeDescriptorComponentFilters.push({ nodeDescriptor, componentFilter });
  }
  return filters;
}

/** Hardware that RMS has no number for goes by the three words of its name. */
function hardwareOf({ kind, type = '' }: SiteNode): Pick<NodeInfo, 'type' | 'nodeDescriptor'> | undefined {
  const [, prefix, family, vendor] = /^([A-Z]+)_([A-Z0-9]+)_([A-Z0-9]+)$/.exec(type) ?? [];
  if (prefix !== TYPE_PREFIXES[kind] || !family || !vendor) return undefined;
  const numbered = nodeTypeFromJSON(type);
  if (numbered !== 'UNRECOGNIZED') return { type: numbered };
  const attributes = { role: kind, product_family: family.toLowerCase(), vendor: vendor.toLowerCase() };
  return { nodeDescriptor: { attributes } };
}

function endpoint(address: NetworkInterface, port: number, value: Login): Endpoint {
  return { interface: address, port, credentials: { auth: { $case: 'userPass', value } } };
}
