import { existsSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { init } from '../../src/cli/init/init.js';
import { readSiteFile } from '../../src/config/site-file.js';
import { createFileInventory } from '../../src/drivers/inventory/file/index.js';
import { openSite } from '../../src/server/open-site.js';
import { scratchDir } from '../support/scratch.js';

const [DEVICES, BLOCKS] = ['devices.csv', 'topology.conf'].map((name) =>
  readFileSync(`examples/netbox/${name}`, 'utf8'),
);
const TREE = `switchname=nvl1 nodes="gpu-a1-01,\\\ngpu-a1-02" LinkSpeed=9 # a leaf
SwitchName=nvl2 Nodes=GPU-a[2-3]-01
SwitchName=service Nodes=login-01
SwitchName=top Switches=nvl[1-2],service`;
const TABLE = {
  columns: { Name: ['id', 'hostname'], Role: ['kind'], Type: [] },
  kinds: { 'GPU Tray': 'compute', 'NVLink Switch': 'switch' },
};

/** Old enough to be read at once. */
function write(dir, name, text) {
  writeFileSync(join(dir, name), text);
  utimesSync(join(dir, name), 0, Date.now() / 1000 - 60);
  return join(dir, name);
}
function open({ devices = DEVICES, topology = BLOCKS, table = {} }, dir = scratchDir()) {
  const options = { ...TABLE, ...table, topology: write(dir, 'topology.conf', topology) };
  return createFileInventory(write(dir, 'devices.csv', devices), options as never);
}
const domainsOf = ({ domains }) => [...domains].map(([name, nodes]) => `${name}: ${nodes.map(({ id }) => id)}`);
/** The table with a domain for each row that names one of these. */
const withDomains = (domains) =>
  DEVICES.replace(/^([^,]*),/gm, (all, name) => `${name === 'Name' ? 'NVLink Domain' : (domains[name] ?? '')},${all}`);

test.each([BLOCKS, TREE])(
  'blocks and leaves are domains, and other devices are left out and counted: %#',
  async (topology) => {
    const read = await open({ topology }).topology();
    expect(domainsOf(read)).toEqual(['nvl1: gpu-a1-01,gpu-a1-02', 'nvl2: gpu-a2-01,gpu-a3-01']);
    expect(Object.fromEntries(read.leftOut)).toEqual({
      'Power Shelf': 1,
      Switch: 1,
      'Login Server': 1,
      'Patch Panel': 1,
    });
  },
);

test('the table may call a domain by another name, and an edit of the topology takes effect', async () => {
  const dir = scratchDir();
  const inventory = open({ devices: withDomains({ 'gpu-a1-01': 'uuid-1' }) }, dir);
  expect(domainsOf(await inventory.topology())[0]).toBe('uuid-1: gpu-a1-01,gpu-a1-02');
  write(dir, 'topology.conf', 'BlockName=all Nodes=gpu-a1-[01-02],gpu-a[2-3]-01');
  expect(domainsOf(await inventory.topology())).toHaveLength(1);
});

test.each([
  [
    { devices: withDomains({ 'gpu-a2-01': 'x', 'gpu-a3-01': 'y' }) },
    'row 9: nvlink_domain is "y" here and "x" in row 7',
  ],
  [{ devices: withDomains({ 'gpu-a1-01': 'x', 'gpu-a3-01': 'x' }) }, '"x" is split between nvl1 and nvl2'],
  [{ devices: withDomains({ 'nvsw-a1-01': 'x' }) }, 'row 4: nvlink_domain "x" has no tray'],
  [{ devices: DEVICES.replace('GPU Tray', 'GPU Tary') }, 'row 2: the role "GPU Tary" is one letter from "GPU Tray"'],
  [{ devices: DEVICES.replace('GPU Tray', 'Spare') }, 'has gpu-a1-01, which the table lacks as compute trays'],
  [{ devices: DEVICES.replace('GPU Tray', '') }, 'row 2: the kind is missing'],
  [{ table: { columns: { Role: ['kind'] } } }, 'its ids are database numbers'],
  [{ table: { columns: { ...TABLE.columns, Loop: ['groups'] } } }, 'the header lacks "Loop"'],
  [{ table: { kinds: { Blade: 'compute' } } }, 'none of its roles is in inventory.kinds'],
  [{ topology: `${BLOCKS}BlockName=b Nodes=gpu-a1-01` }, 'line 5: gpu-a1-01 is in both nvl1 and b'],
  [{ topology: 'BlockName=b Nodes=gpu-a1-01, gpu-a1-02' }, 'line 1: "gpu-a1-02" is not understood'],
  [{ topology: 'Include more.conf' }, 'line 1: "Include more.conf" is not understood'],
  [{ topology: 'BlockName=b Nodes=n[1-2]' }, 'names none of its compute trays'],
  [{ topology: `${BLOCKS}BlockName=b` }, 'line 5: b has no Nodes'],
  [{ topology: '' }, 'it has no BlockName or SwitchName'],
])('what could shrink an impact is refused: %#', async (files, message) => {
  await expect(open(files).topology()).rejects.toThrow(message);
});

test('init reads NetBox by name, lists all that is missing at once, and asks for no MAC of a switch', async () => {
  const dir = scratchDir();
  const options = {
    inventory: write(dir, 'devices.csv', DEVICES.replace('BMC MAC', 'Serial')),
    output: join(dir, 'site.yaml'),
  };
  const said = await init(options);
  expect(said).toContain('Left out: 1 Switch, 1 Login Server, 1 Patch Panel.');
  expect(said.match(/^ {2}- (?!The env).{12}/gm)).toEqual([
    '  - The NVLink d',
    '  - bmc_mac in t',
    "  - rms: RMS's a",
    '  - guards: what',
  ]);
  expect(said).toMatch(/bmc_mac in the table, for gpu-a1-\[01-02\], shelf-a1-01, gpu-a2-01, gpu-a3-01:/);
  expect(readSiteFile(options.output).inventory).toMatchObject({
    table: { columns: { Name: ['id', 'hostname'], Type: [] }, types: { power_shelf: 'POWERSHELF_GB200_LITEON' } },
  });
  await expect(init(options)).rejects.toThrow('is there already');
});

test("init needs no mapping for a table in mnme's shape, and asks when no role is plainly a tray", async () => {
  const dir = scratchDir();
  await init({ inventory: 'examples/nodes.csv', output: join(dir, 'own.yaml') });
  expect(readSiteFile(join(dir, 'own.yaml')).inventory).not.toHaveProperty('table');

  const options = {
    inventory: write(dir, 'devices.csv', DEVICES.replaceAll('GPU Tray', 'Server')),
    output: join(dir, 'site.yaml'),
  };
  await expect(init(options)).rejects.toThrow('--kind "ROLE=compute"');
  expect(existsSync(options.output)).toBe(false);
  expect(await init({ ...options, kind: { server: 'compute' } })).toContain('4 compute');
});

test("a foreign title can be read as a Redfish site's column", async () => {
  const dir = scratchDir();
  write(dir, 'devices.csv', 'id,kind,rack,nvlink_domain,bmc_ip,Managed by\nn1,compute,r1,d1,192.0.2.1,redfish\n');
  const site = 'inventory: { file: devices.csv, columns: { Managed by: updater } }\nredfish: {}\n';
  const { inventory, close } = openSite(readSiteFile(write(dir, 'site.yaml', site)));
  expect((await inventory.topology().finally(close)).nodes.get('n1')).toMatchObject({ updater: 'redfish' });
});
