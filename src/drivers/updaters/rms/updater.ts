import { status } from '@grpc/grpc-js';
import pMap from 'p-map';
import { componentsFor, type Part } from '../../../core/request/manifest-parts.js';
import { outlineManifest, type ManifestOutline } from '../../../core/request/manifest.js';
import type { Job, PowerState } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import {
  RackManagerService as rms,
  type NodeFirmwareInventory,
  type NodePowerState,
} from '../../../gen/rms/rack_manager.js';
import { hasCode, type GrpcTarget } from '../../grpc.js';
import type { Image, Updater } from '../updater.js';
import { admissionOf, componentOf, jobOf, powerOutcomeOf, readingOf, rebootOf } from './answers.js';
import { compareParts } from './compare.js';
import { filtersFor } from './devices.js';
import type { DeviceCredentials } from '../logins.js';
import { RmsFabric } from './fabric.js';
import { restorePasswords } from './password.js';
import { RmsSession, unsent } from './session.js';

export interface RmsOptions extends GrpcTarget {
  /** What NMX configuration asks for, such as gb200_nvl72r1_c2g4_topology. */
  topologyType?: string;
  /** In lower case. Without it, production images, or the manifest's only channel. */
  channel?: string;
  credentials: DeviceCredentials;
}

const POLL_TIMEOUT_MS = 15_000;
const SUBMIT_TIMEOUT_MS = 30_000;
const READ_TIMEOUT_MS = 90_000;
/** RMS switches power one node at a time. */
const POWER_TIMEOUT_PER_NODE_MS = 10_000;
const POLLS_AT_ONCE = 16;

const POWER_OPERATIONS = {
  on: 'POWER_OPERATION_ON',
  off: 'POWER_OPERATION_GRACEFUL_SHUTDOWN',
  cut: 'POWER_OPERATION_FORCE_OFF',
} as const;

