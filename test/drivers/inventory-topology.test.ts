import { mkdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { impactOf } from '../../src/core/site/impact.js';
import { createFileInventory } from '../../src/drivers/inventory/file/index.js';
import { scratchDir } from '../support/scratch.js';

/** Racks a and b have two trays each. The switch of a has this domain, and b has no switch. */
const table = (domain = 'nvl') =>
  `id,kind,rack,nvlink_domain\na1,compute,a,\na2,compute,a,\nb1,compute,b,\nb2,compute,b,\nsw,switch,a,${domain}\n`;

function write(dir, name, text, secondsAgo = 60) {
  writeFileSync(join(dir, name), text);
  utimesSync(join(dir, name), 0, Date.now() / 1000 - secondsAgo);
  return join(dir, name);
}
function open(files, nodes = table(), dir = scratchDir()) {
  const [topology] = Object.entries(files).map(([name, text]) => write(dir, name, text));
  return createFileInventory(write(dir, 'nodes.csv', nodes), { topology });
}
async function traysUnderSwitch(inventory) {
  const topology = await inventory.topology();
  const impact = [...impactOf(topology, [topology.nodes.get('sw')]).keys()];
  return impact
    .filter((id) => !id.startsWith('sw'))
    .sort()
    .join(' ');
}
const domainsOf = async (inventory) =>
  [...(await inventory.topology()).domains].map(([name, nodes]) => `${name}: ${nodes.map(({ id }) => id)}`);

test.each(['unknown', 'no-topology', 'fab-a.unknown', 'inactive-gpu-b200', 'gpu:inactive', 'Default', 'block_other'])(
  'the block %s is no domain, so its trays belong to every domain of their rack',
  async (name) => {
    const conf = `BlockName=nvl Nodes=a1,b1\nBlockName=${name} Nodes=a2,b2,login`;
    const inventory = open({ 'topology.conf': conf }, table(''));
    expect(await domainsOf(inventory)).toEqual(['nvl: a1,b1']);
    expect(await traysUnderSwitch(inventory)).toBe('a1 a2 b1 b2');
  },
);

test.each([
  ['a scattered catch-all under any name', 'BlockName=nvl Nodes=a1\nBlockName=s0_2 Nodes=a2,b2', 'nvl', 'a1 a2'],
  ['half a rack whose switches are not listed', 'BlockName=nvl Nodes=a1\nBlockName=half Nodes=a2', 'nvl', 'a1'],
  ['nothing but a catch-all', 'SwitchName=unknown Nodes=a[1-2],b[1-2]', 'nvl', 'a1 a2'],
  ['one domain that is called default', 'BlockName=default Nodes=a[1-2],b1', '', 'a1 a2 b1 b2'],
  ['a name that only has such a word', 'BlockName=default-1 Nodes=a[1-2],b1\nBlockName=x Nodes=n', '', 'a1 a2 b1 b2'],
  [
    'empty blocks',
    'BlockName=nvl Nodes=a[1-2]\nBlockName=p1\nBlockName=p2 Nodes=\nBlockName=p3 Nodes=""',
    'nvl',
    'a1 a2',
  ],
  ['blocks and a tree', 'SwitchName=ib Nodes=a[1-2],b[1-2]\nBlockName=nvl Nodes=a[1-2]', 'nvl', 'a1 a2'],
])('a topology.conf with %s', async (_, conf, domain, trays) => {
  expect(await traysUnderSwitch(open({ 'topology.conf': conf }, table(domain)))).toBe(trays);
});

test('what scontrol prints has the same domains as the file', async () => {
  const shown = `BlockName=x BlockIndex=0 Nodes=a[1-2] BlockSize=2
BlockName=y BlockIndex=1 Nodes=b[1-2] BlockSize=2
BlockName=p BlockIndex=2 Nodes=(null) BlockSize=2
BlockName=q BlockIndex=3 Nodes= BlockSize=2
AggregatedBlock=x,y BlockIndex=4 Nodes=a[1-2],b[1-2] BlockSize=4`;
  expect(await domainsOf(open({ 'shown.txt': shown }, table('')))).toEqual(['x: a1,a2', 'y: b1,b2']);
});

const entries = (key, nodes) =>
  Object.entries(nodes)
    .map(([name, list]) => `      - ${key}: ${name}\n        nodes: ${list}\n`)
    .join('');
const blocks = (name, nodes, isDefault = false) =>
  `- topology: ${name}\n  cluster_default: ${isDefault}\n  block:\n    block_sizes: [2]\n    blocks:\n${entries('block', nodes)}`;
const tree = (name, nodes) =>
  `- topology: ${name}\n  cluster_default: true\n  tree:\n    switches:\n      - { switch: top, children: all }\n${entries('switch', nodes)}`;
const FLAT = '- topology: plain\n  cluster_default: true\n  flat: true\n';
const STALE = 'BlockName=old Nodes=a[1-2]';

test.each([
  [
    'blocks',
    `---\n${blocks('t', { '007': 'a[1-2]', y: '[b1, b2]', pad: '', more: 'null' })}`,
    ['007: a1,a2', 'y: b1,b2'],
  ],
  ['a tree', tree('t', { x: 'a[1-2],b1' }), ['x: a1,a2,b1']],
  ['blocks beside a default tree', tree('ib', { all: 'a[1-2],b[1-2]' }) + blocks('t', { x: 'a[1-2]' }), ['x: a1,a2']],
  ['blocks beside a flat default', FLAT + blocks('t', { x: 'a[1-2]', unknown: 'b1' }), ['x: a1,a2']],
  [
    'one for each partition',
    blocks('p', { block0: 'a[1-2]' }) + blocks('q', { block0: 'b[1-2]' }),
    ['block0: a1,a2', 'q/block0: b1,b2'],
  ],
  [
    'two that disagree',
    blocks('p', { wide: 'a2,b1' }) + blocks('q', { x: 'a[1-2]', y: 'b[1-2]' }, true),
    ['x: a1,a2,b1,b2'],
  ],
])('a topology.yaml with %s goes before the topology.conf beside it', async (_, yaml, domains) => {
  expect(await domainsOf(open({ 'topology.conf': STALE, 'topology.yaml': yaml }, table('')))).toEqual(domains);
});

test.each([
  [FLAT, 'topology.yaml: it has no block or leaf switch with nodes'],
  ['', 'line 1: expected a list of topologies'],
  [blocks('t', { x: 'a1' }).replace('nodes', 'node'), 'line 6: expected the keys block and nodes'],
  [blocks('t', { x: 'a1' }).replace('  block:', '  blok:'), 'line 1: expected one of the keys block, tree, flat'],
  [blocks('t', { x: 'a1', y: 'a[1-2]' }), 'line 8: a1 is in both x and y'],
  [blocks('t', { x: 'a[1-' }), 'line 6: host list "a[1-"'],
  [`${FLAT}\tblock: x`, 'line 4: not valid YAML'],
])('a topology.yaml that cannot be used is never replaced by the topology.conf: %#', async (yaml, message) => {
  await expect(open({ 'topology.conf': STALE, 'topology.yaml': yaml }).topology()).rejects.toThrow(message);
});

test('a topology.yaml counts from when it appears, with or without the topology.conf, until it goes', async () => {
  const dir = scratchDir();
  const inventory = open({ 'topology.conf': STALE }, table(''), dir);
  expect(await traysUnderSwitch(inventory)).toBe('a1 a2');
  write(dir, 'topology.yaml', blocks('t', { x: 'a[1-2],b[1-2]' }));
  expect(await traysUnderSwitch(inventory)).toBe('a1 a2 b1 b2');
  rmSync(join(dir, 'topology.conf'));
  expect(await traysUnderSwitch(inventory)).toBe('a1 a2 b1 b2');
  rmSync(join(dir, 'topology.yaml'));
  await expect(inventory.topology()).rejects.toThrow('ENOENT');
});

test("a link to Slurm's topology.conf leads to its topology.yaml, and a file of another name does not", async () => {
  const [dir, slurm] = [scratchDir(), join(scratchDir(), 'slurm')];
  mkdirSync(slurm);
  write(slurm, 'topology.yaml', blocks('t', { x: 'a[1-2]' }));
  symlinkSync(write(slurm, 'topology.conf', STALE), join(dir, 'link'));
  const read = (topology) => domainsOf(createFileInventory(write(dir, 'nodes.csv', table('')), { topology }));
  expect(await read(join(dir, 'link'))).toEqual(['x: a1,a2']);
  expect(await read(write(slurm, 'nvlink.conf', STALE))).toEqual(['old: a1,a2']);
});

test('a topology that has just lost a block may be half written', async () => {
  const dir = scratchDir();
  const inventory = open({ 'topology.conf': `${STALE}\nBlockName=y Nodes=b[1-2]` }, table(''), dir);
  await inventory.topology();
  write(dir, 'topology.conf', STALE, 1);
  await expect(inventory.topology()).rejects.toThrow('just lost the NVLink domain of 2 nodes (b1, b2)');
  write(dir, 'topology.conf', STALE);
  expect(await domainsOf(inventory)).toEqual(['old: a1,a2']);
});

const own = (...rows) =>
  createFileInventory(write(scratchDir(), 'nodes.csv', `id,kind,rack,nvlink_domain\n${rows.join('\n')}`));

test.each([
  [
    'that is the nil UUID',
    ['a1,compute,a,d1', 'a2,compute,a,00000000-0000-0000-0000-000000000000.0', 'sw,switch,a,d1', 'sw2,switch,a,'],
    'a1 a2',
  ],
  ['that has its own switch', ['a1,compute,a,d1', 'a2,compute,a,d2', 'sw,switch,a,d1', 'sw2,switch,a,d2'], 'a1'],
])("a tray with a domain %s, under its neighbour's switch", async (_, rows, trays) => {
  expect(await traysUnderSwitch(own(...rows))).toBe(trays);
});

test.each([
  [['a1,compute,a,d1', 'sw,switch,a,dl'], 'row 3: nvlink_domain "dl" has no tray'],
  [
    ['a1,compute,a,d1', 'a2,compute,a,x', 'sw,switch,a,d1', 'b1,compute,b,x', 'sw2,switch,b,'],
    'row 3: a2 is in the domain "x", which no switch names',
  ],
])('a domain that no widening would mend is refused: %j', async (rows, message) => {
  await expect(own(...rows).topology()).rejects.toThrow(message);
});
