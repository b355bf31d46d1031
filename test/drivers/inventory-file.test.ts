import { readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createFileInventory } from '../../src/drivers/inventory/file/index.js';
import { scratchDir } from '../support/scratch.js';

const example = readFileSync('examples/nodes.csv', 'utf8');
const [header, ...rows] = example.trimEnd().split('\n');
const eachLine = (change: (line: string, index: number) => string) => `${[header, ...rows].map(change).join('\n')}\n`;
const withColumn = (title: string, cellOf: (row: string) => string) =>
  eachLine((line, index) => `${line},${index === 0 ? title : cellOf(line)}`);
const withoutGroups = eachLine((line) => line.replace(/,[^,]*$/, ''));
const withFeeds = (feeds: string) => withColumn('feeds', (row) => (row.startsWith('r2-p1') ? feeds : ''));

function inventoryOf(contents: string | Buffer) {
  const path = join(scratchDir(), 'nodes.csv');
  const save = (next: string | Buffer, secondsAgo = 60) => {
    writeFileSync(path, next);
    utimesSync(path, new Date(), new Date(Date.now() - secondsAgo * 1000));
  };
  save(contents);
  return { path, save, ...createFileInventory(path) };
}
const nodesOf = async (contents: string | Buffer) => [...(await inventoryOf(contents).topology()).nodes.values()];

test('the example is read whole, and reports no health', async () => {
  const inventory = inventoryOf(example);
  const { nodes, domains, groups } = await inventory.topology();
  expect(nodes.size).toBe(15);
  expect(nodes.get('r1-s1')).toEqual({
    id: 'r1-s1',
    kind: 'switch',
    rack: 'r1',
    domain: 'd1',
    type: 'SWITCH_GB200_NVIDIA',
    hostname: 'nvsw-r1-01',
    bmcIp: '192.0.2.13',
    bmcMac: '02:00:00:01:01:01',
    hostIp: '192.0.2.113',
    groups: [],
  });
  expect(domains.get('d3')?.map(({ id }) => id)).toEqual(['r2-t1', 'r2-s1', 'r3-t1', 'r3-s1']);
  expect(groups.get('loop-a')?.map(({ id }) => id)).toEqual(['r4-t1', 'r4-t2']);
  expect(await inventory.health([...nodes.values()])).toEqual(new Map());
});

test.each(['latin1', 'utf8'] as const)('a first ü after 300 kB is read rightly in %s', async (encoding) => {
  const plain = Array.from({ length: 3000 }, (_, at) => `${`n${at}`.padEnd(100, 'x')},compute,r1,d1\n`);
  const text = `id,kind,rack,nvlink_domain\n${plain.join('')}last,compute,Süd,d2\n`;
  expect((await nodesOf(Buffer.from(text, encoding))).at(-1).rack).toBe('Süd');
});

test("the column gpus is a tray's own number", async () => {
  const read = (gpus: string) =>
    nodesOf(`id,kind,rack,nvlink_domain,GPUs\nt,compute,r,,${gpus}\ns,switch,r,,none at all\n`);
  for (const [written, gpus] of [
    ['8', 8],
    ['8 x H100', 8],
    ['0', 0],
    ['', undefined],
  ] as const)
    expect((await read(written)).map((node) => node.gpus)).toEqual([gpus, undefined]);
  await expect(read('H100')).rejects.toThrow('row 2: gpus is "H100"; expected its number of GPUs');
});

