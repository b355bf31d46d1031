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
  [{ topology: `${BLOCKS}BlockName="b Nodes=n1"` }, 'line 5: "b Nodes=n1" is not the name of a block'],
  [{ topology: '' }, 'it has no block or leaf switch with nodes'],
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

const HALLS = `Name,Status,Site,Location,Rack,Role,Manufacturer,Type,IP Address,ID,OOB IP,BMC MAC
n-gpu,Active,DC1,North,R1,GPU Tray,NVIDIA,GB200 Compute Tray,,1,192.0.2.1/24,02:00:00:00:00:01
n-sw,Active,DC1,North,R1,NVLink Switch,NVIDIA,GB200 Switch Tray,192.0.2.102/24,2,192.0.2.2/24,
s-gpu,Offline,DC1,South,R1,GPU Tray,NVIDIA,GB200 Compute Tray,,3,192.0.2.3/24,02:00:00:00:00:03
s-sw,Staged,DC1,South,R1,NVLink Switch,NVIDIA,GB200 Switch Tray,192.0.2.104/24,4,192.0.2.4/24,
soon,Planned,DC1,South,R1,GPU Tray,NVIDIA,GB200 Compute Tray,,5,,
spare,Inventory,DC1,,,GPU Tray,NVIDIA,GB200 Compute Tray,,6,,
big,Active,DC1,South,R2,HGX Server,Acme,8-GPU Server,,7,192.0.2.7/24,
panel,Active,DC1,North,R2,Patch Panel,Acme,48 ports,,8,,
`;
const HALL_BLOCKS = 'BlockName=n Nodes=n-gpu\nBlockName=s Nodes=s-gpu,soon';
const WITH_HGX = { kinds: { ...TABLE.kinds, 'HGX Server': 'compute' } };
const halls = (devices, table = {}) =>
  open({ devices, topology: HALL_BLOCKS, table: { ...WITH_HGX, ...table } }).topology();
const racksOf = ({ racks }) => [...racks].map(([name, nodes]) => `${name}: ${nodes.map(({ id }) => id)}`);

test.each([
  ['in two locations', HALLS, {}, ['North/R1: n-gpu,n-sw', 'South/R1: s-gpu,s-sw', 'R2: big']],
  [
    'in two sites',
    HALLS.replaceAll('DC1,South', 'DC2,North'),
    {},
    ['DC1/R1: n-gpu,n-sw', 'DC2/R1: s-gpu,s-sw', 'R2: big'],
  ],
  [
    'under another title',
    HALLS.replace('Location', 'Hall'),
    { columns: { ...TABLE.columns, Hall: ['location'] } },
    ['North/R1: n-gpu,n-sw', 'South/R1: s-gpu,s-sw', 'R2: big'],
  ],
  ['with a location left empty', HALLS.replaceAll('South,R1', ',R1'), {}, ['R1: n-gpu,n-sw,s-gpu,s-sw', 'R2: big']],
  [
    'with locations that are ignored',
    HALLS,
    { columns: { ...TABLE.columns, Location: [] } },
    ['R1: n-gpu,n-sw,s-gpu,s-sw', 'R2: big'],
  ],
])('racks of one name, %s', async (_, devices, table, racks) => {
  expect(racksOf(await halls(devices, table))).toEqual(racks);
});

test('devices that are not installed are left out and counted, though the topology names them', async () => {
  expect(Object.fromEntries((await halls(HALLS)).leftOut)).toEqual({
    'planned GPU Tray': 1,
    'inventory GPU Tray': 1,
    'Patch Panel': 1,
  });
});

test("in a table of one's own, a status and a location mean nothing", async () => {
  const text = 'id,kind,rack,nvlink_domain,groups,status,location\nt,compute,r,,,planned,U1\ns,switch,r,,,,U2\n';
  expect(racksOf(await createFileInventory(write(scratchDir(), 'nodes.csv', text)).topology())).toEqual(['r: t,s']);
});

test.each([
  [
    HALLS.replace('Offline,DC1,South', 'Offline,DC1,'),
    {},
    'row 4: several racks are called "R1", and this row has no location',
  ],
  [HALLS.replace('Site', 'Owner').replace('North,R1,NVLink', 'U20,R1,NVLink'), {}, 'rack "R1" is in several locations'],
  [HALLS.replace('R2,HGX', 'R1,HGX'), { kinds: TABLE.kinds }, 'row 8: the role "HGX Server" looks like a compute node'],
])('what could tear a rack or miss a server is refused: %#', async (devices, table, message) => {
  await expect(halls(devices, table)).rejects.toThrow(message);
});

test.each([
  [{}, { updater: 'redfish', gpus: 8, type: undefined }],
  [{ gpus: { 'hgx server': 16 } }, { updater: 'redfish', gpus: 16 }],
  [{ updater: { 'HGX Server': 'rms' } }, { updater: undefined, gpus: 8 }],
])('init gives a role an updater and a number of GPUs: %j', async (flags, server) => {
  const dir = scratchDir();
  const files = { inventory: write(dir, 'devices.csv', HALLS), topology: write(dir, 'topology.conf', HALL_BLOCKS) };
  const said = await init({ ...files, output: join(dir, 'site.yaml'), ...flags });
  expect(said).toContain('Left out: 1 planned GPU Tray, 1 inventory GPU Tray, 1 Patch Panel.');
  const site = readSiteFile(join(dir, 'site.yaml'));
  const { nodes } = await createFileInventory(files.inventory, site.inventory.table).topology();
  expect(nodes.get('big')).toMatchObject({ kind: 'compute', ...server });
  expect(nodes.get('n-gpu')).toMatchObject({ updater: undefined, gpus: undefined });
  expect(Boolean(site.redfish)).toBe(server.updater === 'redfish');
  expect(said.includes('bmc_mac in the table, for big')).toBe(!server.updater);
});

test('init writes no rms for a site of servers, and refuses GPUs for a switch or an unknown role', async () => {
  const dir = scratchDir();
  const text = 'Name,Role,Rack,OOB IP\nn1,Server,R1,192.0.2.1\n';
  const output = join(dir, 'site.yaml');
  const options = { inventory: write(dir, 'devices.csv', HALLS), output };
  await expect(init({ ...options, gpus: { 'NVLink Switch': 8 } })).rejects.toThrow('NVLink Switch is switch');
  await expect(init({ ...options, updater: { Blade: 'redfish' } })).rejects.toThrow(
    '--updater: no row has the role Blade',
  );
  await init({ inventory: write(dir, 'servers.csv', text), updater: { Server: 'redfish' }, output });
  expect(readSiteFile(output)).toSatisfy(({ rms, redfish }) => !rms && redfish);
});
