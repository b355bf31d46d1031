import { status } from '@grpc/grpc-js';
import { isDeepStrictEqual } from 'node:util';
import {
  NodeBatchResponse,
  nodeTypeToNumber,
  type CompareFirmwareObjectRequest,
  type FirmwareComparisonStatus,
  type FirmwareManifestComponentComparison,
  type NodeInfo,
  type NodeOperationResult,
  type NodeSet,
  type RackManagerService,
} from '../gen/rms/rack_manager.js';
import type { Devices } from './devices.js';
import type { Faults } from './faults.js';
import { componentsOf, installedVersion, type SimNode } from './fleet.js';
import { firmwareOffers, OPT_IN_COMPONENTS, parseManifest, type Manifest, type Offer } from './manifest.js';
import { RpcError, type Handlers } from './server.js';

type Reads = 'compareFirmwareObject' | 'batchGetFirmwareInventory' | 'batchGetPowerState' | 'getScaleUpFabricStatus';
type Filters = Pick<CompareFirmwareObjectRequest, 'componentFilters' | 'nodeDescriptorComponentFilters'>;

/** The RPCs that only read devices. */
export function rmsReads(devices: Devices, faults: Faults): Pick<Handlers<RackManagerService>, Reads> {
  /** Nodes that cannot be read appear only in the batch's results. */
  function read<T>(
    set: NodeSet | undefined,
    describe: (node: SimNode, info: NodeInfo) => T,
    {
      purpose,
      objection,
    }: { purpose?: 'power'; objection?: (node: SimNode, info: NodeInfo) => string | undefined } = {},
  ): { response: NodeBatchResponse; nodes: (T & { nodeId: string })[] } {
    const asked = (set?.nodes ?? []).map((info) => {
      const node = devices.resolve(info);
      const error =
        objection?.(node, info) ??
        (node.flash?.activating || faults.fires(`unreadable ${node.id}`)
          ? 'the device does not answer'
          : devices.logIn(info, purpose));
      return { info, node, error };
    });
    return {
      response: batchOf(asked.map(({ node, error }) => resultOf(node.id, error))),
      nodes: asked
        .filter(({ error }) => !error)
        .map(({ node, info }) => ({ nodeId: node.id, ...describe(node, info) })),
    };
  }

  return {
    compareFirmwareObject(request) {
      const manifest = parseManifest(request.configJson, request.firmwareType);
      if (typeof manifest === 'string') throw new RpcError(status.INVALID_ARGUMENT, manifest);
      const offersFor = (node: SimNode, info: NodeInfo): Offer[] | string =>
        filteredOffers(manifest, node, info, request);
      const objection = (node: SimNode, info: NodeInfo): string | undefined => whyNotComparable(offersFor(node, info));
      const { response, nodes } = read(
        request.nodes,
        (node, info) => {
          const components = compare(node, offersFor(node, info));
          const matched = components.every((component) => component.status === 'FIRMWARE_COMPARISON_STATUS_MATCHED');
          return { components, matchesManifest: matched && components.length > 0 };
        },
        { objection },
      );
      const allRead = response.status === 'RETURN_CODE_SUCCESS';
      return { response, nodes, matchesManifest: allRead && nodes.every((node) => node.matchesManifest) };
    },

    batchGetFirmwareInventory: (request) =>
      read(request.nodes, (node) => ({
        firmwareList: [
          ...componentsOf(node).map((name) => ({ name: `FW_${name}_0`, version: installedVersion(node, name) })),
          ...(node.kind === 'switch' ? [{ name: 'NVOS', version: node.nvos }] : []),
        ],
      })),

    batchGetPowerState(request) {
      const { response, nodes } = read(request.nodes, ({ power }) => ({ pstate: power.toUpperCase() }), {
        purpose: 'power',
      });
      return { response, nodePowerStates: nodes };
    },

    getScaleUpFabricStatus(request) {
      const { response, nodes } = read(request.nodes, ({ fabric }) => ({ fabric }));
      const switches = response.nodeResults.map(({ nodeId, errorMessage }) => {
        const enabled = nodes.some((node) => node.nodeId === nodeId && node.fabric?.primary);
        return { nodeId, errorMessage, enabled, fabricManagerStatus: enabled ? 'ok' : '' };
      });
      const topologyType = nodes.find(({ fabric }) => fabric?.primary)?.fabric?.topology ?? '';
      return { status: response.status, errorMessage: response.message, fabricStatus: { topologyType, switches } };
    },
  };
}

/** Once there is any filter, a node whose type has none gets nothing. */
export function filteredOffers(manifest: Manifest, node: SimNode, info: NodeInfo, filters: Filters): Offer[] | string {
  const { componentFilters: numbered, nodeDescriptorComponentFilters: described } = filters;
  if (Object.keys(numbered).length + described.length === 0) return firmwareOffers(manifest, node);
  const filter = filterFor(info, filters);
  return filter ? firmwareOffers(manifest, node, filter.components) : 'the node type is excluded by component filters';
}

function whyNotComparable(offers: Offer[] | string): string | undefined {
  if (typeof offers === 'string') return offers;
  const conflict = offers.find(({ versions }) => versions.length > 1);
  if (conflict) return `firmware manifest has conflicting versions for component ${conflict.component}`;
  return offers.some(({ versions }) => versions.length > 0) ? undefined : 'no comparable firmware versions found';
}

function filterFor({ type, nodeDescriptor }: NodeInfo, filters: Filters): { components: string[] } | undefined {
  if (type) return filters.componentFilters[nodeTypeToNumber(type)];
  return filters.nodeDescriptorComponentFilters.find((filter) =>
    isDeepStrictEqual(filter.nodeDescriptor, nodeDescriptor),
  )?.componentFilter;
}

export function resultOf(nodeId: string, error?: string): NodeOperationResult {
  return { nodeId, status: error ? 'RETURN_CODE_FAILURE' : 'RETURN_CODE_SUCCESS', errorMessage: error ?? '' };
}

export function batchOf(nodeResults: NodeOperationResult[], totalNodes = nodeResults.length): NodeBatchResponse {
  const failedNodes = nodeResults.filter((result) => result.status !== 'RETURN_CODE_SUCCESS').length;
  return NodeBatchResponse.fromPartial({
    status: failedNodes > 0 ? 'RETURN_CODE_FAILURE' : 'RETURN_CODE_SUCCESS',
    message: failedNodes > 0 ? `${failedNodes} of ${totalNodes} nodes failed` : '',
    nodeResults,
    stats: { totalNodes, failedNodes, successfulNodes: totalNodes - failedNodes },
  });
}

/** A component with no version is left out without a word. */
function compare(node: SimNode, offers: Offer[] | string): FirmwareManifestComponentComparison[] {
  return (typeof offers === 'string' ? [] : offers).flatMap(({ component, versions: [proposedVersion] }) => {
    if (proposedVersion === undefined) return [];
    const unverifiable = OPT_IN_COMPONENTS.includes(component);
    const installed = unverifiable ? '' : installedVersion(node, component);
    const verdict = unverifiable ? 'UNVERIFIED' : installed === proposedVersion ? 'MATCHED' : 'MISMATCHED';
    const outcome: FirmwareComparisonStatus = `FIRMWARE_COMPARISON_STATUS_${verdict}`;
    return { component, proposedVersion, installedVersion: installed, status: outcome };
  });
}