test.each<[string, string | Buffer]>([
  ['semicolons, after a hint for Excel', `sep=;\n${example.replaceAll(',', ';')}`],
  ['tabs', example.replaceAll(',', '\t')],
  ['UTF-8 with a BOM and CRLF', `\ufeff${example.replaceAll('\n', '\r\n')}`],
  ['CR alone, and none at the end', example.trimEnd().replaceAll('\n', '\r')],
  ['UTF-16 with a BOM', Buffer.from(`\ufeff${example}`, 'utf16le')],
  ['UTF-16 without one', Buffer.from(example, 'utf16le')],
  ['big-endian UTF-16 without one', Buffer.from(example, 'utf16le').swap16()],
  ['a Windows code page', Buffer.from(`Zürich\n${example}`, 'latin1')],
  ['other spellings', example.replace('nvlink_domain', 'NVLink Domain').replaceAll('power_shelf', 'Power Shelf')],
  ['padding around quotes', eachLine((line) => ` "${line.replaceAll(',', '" , "')}" `)],
  ['invisible characters', example.replace(',d1,', ',\u00a0d1\u200b,')],
  ['a title, empty rows and a comment', `"Hall 2, 19" racks\n\n${example.replace('\nr2', '\n,,,\n\n# next\nr2')}\n`],
  ['reordered columns', eachLine((line) => line.split(',').reverse().join())],
  ['notes on several lines', withColumn('notes', () => '"new, 19"" rails\nask Ops"')],
  ['a trailing delimiter', eachLine((line, index) => (index % 2 ? `${line},` : line))],
  ['a repeated header', example.replace('\nr2', `\n${header}\nr2`)],
  ['placeholders for nothing', example.replaceAll(',,', ',N/A,').replaceAll(',\n', ',-\n')],
  ['addresses in other forms', example.replace('192.0.2.11,02:00:00:01:00:01', '192.0.2.11/24,0200.0001.0001')],
])('a file saved with %s gives the same nodes', async (_, contents) => {
  expect(await nodesOf(contents)).toEqual(await nodesOf(example));
});

test('lists, ports and a file of the fewest columns', async () => {
  expect(await nodesOf(withFeeds('r2 r3-t1'))).toContainEqual(expect.objectContaining({ feeds: ['r2', 'r3-t1'] }));
  expect((await nodesOf(example.replace('loop-a', '"a, b c"')))[12].groups).toEqual(['a', 'b', 'c']);
  const shared = 'id,kind,rack,nvlink_domain,bmc_ip,bmc_port\na,compute,,,::1,8443\nb,compute,,,::1,8444\n';
  expect((await nodesOf(shared)).map(({ bmcPort }) => bmcPort)).toEqual([8443, 8444]);
});

