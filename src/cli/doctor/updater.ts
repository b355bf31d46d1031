// Checks of the updater and of the logins that it uses.
import type { SiteFile } from '../../config/site-file.js';
import type { SiteNode } from '../../core/site/node.js';
import { someOf } from '../../core/text.js';
import type { Updater } from '../../drivers/updaters/updater.js';
import { examine, failure, namesOf, ok, warning, type Finding, type Verdict } from './finding.js';
import { checkBmcs } from './redfish.js';

/** Without `nodes`, as when the inventory cannot be read, no login is tried. */
export async function checkUpdaters(file: SiteFile, updater: Updater, nodes?: readonly SiteNode[]): Promise<Finding[]> {
  const findings = await Promise.all([
    checkRms(
      file,
      updater,
      nodes?.filter((node) => !node.updater),
    ),
    nodes
      ? checkBmcs(
          file,
          nodes.filter((node) => node.updater),
        )
      : [],
  ]);
  return findings.flat();
}

async function checkRms(file: SiteFile, updater: Updater, nodes?: readonly SiteNode[]): Promise<Finding[]> {
  if (!file.rms && !file.redfish)
    return [{ check: 'RMS', status: 'skipped', detail: 'the site only supervises a mesh' }];
  if (!file.rms) {
    if (!nodes?.length) return [];
    const fix = 'add rms to the site file, or set the updater of each server to redfish in the inventory';
    return [{ check: 'RMS', ...warning(`the site has none, so ${namesOf(nodes)} cannot be updated`, fix) }];
  }
  const { address } = file.rms;
  const rms = await examine('RMS', 'check rms.address and rms.tls, and that RMS is running and up to date', async () =>
    ok(`version ${await updater.version()} at ${address}`),
  );
  if (!nodes) return [rms];
  const login = (): Promise<Verdict> => tryCredentials(updater, nodes, rms.status === 'ok');
  return [rms, await examine('credentials', 'check that RMS can reach the BMCs', login)];
}

/** Asks one tray for its power state, which takes a login to its BMC. A wrong password on all could lock them all. */
async function tryCredentials(updater: Updater, nodes: readonly SiteNode[], rmsIsUp: boolean): Promise<Verdict> {
  const problems = await updater.problemsWith(nodes);
  if (problems.size > 0) {
    return failure(
      `${someOf([...problems.keys()])} cannot be updated: ${someOf([...new Set(problems.values())], 3, '; ')}`,
      "supply it, under credentials in the site file or in the node's inventory entry",
    );
  }
  const tray = nodes.find(({ kind }) => kind === 'compute');
  if (!tray || !rmsIsUp) return ok('every node has its addresses and passwords; no login was tried');
  const reading = (await updater.powerStates([tray])).get(tray.id);
  if (reading?.ok) return ok(`every node has its addresses and passwords, and the BMC of ${tray.id} answers`);
  return warning(`RMS cannot read the BMC of ${tray.id}: ${reading?.error}`, 'check credentials.bmc and that BMC');
}
