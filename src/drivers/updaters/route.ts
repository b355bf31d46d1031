import type { SiteNode } from '../../core/site/node.js';
import type { ServerUpdater, Updater } from './updater.js';

type ForNodes<T> = (updater: Omit<ServerUpdater, 'steps'>, nodes: SiteNode[]) => Promise<Map<string, T>>;

/** One updater for a site that has both. Each node goes to its own, and what only RMS can do goes to RMS. */
export function routeByNode(rms: Updater, redfish: ServerUpdater): Required<Updater> {
  const usesRedfish = (node: SiteNode): boolean => node.updater === 'redfish';

  async function split<T>(nodes: readonly SiteNode[], call: ForNodes<T>): Promise<Map<string, T>> {
    const [servers, others] = [nodes.filter(usesRedfish), nodes.filter((node) => !usesRedfish(node))];
    const shares = [servers.length > 0 ? call(redfish, servers) : [], others.length > 0 ? call(rms, others) : []];
    return new Map((await Promise.all(shares)).flatMap((answers) => [...answers]));
  }

  // Named one by one, so that the compiler asks where a new call goes.
  const { version, jobs, nvosVersions, applyNvos, restorePasswords, fabricStatus, configureFabric, rebootRacks } = rms;
  return {
    ...{ version, jobs, nvosVersions, applyNvos, restorePasswords, fabricStatus, configureFabric, rebootRacks },
    problemsWith: (all) => split(all, (updater, nodes) => updater.problemsWith(nodes)),
    compareFirmware: (all, firmware) => split(all, (updater, nodes) => updater.compareFirmware(nodes, firmware)),
    powerStates: (all) => split(all, (updater, nodes) => updater.powerStates(nodes)),
    setPower: (all, state, leave) => split(all, (updater, nodes) => updater.setPower(nodes, state, leave)),
    // A node's updater may have been changed in the inventory since it was read.
    async applyFirmware(all, firmware) {
      const others = all.filter((node) => !usesRedfish(node));
      const answers = new Map(others.length > 0 ? await rms.applyFirmware(others, firmware) : []);
      for (const { id } of all.filter(usesRedfish))
        answers.set(id, { kind: 'not-started', error: 'it now uses Redfish' });
      return answers;
    },
    steps: { ...redfish.steps, plan: (nodes, firmware) => redfish.steps.plan(nodes.filter(usesRedfish), firmware) },
  };
}
