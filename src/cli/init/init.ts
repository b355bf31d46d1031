import { writeFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import { Document, isSeq, visit } from 'yaml';
import { traysIn } from '../../core/site/budget.js';
import { impactOf } from '../../core/site/impact.js';
import type { Topology } from '../../core/site/topology.js';
import { count, messageOf, printable, someOf } from '../../core/text.js';
import { traysAmong } from '../../drivers/guards/names.js';
import type { ForeignTable } from '../../drivers/inventory/file/columns.js';
import { roleOf } from '../../drivers/inventory/file/foreign.js';
import { createFileInventory } from '../../drivers/inventory/file/index.js';
import { topologyInForce } from '../../drivers/inventory/file/slurm/file.js';
import { refused } from '../exit.js';
import { tally } from '../views/style.js';
import { missingFromNodes } from './missing.js';
import { guessTable, type RoleFlags } from './table.js';

export interface InitOptions extends RoleFlags {
  inventory: string;
  topology?: string;
  rms?: string;
  guard?: string;
  output: string;
}

/** Writes the site file, and returns what to tell the user. It reaches nothing but these files. */
export async function init(options: InitOptions): Promise<string> {
  const { output, topology, rms, guard = topology && 'slurm' } = options;
  const { table, hasDomains, hasUpdaters } = guessTable(options.inventory, options);
  let read: Topology;
  try {
    // What the nodes lack is worth knowing even while their domains are unknown.
    const how = { ...table, topology, needsNoDomains: true, bmcColumns: hasUpdaters };
    read = await createFileInventory(options.inventory, how).topology();
  } catch (error) {
    throw refused(messageOf(error));
  }
  const nodes = [...read.nodes.values()];
  const hasSwitches = nodes.some(({ kind }) => kind === 'switch');
  const usesRedfish = nodes.some(({ updater }) => updater === 'redfish');
  const usesRms = rms !== undefined || nodes.some(({ updater }) => updater !== 'redfish');
  const missing: string[] = [];
  if (!topology && !hasDomains)
    missing.push(
      "The NVLink domains: Slurm's topology file in inventory.topology, or an nvlink_domain column in the table, which may stay empty.",
    );
  missing.push(...missingFromNodes(nodes, Boolean(topology) || hasDomains));
  if (usesRms)
    missing.push(
      rms ? 'rms.tls: the three PEM files, or insecure: true in its place.' : "rms: RMS's address, and its TLS files.",
    );
  if (usesRedfish)
    missing.push("redfish: the folder of images, and tls.ca or a bmc_sha256 column for the BMCs' certificates.");
  for (const name of ['BMC_PASSWORD', ...(hasSwitches ? ['NVOS_PASSWORD'] : [])])
    if (!process.env[name]) missing.push(`The environment variable ${name}, for the user admin.`);
  if (!guard) missing.push('guards: what places work on the trays. Without one, no tray can be drained.');

  const from = (path: string): string => relative(dirname(resolve(output)), resolve(path));
  const tls = { ca: 'tls/ca.pem', cert: 'tls/mnme.pem', key: 'tls/mnme.key' };
  const site = {
    inventory: { file: from(options.inventory), topology: topology && from(topology), ...writtenForm(table) },
    rms: usesRms ? { address: rms ?? 'rms.invalid:8801', tls } : undefined,
    redfish: usesRedfish ? {} : undefined,
    credentials: {
      bmc: { username: 'admin', passwordEnv: 'BMC_PASSWORD' },
      nvos: hasSwitches ? { username: 'admin', passwordEnv: 'NVOS_PASSWORD' } : undefined,
    },
    guards: guard ? [{ kind: guard }] : [],
    safeguard: { drain: 'patient' },
    budget: { maxUnavailable: startingBudget(read) },
  };
  write(output, site);

  const leftOut = [...(read.leftOut ?? [])].map(([label, rows]) => `${rows} ${label}`);
  const lines = [
    `Wrote ${output}: ${tally(nodes.map(({ kind }) => kind))}, in ${count(read.racks.size, 'rack')} and ${count(read.domains.size, 'NVLink domain')}.`,
    table.columns && `Columns: ${pairs(table.columns)}.`,
    table.kinds && `Roles: ${describeRoles(table.kinds)}.`,
    leftOut.length > 0 &&
      `Left out: ${someOf(leftOut, 30)}. If one of these is an installed tray, NVLink switch or shelf, add its role to inventory.kinds.`,
    table.types && `Hardware: ${pairs(table.types)}.`,
    topology &&
      `Each block or leaf switch of ${await topologyInForce(topology)} is taken for one NVLink domain. Check that it is.`,
    '',
    'Still missing:',
    ...missing.map((what) => `  - ${what}`),
    '',
    `Then run: mnme doctor --site ${output}`,
  ];
  return lines.flatMap((line) => (typeof line === 'string' ? printable(line) : [])).join('\n');
}

/** A tenth of the trays, unless some work takes out more than that at once. */
function startingBudget(topology: Topology): string | number {
  const largest = [...topology.racks.values(), ...topology.domains.values()].reduce(
    (most, nodes) => Math.max(most, traysAmong([...impactOf(topology, nodes).values()].map(({ node }) => node)).length),
    1,
  );
  return largest > traysIn(topology) / 10 ? largest : '10%';
}

function pairs(map: object): string {
  return Object.entries(map)
    .map(([name, value]) => `${name} as ${[value].flat().join(' and ') || 'nothing'}`)
    .join(', ');
}

function describeRoles(kinds: NonNullable<ForeignTable['kinds']>): string {
  const described = Object.entries(kinds).map(([name, written]) => {
    const { kind, updater, gpus } = roleOf(written);
    return [
      name,
      `${kind}${gpus === undefined ? '' : ` with ${count(gpus, 'GPU')}`}${updater ? ` by ${updater}` : ''}`,
    ];
  });
  return pairs(Object.fromEntries(described));
}

function writtenForm({ columns, ...rest }: ForeignTable): object {
  const short = Object.entries(columns ?? {}).map(([title, names]) => [
    title,
    names.length > 1 ? names : (names[0] ?? 'ignore'),
  ]);
  return { columns: columns && Object.fromEntries(short), ...rest };
}

function write(path: string, site: object): void {
  const document = new Document(site);
  document.commentBefore = ' Written by "mnme init". docs/keys.md has every key, and paths are relative to this file.';
  visit(document, {
    Pair: (_, { key, value }) => void (isSeq(value) && String(key) !== 'guards' && (value.flow = true)),
  });
  try {
    writeFileSync(path, document.toString(), { flag: 'wx' });
  } catch (error) {
    const isThere = (error as NodeJS.ErrnoException).code === 'EEXIST';
    throw refused(
      isThere ? `${path} is there already; remove it, or choose another --output` : `--output: ${messageOf(error)}`,
    );
  }
}
