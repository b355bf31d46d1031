import { status } from '@grpc/grpc-js';
import pMap from 'p-map';
import type { Reading, Submission } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';
import { RackManagerService, type NodeInfo } from '../../../gen/rms/rack_manager.js';
import { CallError, GrpcPeer, hasCode, oneLine, type GrpcTarget } from '../../grpc.js';
import { fateOf, type Show } from './answers.js';
import { describeDevice, type Logins, type Problem } from './devices.js';
import { resolveLogin, type DeviceCredentials } from '../logins.js';
import { Secrets } from './secrets.js';

/** Makes one request for some nodes of one rack, and resolves with a way to look up each node's part of the answer. */
type Send<T> = (nodes: NodeInfo[], rackId: string) => Promise<(id: string) => T>;

const PROBE_TIMEOUT_MS = 10_000;
const RACKS_AT_ONCE = 8;

/** The rules that every call to RMS follows: know its version, describe the devices, account for each one. */
export class RmsSession {
  readonly secrets = new Secrets();
  readonly peer: GrpcPeer;
  readonly show: Show = (text) => oneLine(this.secrets.scrub(text));
  #understood = false;

  constructor(
    private readonly target: GrpcTarget,
    private readonly credentials: DeviceCredentials,
  ) {
    this.peer = new GrpcPeer('RMS', target, (text) => this.secrets.scrub(text));
  }

  async version(): Promise<string> {
    try {
      const { version } = await this.peer.call(RackManagerService.getVersion, {}, PROBE_TIMEOUT_MS);
      this.#understood = true;
      return this.show(version);
    } catch (error) {
      this.#understood = false;
      if (!hasCode(error, status.UNIMPLEMENTED)) throw error;
      const why = 'it has no GetVersion, and such releases number their results differently. Upgrade it';
      throw new CallError(error.code, `RMS at ${this.target.address} is too old: ${why}`);
    }
  }

  async checkVersionOnce(): Promise<void> {
    if (!this.#understood) await this.version();
  }

  describe(nodes: readonly SiteNode[]): { infos: NodeInfo[]; problems: Map<string, Problem> } {
    // RMS refuses the second mention of a node, and would switch its power twice.
    const infos = new Map<string, NodeInfo>();
    const problems = new Map<string, Problem>();
    for (const node of nodes) {
      const described = describeDevice(node, this.#loginsOf(node));
      if ('error' in described) problems.set(node.id, described);
      else infos.set(node.id, described);
    }
    return { infos: [...infos.values()], problems };
  }

  /** Lets `show` hide the device passwords in an answer to a request that another process made. */
  learnPasswords(nodes: readonly SiteNode[]): void {
    for (const node of [{}, ...nodes]) this.#loginsOf(node);
  }

  read<T>(nodes: readonly SiteNode[], send: Send<Reading<T>>): Promise<Map<string, Reading<T>>> {
    return this.#byRack<Reading<T>>(
      nodes,
      ({ error }) => ({ ok: false, error }),
      async (infos, rackId) => {
        await this.checkVersionOnce();
        try {
          return await send(infos, rackId);
        } catch (error) {
          if (!hasCode(error, status.INVALID_ARGUMENT)) throw error;
          return () => ({ ok: false, error: error.message, rejected: true });
        }
      },
    );
  }

  mutate(nodes: readonly SiteNode[], send: Send<Submission>): Promise<Map<string, Submission>> {
    return this.#byRack(nodes, unsent, async (infos, rackId) => {
      const obstacle = await this.probe();
      if (obstacle) return () => obstacle;
      return send(infos, rackId).catch((error: unknown) => () => fateOf(error));
    });
  }

  /** Goes before every mutation: a failure here, unlike one of the mutation itself, proves that nothing started. */
  async probe(): Promise<Submission | undefined> {
    try {
      await this.version();
      return undefined;
    } catch (error) {
      return unsent({ error: messageOf(error), lasting: hasCode(error, status.UNIMPLEMENTED) });
    }
  }

  #loginsOf(node: Partial<SiteNode>): Logins {
    const resolve = (device: keyof Logins): Logins['bmc'] => resolveLogin(this.credentials, device, node, this.secrets);
    return { bmc: resolve('bmc'), nvos: resolve('nvos') };
  }

  async #byRack<T>(
    nodes: readonly SiteNode[],
    unusable: (problem: Problem) => T,
    send: Send<T>,
  ): Promise<Map<string, T>> {
    const { infos, problems } = this.describe(nodes);
    const results = new Map([...problems].map(([id, problem]) => [id, unusable(problem)]));
    const racks = Map.groupBy(infos, ({ rackId }) => rackId);
    await pMap(
      racks,
      async ([rackId, members]) => {
        const resultFor = await send(members, rackId);
        for (const { nodeId } of members) results.set(nodeId, resultFor(nodeId));
      },
      { concurrency: RACKS_AT_ONCE },
    );
    return results;
  }
}

export function unsent({ error, lasting }: Problem): Submission {
  return { kind: lasting ? 'refused' : 'not-started', error };
}