/** Connects at the first call. */
export function createRmsUpdater({
  topologyType,
  channel,
  credentials,
  ...target
}: RmsOptions): Updater & { close(): void } {
  const session = new RmsSession(target, credentials);
  const fabric = new RmsFabric(session, topologyType);
  const { peer, show } = session;

  /** A manifest that cannot be read here is sent as it is, for RMS to say what is wrong with it. */
  function outline(manifest: string): Pick<ManifestOutline, 'channel' | 'parts'> {
    try {
      return outlineManifest(manifest, 'the manifest', channel);
    } catch {
      return { channel: channel ?? '', parts: [] };
    }
  }

  function download({ manifest, accessToken }: Image): {
    configJson: string;
    accessToken: string;
    hardwareType: string;
  } {
    if (accessToken) session.secrets.remember(accessToken);
    // The placeholders are the ones that NICo sends.
    return { configJson: manifest, accessToken: accessToken || 'NOAUTH', hardwareType: 'any' };
  }

  async function poll(jobId: string): Promise<[string, Job]> {
    try {
      const { jobStates } = await peer.call(rms.getJobStatus, { jobId, includeChildJobStates: false }, POLL_TIMEOUT_MS);
      const job = jobStates.find((state) => state.jobId === jobId);
      return [jobId, job ? jobOf(job, show) : { state: 'lost' }];
    } catch (error) {
      if (hasCode(error, status.NOT_FOUND)) return [jobId, { state: 'lost' }];
      throw error;
    }
  }

  return {
    version: () => session.version(),

    problemsWith: async (nodes) => new Map([...session.describe(nodes).problems].map(([id, { error }]) => [id, error])),

    compareFirmware(asked, { manifest, components }) {
      const { channel: firmwareType, parts } = outline(manifest);
      return compareParts(asked, parts, components, (chosen, wantedOf) =>
        session.read(chosen, async (nodes) => {
          const filters = filtersFor(nodes, ownComponents(chosen, parts, wantedOf));
          const request = { configJson: manifest, firmwareType, ...filters, nodes: { nodes } };
          const answer = await peer.call(rms.compareFirmwareObject, request, READ_TIMEOUT_MS);
          const batch = { response: answer.response, entries: answer.nodes };
          return (id) => readingOf(id, batch, (entry) => entry.components.map(componentOf), show);
        }),
      );
    },

    nvosVersions: (asked) =>
      session.read(asked, async (nodes) => {
        const answer = await peer.call(rms.batchGetFirmwareInventory, { nodes: { nodes } }, READ_TIMEOUT_MS);
        return (id) => readingOf(id, { response: answer.response, entries: answer.nodes }, nvosVersionOf, show);
      }),

    powerStates: (asked) =>
      session.read(asked, async (nodes) => {
        const answer = await peer.call(rms.batchGetPowerState, { nodes: { nodes } }, READ_TIMEOUT_MS);
        return (id) =>
          readingOf(id, { response: answer.response, entries: answer.nodePowerStates }, powerStateOf, show);
      }),

    async jobs(ids, nodes = []) {
      await session.checkVersionOnce();
      session.learnPasswords(nodes);
      return new Map(await pMap(ids, poll, { concurrency: POLLS_AT_ONCE }));
    },

    applyFirmware: (asked, firmware) =>
      session.mutate(asked, async (nodes, rackId) => {
        const { channel: firmwareType, parts } = outline(firmware.manifest);
        const request = {
          ...download(firmware),
          ...filtersFor(
            nodes,
            ownComponents(asked, parts, () => firmware.components),
          ),
          firmwareType,
          forceUpdate: firmware.force,
          rackId,
          nodes: { nodes },
        };
        const answer = await peer.call(rms.applyFirmwareObject, request, SUBMIT_TIMEOUT_MS);
        return (id) => admissionOf(id, answer, show);
      }),

    applyNvos: (asked, image) =>
      session.mutate(asked, async (nodes, rackId) => {
        const request = { ...download(image), softwareType: outline(image.manifest).channel, rackId, nodes: { nodes } };
        const answer = await peer.call(rms.applySwitchSystemImage, request, SUBMIT_TIMEOUT_MS);
        return (id) => admissionOf(id, answer, show);
      }),

    restorePasswords: (switches) => restorePasswords(session, switches),

    setPower: (asked, state) =>
      session.mutate(asked, async (nodes) => {
        const request = { nodes: { nodes }, operation: POWER_OPERATIONS[state] };
        const timeoutMs = SUBMIT_TIMEOUT_MS + POWER_TIMEOUT_PER_NODE_MS * nodes.length;
        const { response } = await peer.call(rms.batchSetPowerState, request, timeoutMs);
        return (id) => powerOutcomeOf(id, response, show);
      }),

    async rebootRacks(asked) {
      // RMS would cut the power of a node that had to be left out, and never switch it on again.
      const [problem] = session.describe(asked).problems;
      if (problem)
        return new Map(
          asked.map(({ id }) => [id, unsent({ ...problem[1], error: `${problem[0]}: ${problem[1].error}` })]),
        );
      return session.mutate(asked, async (nodes) => {
        const { response } = await peer.call(rms.executeColdReboot, { nodes: { nodes } }, SUBMIT_TIMEOUT_MS);
        return () => rebootOf(response, show);
      });
    },

    fabricStatus: (switches) => fabric.status(switches),
    configureFabric: (switches) => fabric.configure(switches),
    close: () => peer.close(),
  };
}

/** Each node's share of the components. One that has none gets them all, and RMS then says what it lacks. */
function ownComponents(
  nodes: readonly SiteNode[],
  parts: readonly Part[],
  wantedOf: (node: SiteNode) => readonly string[],
): (id: string) => readonly string[] {
  return (id) => {
    const node = nodes.find((other) => other.id === id);
    if (!node) return [];
    const own = componentsFor(parts, node, wantedOf(node));
    return own.length > 0 ? own : wantedOf(node);
  };
}

function nvosVersionOf({ firmwareList }: NodeFirmwareInventory): string | undefined {
  return firmwareList.find(({ name }) => name.toUpperCase() === 'NVOS')?.version || undefined;
}

function powerStateOf({ pstate }: NodePowerState): PowerState {
  const state = pstate.toLowerCase();
  return state === 'on' || state === 'off' ? state : 'unknown';
}
