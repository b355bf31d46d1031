// Checks of the site itself, through the drivers that operations use.
import type { SiteFile } from '../../config/site-file.js';
import { budgetLimit } from '../../core/site/budget.js';
import { hasKnownReach } from '../../core/site/impact.js';
import type { SiteNode } from '../../core/site/node.js';
import type { Topology } from '../../core/site/topology.js';
import { count, messageOf, someOf } from '../../core/text.js';
import { looksNumbered } from '../../drivers/inventory/file/foreign.js';
import { openSite, type OpenSite } from '../../server/open-site.js';
import { checkCalendar, checkGroupBudgets } from './calendar.js';
import { examine, failure, namesOf, ok, warning, type Finding, type Verdict } from './finding.js';
import { checkGuards } from './guards.js';
import { checkSteering } from './steering.js';
import { checkUpdaters } from './updater.js';

/** `nodes` is absent if the inventory cannot be read. */
export async function checkSite(file: SiteFile): Promise<{ findings: Finding[]; nodes?: SiteNode[] }> {
  let site: OpenSite;
  try {
    site = openSite(file);
  } catch (error) {
    const fix = 'correct the paths in rms.tls or inventory.nico.tls';
    return { findings: [{ check: 'TLS files', ...failure(messageOf(error), fix) }] };
  }

  let nodes: SiteNode[] | undefined;
  let limits: Finding[] = [];
  let read: Topology | undefined;
  const inventoryFix =
    'file' in file.inventory
      ? 'correct the file that inventory.file names'
      : 'check inventory.nico.address and its tls files';
  const inventory = await examine('inventory', inventoryFix, async () => {
    const topology = (read = await site.inventory.topology());
    nodes = [...topology.nodes.values()];
    limits = [...checkGroupBudgets(file, topology), ...checkCalendar(file, topology)];
    const verdict = judgeInventory(topology);
    const leftOut = [...(topology.leftOut ?? [])].map(([role, rows]) => `${rows} ${role}`);
    return leftOut.length > 0 ? { ...verdict, detail: `${verdict.detail}; left out: ${someOf(leftOut, 30)}` } : verdict;
  });
  const trays = nodes?.filter(({ kind }) => kind === 'compute');
  const rest = await Promise.all([
    checkUpdaters(file, site.updater, nodes),
    trays
      ? checkGuards(file, site, trays)
      : [{ check: 'credentials and guards', status: 'skipped', detail: 'they need the inventory' } as const],
    read ? checkSteering(file, site, read) : [],
  ]);
  site.close();
  const budget = trays ? [{ check: 'budget', ...judgeBudget(file, trays) }] : [];
  return { findings: [inventory, ...rest.flat(), ...budget, ...limits], nodes };
}

function judgeInventory(topology: Topology): Verdict {
  const nodes = [...topology.nodes.values()];
  if (nodes.length === 0) return failure('it has no nodes', 'check that it is the right inventory');
  const adrift = nodes.filter((node) => !hasKnownReach(topology, node));
  if (adrift.length > 0)
    return warning(
      `work on ${namesOf(adrift)} is refused, as its impact is unknown`,
      "give each switch its trays' domain, and each shelf its rack or its feeds",
    );
  if (looksNumbered(nodes.map(({ id }) => id)) && !nodes.some(({ hostname }) => hostname))
    return warning(
      'its ids are numbers, as in a database, and it has no host names',
      'say which column has the names, in inventory.columns',
    );
  const racks = new Set(nodes.flatMap(({ rack }) => rack ?? []));
  return ok(`${count(nodes.length, 'node')} in ${count(racks.size, 'rack')}`);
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
