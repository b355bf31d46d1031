// Checks of the inventory, RMS and the guards, through the drivers that operations use.
import { askGuards, NO_OPERATION } from '../../activities/site-reads.js';
import { budgetLimit } from '../../core/budget.js';
import { errorsIn, reportsOn, type GuardAnswer } from '../../core/guarding.js';
import { UNKNOWN_HEALTH } from '../../core/health.js';
import { hasKnownReach } from '../../core/impact.js';
import type { SiteNode } from '../../core/node.js';
import { count, messageOf, someOf } from '../../core/text.js';
import type { Updater } from '../../drivers/updater.js';
import { openSite, type OpenSite } from '../site/open-site.js';
import type { GuardSettings, SiteFile } from '../site/site-file.js';
import { examine, failure, ok, warning, type Finding, type Verdict } from './finding.js';

const GUARD_FIXES: Record<GuardSettings['kind'], string> = {
  command: 'run the program by hand with the argument "status"; docs/guards.md has what it must print',
  nico: 'check inventory.nico.address and its tls files',
  kubernetes: 'check kubeconfig and context, and apply deploy/kubernetes/rbac.yaml',
  slurm: 'check conf and binDir, and that "scontrol show node" works for the user who runs mnme',
  mesh: 'check config, and that "mnme mesh status" reaches every rank',
};
const MATCH_NAMES = "make each tray's hostname in the inventory the name that its scheduler uses";

export async function checkSite(file: SiteFile): Promise<Finding[]> {
  let site: OpenSite;
  try {
    site = openSite(file);
  } catch (error) {
    return [{ check: 'TLS files', ...failure(messageOf(error), 'correct the paths in rms.tls or inventory.nico.tls') }];
  }

  let nodes: SiteNode[] | undefined;
  const inventoryFix = 'file' in file.inventory ? 'correct the file that inventory.file names' : GUARD_FIXES.nico;
  const [inventory, rms] = await Promise.all([
    examine('inventory', inventoryFix, async () => {
      nodes = [...(await site.inventory.topology()).nodes.values()];
      return judgeInventory(nodes);
    }),
    examine('RMS', 'check rms.address and rms.tls, and that RMS is running and up to date', async () =>
      ok(`version ${await site.updater.version()} at ${file.rms.address}`),
    ),
  ]);
  const rest: Finding[] = nodes
    ? await checkNodes(file, site, nodes, rms.status === 'ok')
    : [{ check: 'credentials and guards', status: 'skipped', detail: 'they need the inventory' }];
  site.close();
  return [inventory, rms, ...rest];
}

function judgeInventory(nodes: readonly SiteNode[]): Verdict {
  if (nodes.length === 0) return failure('it has no nodes', 'check that it is the right inventory');
  const adrift = nodes.filter((node) => !hasKnownReach(node));
  if (adrift.length > 0)
    return warning(`work on ${namesOf(adrift)} is refused, as its impact is unknown`, 'give each a rack or a domain');
  const racks = new Set(nodes.flatMap(({ rack }) => rack ?? []));
  return ok(`${count(nodes.length, 'node')} in ${count(racks.size, 'rack')}`);
}

async function checkNodes(file: SiteFile, site: OpenSite, nodes: SiteNode[], rmsIsUp: boolean): Promise<Finding[]> {
  const trays = nodes.filter(({ kind }) => kind === 'compute');
  const [credentials, answers] = await Promise.all([
    examine('credentials', 'check that RMS can reach the BMCs', () => tryCredentials(site.updater, nodes, rmsIsUp)),
    askGuards(site.guards, NO_OPERATION, trays),
  ]);
  return [
    credentials,
    ...file.guards.flatMap(({ kind }, at) => {
      const answer = answers[at];
      return answer ? [{ check: `guard ${kind}`, ...judgeGuard(kind, answer, trays) }] : [];
    }),
    { check: 'guard coverage', ...judgeCoverage(answers, trays) },
    { check: 'budget', ...judgeBudget(file, trays) },
  ];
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

function judgeGuard(kind: GuardSettings['kind'], answer: GuardAnswer, trays: readonly SiteNode[]): Verdict {
  if ('error' in answer) return failure(answer.error, GUARD_FIXES[kind]);
  // A program must answer for every node, so its driver stands in for a missing answer with unknown health.
  const omitted = trays.filter(({ id }) => answer.reports.get(id)?.alerts.includes(UNKNOWN_HEALTH));
  if (kind === 'command' && omitted.length > 0)
    return failure(`it does not answer for ${namesOf(omitted)}`, GUARD_FIXES.command);
  const unknown = trays.filter(({ id }) => !answer.reports.has(id));
  const known = `knows ${trays.length - unknown.length} of ${count(trays.length, 'tray')}`;
  // A mesh is a few trays by design.
  if (unknown.length === 0 || kind === 'mesh') return ok(known);
  return warning(`${known}, and not ${namesOf(unknown)}`, `if it runs work on those, ${MATCH_NAMES}`);
}

function judgeCoverage(answers: readonly GuardAnswer[], trays: readonly SiteNode[]): Verdict {
  if (errorsIn(answers).length > 0) return { status: 'skipped', detail: 'it needs an answer from every guard' };
  const strays = trays.filter(({ id }) => reportsOn(id, answers).length === 0);
  if (strays.length === 0) return ok('every tray has a guard');
  return failure(
    `no guard knows ${namesOf(strays)}, so work that impacts them cannot start`,
    answers.length === 0 ? 'add a guard to the site file; see docs/guards.md' : `add a guard, or ${MATCH_NAMES}`,
  );
}

function judgeBudget({ budget: { maxUnavailable } }: SiteFile, trays: readonly SiteNode[]): Verdict {
  if (!maxUnavailable) return ok('none, so any number of trays may be out of service at once');
  const limit = budgetLimit(maxUnavailable, trays.length);
  const sizes = new Map<string, number>();
  for (const { domain } of trays) if (domain) sizes.set(domain, (sizes.get(domain) ?? 0) + 1);
  const tooLarge = [...sizes.keys()].filter((domain) => (sizes.get(domain) ?? 0) > limit);
  if (tooLarge.length === 0) return ok(`${count(limit, 'tray')} at once`);
  return warning(
    `${count(limit, 'tray')} at once, so work on a switch of domain ${someOf(tooLarge)} is refused`,
    `raise budget.maxUnavailable to ${Math.max(...sizes.values())}`,
  );
}

function namesOf(nodes: readonly SiteNode[]): string {
  return someOf(
    nodes.map(({ id, hostname }) => (hostname ? `${id} (${hostname})` : id)),
    10,
  );
}