test.each<[string | Buffer, string]>([
  [example.replace('r1-t2,', 'R1-T1,'), 'row 3: id "R1-T1" is already in row 2'],
  [`Title\n\n${example.replace('switch', 'router')}`, 'row 6: kind is "router"; expected compute, switch or'],
  [withColumn('notes', () => '"a\nb"').replace('switch', 'router'), 'row 6: kind is "router"'],
  [example.replace('r1-t2', ''), 'row 3: the id is missing'],
  [
    example.replace('switch,r1,d1', 'switch,r1,D1'),
    'row 4: nvlink_domain "D1" differs only by case from "d1" in row 2',
  ],
  [example.replace('switch,r1', 'switch,R1'), 'row 4: rack "R1" differs only by case'],
  [example.replace('switch,r1', 'switch,r01'), 'row 4: rack "r01" differs only by punctuation or leading zeros'],
  [example.replace('loop-a', 'Loop-A'), 'row 15: group "loop-a" differs only by case'],
  [example.replace('192.0.2.12', '192.0.2.11'), 'row 3: bmc_ip "192.0.2.11" is already in row 2'],
  [example.replace('02:00:00:01:00:02', '02-00-00-01-00-01'), 'row 3: bmc_mac "02:00:00:01:00:01" is already'],
  [example.replace('192.0.2.116', '192.0.2.113'), 'row 7: host_ip "192.0.2.113" is already in row 4'],
  [example.replace('gpu-r1-02', 'GPU-r1-01'), 'row 3: hostname "GPU-r1-01" is already in row 2'],
  [example.replace('192.0.2.12', '192.0.2'), 'row 3: bmc_ip is "192.0.2"; expected an IP address'],
  [
    example.replace('r1-s1,switch', 'r1-s1,compute'),
    `row 4: type is "SWITCH_GB200_NVIDIA"; expected a type of the row's`,
  ],
  [example.replace(',d2,', ',#REF!,'), 'row 5: nvlink_domain is "#REF!"'],
  [example.replace('r1-t2,compute,r1', 'r1-t2,compute,'), 'row 3: r1-t2 has no rack'],
  ['id,kind,rack,nvlink_domain\ns,switch,r,d\nt,compute,,\n', 'row 3: t has no rack and no nvlink_domain'],
  [example.replace('nvlink_domain', 'nvlink_domian'), 'row 1: the header has "nvlink_domian" but no nvlink_domain'],
  [example.replace('nvlink_domain', 'clique'), 'row 1: the header has no nvlink_domain column (not read: clique)'],
  [example.replace('rack', 'cabinet'), 'row 1: the header has no rack column'],
  [example.replace('groups', 'shared fate'), 'row 1: the header has no groups column'],
  [withFeeds('r3').replace('feeds', 'feed'), 'row 1: the header has "feed" but no feeds column'],
  [withColumn('Rack', () => 'x'), 'row 1: the header has two rack columns'],
  [withFeeds('r9'), 'row 11: feeds names "r9", which is neither a rack nor a node'],
  [withColumn('feeds', () => 'r1'), 'row 2: feeds is "r1"; expected feeds only on a power shelf'],
  [example.replace(',,loop-a', ',loop-a'), 'row 14: the header has 10 cells and this row 9'],
  [example.replace('loop-a', 'loop-a,loop-b'), `row 14: "loop-b" lies beyond the header's last column`],
  [example.replace('gpu-r1-02', '"gpu-r1-02'), 'row 3: a quote opens here and never closes'],
  [
    withColumn('notes', (row) => ({ 'r1-t2': '"a', 'r1-t4': 'b"' })[row.slice(0, 5)] ?? ''),
    'row 3: a quote opens here',
  ],
  [[rows[0], header, ...rows.slice(1)].join('\n'), 'row 1: this node is above the header, which is row 2'],
  [example.replace('r1-t2', 'r1\0'), 'line 3 has a zero byte'],
  [header, 'it has a header but no nodes'],
  ['', 'found no header'],
])('a broken file is refused (%#)', async (contents, message) => {
  const { path, topology } = inventoryOf(contents);
  await expect(topology()).rejects.toThrow(`inventory ${path}: ${message}`);
});

describe('while mnme runs', () => {
  test('the topology is one object until an edit, which is picked up', async () => {
    const { topology, save } = inventoryOf(example);
    const [first, second] = await Promise.all([topology(), topology()]);
    expect(second).toBe(first);
    expect(await topology(['r1'])).toBe(first);
    save(example.replace('r1-t3,compute,r1,d2', 'r1-t3,compute,r1,d1'), 0);
    expect((await topology()).nodes.get('r1-t3')?.domain).toBe('d1');
  });

  test('a broken or missing file throws until it is mended', async () => {
    const { topology, save, path } = inventoryOf(example);
    await topology();
    save(example.slice(0, -30));
    await expect(topology()).rejects.toThrow('row 16');
    await expect(topology()).rejects.toThrow('row 16');
    save(withoutGroups);
    await expect(topology()).rejects.toThrow('the groups column has gone');
    rmSync(path);
    await expect(topology()).rejects.toThrow('no such file');
    save(example);
    expect((await topology()).nodes.size).toBe(15);
  });

  test('a file cut off between two rows counts only once it has stood still', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { topology, save } = inventoryOf(example);
    await topology();
    save([header, ...rows.slice(0, 13), ''].join('\n'), 1);
    await expect(topology()).rejects.toThrow('it has just lost 2 nodes (r4-t2, r4-t3) and may be half written');
    vi.setSystemTime(Date.now() + 10_000);
    expect((await topology()).nodes.size).toBe(13);
  });
});
