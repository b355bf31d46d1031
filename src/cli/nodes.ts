import type { Command } from 'commander';
import type { MnmeClient } from '../client/index.js';
import { LIMITS } from '../core/limits.js';
import { nodesWhere } from '../core/request/targets.js';
import type { Where } from '../core/site/labels.js';
import { NODE_KINDS, type SiteNode } from '../core/site/node.js';
import { apiCommand, pages, withApi, type ApiFlags } from './client/api-command.js';
import { whereOption } from './client/request-options.js';
import { orRefused } from './exit.js';
import { jsonText } from './json.js';
import { table } from './views/style.js';

export function nodesCommand(): Command {
  return apiCommand('nodes', "list the site's nodes")
    .option('--site <file>', 'check this site file and read its inventory, with no server running')
    .addOption(whereOption())
    .action(async ({ site, where, ...flags }: ApiFlags & { site?: string; where?: Where }) => {
      const all = site === undefined ? await withApi(flags, fromApi) : await fromSiteFile(site);
      const nodes = where ? orRefused(() => nodesWhere(all, where)) : all;
      // The API keeps devices' addresses to itself.
      const withBmc = <T>(cell: T): T[] => (site === undefined ? [] : [cell]);
      const rows = nodes.map(({ id, kind, rack, domain, hostname, bmcIp, groups }) => [
        id,
        kind,
        rack,
        domain,
        hostname,
        ...withBmc(bmcIp),
        groups.join(' '),
      ]);
      console.log(
        flags.json
          ? jsonText({ nodes }, 2)
          : table(['ID', 'KIND', 'RACK', 'DOMAIN', 'HOSTNAME', ...withBmc('BMC'), 'GROUPS'], rows),
      );
    });
}

async function fromSiteFile(path: string): Promise<SiteNode[]> {
  const [{ openSite }, { readSiteFile }] = await Promise.all([
    import('../server/open-site.js'),
    import('../config/site-file.js'),
  ]);
  // A new site has no certificates for RMS yet.
  const { inventory, close } = openSite({ ...readSiteFile(path), rms: undefined });
  return [...(await inventory.topology().finally(close)).nodes.values()];
}

async function fromApi(api: MnmeClient): Promise<SiteNode[]> {
  const nodes: SiteNode[] = [];
  for await (const page of pages((pageToken) => api.listNodes({ pageToken, pageSize: LIMITS.pageSize }))) {
    for (const { id, kind: wireKind, rack, nvlinkDomain, hostname, groups, labels, gpus } of page.nodes) {
      const kind = NODE_KINDS.find((known) => wireKind.endsWith(known.toUpperCase())) ?? 'compute';
      nodes.push({
        id,
        kind,
        rack: rack || undefined,
        domain: nvlinkDomain || undefined,
        hostname: hostname || undefined,
        gpus,
        groups,
        labels: Object.keys(labels).length > 0 ? labels : undefined,
      });
    }
  }
  return nodes;
}
