import { status } from '@grpc/grpc-js';
import type { Reading, Submission } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';
import {
  RackManagerService,
  type GetScaleUpFabricStatusResponse,
  type NodeInfo,
} from '../../../gen/rms/rack_manager.js';
import { RackManagerV2Service } from '../../../gen/rms/rack_manager_v2.js';
import { hasCode } from '../../grpc.js';
import { fabricOf, fateOf, primariesOf, unreadSwitchOf } from './answers.js';
import type { Problem } from './devices.js';
import { unsent, type RmsSession } from './session.js';

/** Both calls log in to every switch before they answer. */
const TIMEOUT_MS = 90_000;

/** A fabric is one request, whatever racks its switches are in. */
export class RmsFabric {
  constructor(
    private readonly session: RmsSession,
    private readonly topologyType: string | undefined,
  ) {}

  async status(switches: readonly SiteNode[]): Promise<Reading<string>> {
    const fabric = this.#describe(switches);
    if ('error' in fabric) return { ok: false, error: fabric.error };
    await this.session.checkVersionOnce();
    const ids = switches.map(({ id }) => id);
    return fabricOf(ids, fabric.topologyType, await this.#read(fabric.nodes), this.session.show);
  }

  async configure(switches: readonly SiteNode[]): Promise<Submission> {
    const fabric = this.#describe(switches);
    if ('error' in fabric) return unsent(fabric);
    const { nodes, topologyType } = fabric;
    const primary = (await this.session.probe()) ?? (await this.#currentPrimary(nodes));
    if ('kind' in primary) return primary;
    try {
      const request = { nodes: { nodes }, primarySwitchNodeId: primary.id, config: { topologyType } };
      const { jobId } = await this.session.peer.call(
        RackManagerV2Service.configureScaleUpFabricManager,
        request,
        TIMEOUT_MS,
      );
      return jobId ? { kind: 'started', jobId } : { kind: 'unknown', error: "RMS's answer names no job" };
    } catch (error) {
      return fateOf(error);
    }
  }

  /** Unless it is named, RMS picks a primary afresh. */
  async #currentPrimary(nodes: NodeInfo[]): Promise<{ id?: string } | Submission> {
    try {
      const answer = await this.#read(nodes);
      const [id] = primariesOf(answer);
      const ids = nodes.map(({ nodeId }) => nodeId);
      const unread = unreadSwitchOf(ids, answer, this.session.show);
      // The switch that does not answer may be the primary.
      return id === undefined && unread ? { kind: 'not-started', error: unread } : { id };
    } catch (error) {
      return unsent({
        error: messageOf(error),
        lasting: hasCode(error, status.INVALID_ARGUMENT, status.UNIMPLEMENTED),
      });
    }
  }

  #read(nodes: NodeInfo[]): Promise<GetScaleUpFabricStatusResponse> {
    return this.session.peer.call(RackManagerService.getScaleUpFabricStatus, { nodes: { nodes } }, TIMEOUT_MS);
  }

  #describe(switches: readonly SiteNode[]): { nodes: NodeInfo[]; topologyType: string } | Problem {
    const { topologyType } = this;
    if (!topologyType) return { error: 'the site file has no rms.topologyType', lasting: true };
    const { infos, problems } = this.session.describe(switches);
    const [first] = problems;
    return first ? { ...first[1], error: `switch ${first[0]}: ${first[1].error}` } : { nodes: infos, topologyType };
  }
}
