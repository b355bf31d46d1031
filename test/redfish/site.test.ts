// The keys and columns that choose a node's updater and login.
import { mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { readSiteFile } from '../../src/config/site-file.js';
import { openSite } from '../../src/server/open-site.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { scratchDir } from '../support/scratch.js';
import { addBmc, PASSWORD } from './support.js';

const RMS = { address: '127.0.0.1:1', insecure: true };

function siteWith(settings, titles, ...rows) {
  const dir = scratchDir();
  writeFileSync(join(dir, 'nodes.csv'), [`id,kind,rack,nvlink_domain,groups,${titles}`, ...rows].join('\n'));
  utimesSync(join(dir, 'nodes.csv'), 0, 0);
  writeFileSync(join(dir, 'site.yaml'), JSON.stringify({ inventory: { file: 'nodes.csv' }, ...settings }));
  const site = openSite(readSiteFile(join(dir, 'site.yaml')));
  onTestFinished(site.close);
  return { ...site, dir, nodes: async () => [...(await site.inventory.topology()).nodes.values()] };
}

test('a site of RMS alone may use the titles of the new columns for something else', async () => {
  const [node] = await siteWith({ rms: RMS }, 'updater,login', 'a,compute,r1,,,Alice,ssh').nodes();
  expect([node.updater, node.login]).toEqual([undefined, undefined]);
});

test.for([
  ['a,compute,r1,,,ipmi,', 'row 2: updater is "ipmi"; expected rms or redfish'],
  ['a,switch,r1,,,redfish,', 'only a compute node can use redfish'],
  ['a,compute,r1,,,redfish,abc', 'the 64 hexadecimal digits'],
])('the row %s is refused', async ([row, message]) => {
  await expect(siteWith({ redfish: {} }, 'updater,bmc_sha256', row).nodes()).rejects.toThrow(message);
});

test('each node logs in with its own password, under either updater', async () => {
  const sim = await startSimulatedSite({ racks: 0 });
  onTestFinished(sim.close);
  const { port, fingerprint } = await addBmc(sim, 'server', 'ami');
  sim.changePassword('tray', 'the password of the tray');
  const site = siteWith(
    {
      rms: { ...RMS, address: sim.rmsAddress },
      redfish: {},
      credentials: { logins: { each: { username: 'root', passwordFile: 'secrets/{id}' } } },
    },
    'updater,login,type,bmc_ip,bmc_port,bmc_mac,bmc_sha256',
    `server,compute,r1,,,Redfish,each,,127.0.0.1,${port},,${fingerprint.toUpperCase().replace(/..(?!$)/g, '$&:')}`,
    'tray,compute,r1,,,,each,COMPUTE_GB200_NVIDIA,127.0.0.1,1,02:00:00:00:00:01,',
    '../site.yaml,compute,r1,,,redfish,each,,127.0.0.1,2,,',
    'stranger,compute,r1,,,redfish,other,,127.0.0.1,3,,',
  );
  mkdirSync(join(site.dir, 'secrets'));
  writeFileSync(join(site.dir, 'secrets/server'), PASSWORD);
  writeFileSync(join(site.dir, 'secrets/tray'), 'the password of the tray');
  expect(Object.fromEntries(await site.updater.powerStates(await site.nodes()))).toMatchObject({
    server: { value: 'on' },
    tray: { value: 'on' },
    '../site.yaml': { error: expect.stringContaining('cannot stand for {id}') },
    stranger: { error: 'the site file has no credentials.logins.other' },
  });
});
