import { Command } from 'commander';
import type { SiteNode } from '../core/node.js';
import { printable } from '../core/text.js';
import { openSite } from './site/open-site.js';
import { readSiteFile } from './site/site-file.js';

export function nodesCommand(): Command {
  return new Command('nodes')
    .description("check a site file and list the site's nodes")
    .requiredOption('--site <file>', 'the site file')
    .option('--json', 'print JSON')
    .action(async ({ site, json }: { site: string; json?: boolean }) => {
      const { inventory, close } = openSite(readSiteFile(site));
      const nodes = [...(await inventory.topology().finally(close)).nodes.values()];
      console.log(json ? JSON.stringify({ nodes }, null, 2) : nodeTable(nodes));
    });
}

/** Padded by hand: cli-table3's layout is too slow for a whole fleet. */
function nodeTable(nodes: readonly SiteNode[]): string {
  const head = ['ID', 'KIND', 'RACK', 'DOMAIN', 'HOSTNAME', 'BMC', 'GROUPS'];
  const rows = nodes.map(({ id, kind, rack, domain, hostname, bmcIp, groups }) =>
    [id, kind, rack, domain, hostname, bmcIp, groups.join(' ')].map((cell) => printable(cell || '-')),
  );
  const widths = head.map((title, at) =>
    rows.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), title.length),
  );
  return [head, ...rows]
    .map((row) =>
      row
        .map((cell, at) => cell.padEnd(widths[at] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}
