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
import { loginProblem, type Devices } from './devices.js';
import { COMPONENTS, installedVersion, type SimNode } from './fleet.js';
import { firmwareTargets, OPT_IN_COMPONENTS, parseManifest, type Manifest, type Targets } from './manifest.js';
import { RpcError, type Handlers } from './server.js';

type Reads = 'compareFirmwareObject' | 'batchGetFirmwareInventory' | 'batchGetPowerState' | 'getScaleUpFabricStatus';
type Filters = Pick<CompareFirmwareObjectRequest, 'componentFilters' | 'nodeDescriptorComponentFilters'>;

/** The RPCs that only read devices. */
export function rmsReads(devices: Devices): Pick<Handlers<RackManagerService>, Reads> {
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
        loginProblem(info, purpose) ??
        (node.flash?.activating ? 'the device does not answer' : undefined);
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
      const manifest = parseManifest(request.configJson);
      if (!manifest) throw new RpcError(status.INVALID_ARGUMENT, 'config_json is not a firmware manifest');
      const objection = (node: SimNode, info: NodeInfo): string | undefined => {
        const listed = firmwareTargets(manifest, node.kind, []);
        const stray = filterFor(info, request)?.components.find((name) => !(name in listed));
        return stray && `component ${stray} has no matching manifest entry for ${node.kind}`;
      };
      const { response, nodes } = read(
        request.nodes,
        (node, info) => {
          const components = compare(node, filteredTargets(manifest, node, info, request));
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
          ...COMPONENTS[node.kind].map((name) => ({ name: `FW_${name}_0`, version: installedVersion(node, name) })),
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
export function filteredTargets(manifest: Manifest, node: SimNode, info: NodeInfo, filters: Filters): Targets {
  const { componentFilters: numbered, nodeDescriptorComponentFilters: described } = filters;
  if (Object.keys(numbered).length + described.length === 0) return firmwareTargets(manifest, node.kind);
  const filter = filterFor(info, filters);
  return filter ? firmwareTargets(manifest, node.kind, filter.components) : {};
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

function compare(node: SimNode, targets: Targets): FirmwareManifestComponentComparison[] {
  return Object.entries(targets).map(([component, proposedVersion]) => {
    const unverifiable = OPT_IN_COMPONENTS.includes(component);
    const installed = unverifiable ? '' : installedVersion(node, component);
    const verdict = unverifiable ? 'UNVERIFIED' : installed === proposedVersion ? 'MATCHED' : 'MISMATCHED';
    const outcome: FirmwareComparisonStatus = `FIRMWARE_COMPARISON_STATUS_${verdict}`;
    return { component, proposedVersion, installedVersion: installed, status: outcome };
  });
}
