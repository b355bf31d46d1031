import pMap from 'p-map';
import type { Submission } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { RackManagerService as rms, type NodeInfo } from '../../../gen/rms/rack_manager.js';
import { admissionOf } from './answers.js';
import type { RmsSession } from './session.js';

const TIMEOUT_MS = 30_000;
const SWITCHES_AT_ONCE = 8;

/**
 * Asks for the login that each switch is reached with. RMS tries that first, and then the factory's. A request carries
 * one password, and each switch may have its own.
 */
export async function restorePasswords(
  session: RmsSession,
  switches: readonly SiteNode[],
): Promise<Map<string, Submission>> {
  const send = async (nodes: NodeInfo[]): Promise<(id: string) => Submission> => {
    const { username = '', password = '' } = nodes[0]?.hostEndpoint?.credentials?.auth?.value ?? {};
    const request = { nodes: { nodes }, username, password };
    const { response } = await session.peer.call(rms.updateSwitchSystemPassword, request, TIMEOUT_MS);
    const admitted = response?.nodeResults.find(({ status }) => status === 'RETURN_CODE_SUCCESS');
    // Early releases did it in the call, and name no job.
    if (admitted && !response?.jobId) return () => ({ kind: 'done' });
    const jobs =
      admitted && response ? [{ nodeId: admitted.nodeId, jobId: await childOf(session, response.jobId) }] : [];
    return (id) => admissionOf(id, { response, jobs }, session.show);
  };
  const answers = await pMap(switches, (node) => session.mutate([node], send), { concurrency: SWITCHES_AT_ONCE });
  return new Map(answers.flatMap((answer) => [...answer]));
}

/** The parent ends as its only child does, but only the child says why. */
async function childOf({ peer }: RmsSession, jobId: string): Promise<string> {
  const { jobStates } = await peer.call(rms.getJobStatus, { jobId, includeChildJobStates: false }, TIMEOUT_MS);
  return jobStates[0]?.childJobIds[0] ?? jobId;
}
