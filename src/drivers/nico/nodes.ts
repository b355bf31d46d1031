import { NIL } from 'uuid';
import { z } from 'zod';
import { UNKNOWN_HEALTH, type Alert } from '../../core/site/health.js';
import type { NodeKind, NodeRef } from '../../core/site/node.js';
import { parseOwner } from '../../core/site/owners.js';
import type {
  BmcInfo,
  HealthSourceOrigin,
  LifecycleStatus,
  Machine,
  PowerShelf,
  Switch,
} from '../../gen/nico/forge.js';
import type { HealthProbeAlert, HealthReport } from '../../gen/nico/health.js';

/** A tray, switch or shelf as NICo shows it, in either of its layouts. */
export interface NicoNode extends NodeRef {
  /** Free text, which need not be a host name. */
  name?: string;
  rack?: string;
  domain?: string;
  bmc?: BmcInfo;
  host?: { ip?: string; mac?: string };
  /** `Ready` for an idle tray, `ready` for a switch or shelf. */
  state: string;
  /** All its reports, merged. */
  health?: HealthReport;
  sources: HealthSourceOrigin[];
}

export const MARK_ALERT = 'MultiNodeUpdateInProgress';

const ID_FORMATS: Record<NodeKind, RegExp> = {
  compute: /^fm100[hdp][ts][0-9a-v]{51}[0g]$/,
  switch: /^sw100n[ts][0-9a-v]{51}[0g]$/,
  power_shelf: /^ps100[rh][ts][0-9a-v]{51}[0g]$/,
};

const lifecycleState = z.object({ state: z.string() });

/** One id of another form would fail the whole call that carries it. */
export function hasNicoId({ id, kind }: NodeRef): boolean {
  return ID_FORMATS[kind].test(id);
}

/** Each operation has a source of its own, so none can overwrite or remove the mark of another. */
export function markSource(owner: string): string {
  return `mnme.${owner}`;
}

export function operationsOn({ sources }: NicoNode): string[] {
  return sources.flatMap(({ source }) => /^mnme\.(.+)/.exec(source)?.[1] ?? []);
}

export function isMark(node: NicoNode, { id, target = '' }: HealthProbeAlert): boolean {
  return id === MARK_ALERT && operationsOn(node).some((owner) => parseOwner(owner).operationId === target);
}

/** The source of the report that hides all others, if there is one. */
export function replacedBy({ sources }: NicoNode): string | undefined {
  return sources.find(({ mode }) => mode !== 'Merge')?.source;
}

/** Without mnme's marks. Health that is missing or hidden is unknown, never good. */
export function alertsOf(node: NicoNode): Alert[] {
  if (!node.health) return [UNKNOWN_HEALTH];
  const alerts = node.health.alerts
    .filter((alert) => !isMark(node, alert))
    .map(({ id, classifications, message }) => ({
      id,
      classifications,
      message: message || undefined,
    }));
  return replacedBy(node) === undefined ? alerts : [...alerts, { ...UNKNOWN_HEALTH, id: 'HiddenByReplaceReport' }];
}

export function fromMachine(machine: Machine): NicoNode {
  const { status } = machine;
  return {
    id: machine.id?.id ?? '',
    kind: 'compute',
    name: machine.metadata?.name,
    rack: machine.rackId?.id || undefined,
    domain: domainOf((status?.nvlinkInfo ?? machine.nvlinkInfo)?.domainUuid),
    bmc: machine.bmc?.ip ? machine.bmc : machine.bmcInfo,
    state: machine.state,
    health: status?.health ?? machine.health,
    sources: [...(status?.healthSources ?? []), ...machine.healthSources],
  };
}

export function fromSwitch(found: Switch): NicoNode {
  return { ...fromShelf(found), kind: 'switch', domain: domainOf(found.nvlinkDomainUuid), host: found.nvosInfo };
}

/** NICo gives the nil UUID until it has observed a domain. */
function domainOf(uuid?: { value: string }): string | undefined {
  return uuid?.value && uuid.value !== NIL ? uuid.value : undefined;
}

export function fromShelf({ id, metadata, rackId, bmcInfo, status }: PowerShelf): NicoNode {
  return {
    id: id?.id ?? '',
    kind: 'power_shelf',
    name: metadata?.name,
    rack: rackId?.id || undefined,
    bmc: bmcInfo,
    state: stateOf(status?.lifecycle),
    health: status?.health,
    sources: status?.healthSources ?? [],
  };
}

export function stateOf(lifecycle?: LifecycleStatus): string {
  try {
    return lifecycleState.parse(JSON.parse(lifecycle?.state ?? '')).state;
  } catch {
    return 'unknown';
  }
}
