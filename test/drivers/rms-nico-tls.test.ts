import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createAuthority } from '../../src/server/dev/certificates.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { inventoryFor, kept, updaterFor } from '../sim/drivers.js';
import { scratchDir } from '../support/scratch.js';

function write(identity, dir = scratchDir()) {
  const paths = { ca: join(dir, 'ca.pem'), cert: join(dir, 'cert.pem'), key: join(dir, 'key.pem') };
  for (const [name, path] of Object.entries(paths)) writeFileSync(path, identity[name]);
  return paths;
}

async function secureSite(serverName = 'site.test') {
  const authority = await createAuthority();
  const site = kept(await startSimulatedSite({ racks: 1, tls: await authority.server([serverName]) }));
  return { authority, site };
}

test('both drivers work over mutual TLS, also after a restart', async () => {
  const { authority, site } = await secureSite();
  const tls = { ...write(await authority.client('mnme')), serverName: 'site.test' };
  const rms = updaterFor(site, { tls });
  expect((await inventoryFor(site, { tls }).topology()).nodes.size).toBe(35);
  expect(await rms.version()).toContain('simulated');
  site.restartRms();
  await expect.poll(() => rms.version()).toContain('simulated');
});

test('a server may be known by its IP address', async () => {
  const { authority, site } = await secureSite('127.0.0.1');
  expect(await updaterFor(site, { tls: write(await authority.client('mnme')) }).version()).toContain('simulated');
});

test('a certificate for another address is refused, with the reason', async () => {
  const { authority, site } = await secureSite('127.0.0.2');
  const rms = updaterFor(site, { tls: write(await authority.client('mnme')) });
  await expect(rms.version()).rejects.toThrow(/IP: 127.0.0.1 is not in the cert's list: 127.0.0.2$/);
});

test('plaintext, a wrong server name and a foreign certificate get nowhere; a renewed one does', async () => {
  const { authority, site } = await secureSite();
  const dir = scratchDir();
  const foreign = await (await createAuthority('other')).client('mnme');
  const rms = updaterFor(site, { tls: { ...write({ ...foreign, ca: authority.ca }, dir), serverName: 'site.test' } });
  const misnamed = { ...write(await authority.client('mnme')), serverName: 'other.test' };
  for (const client of [updaterFor(site), updaterFor(site, { tls: misnamed }), rms]) {
    await expect(client.version()).rejects.toThrow(/^cannot reach RMS at .+$/);
  }
  expect(site.calls('GetVersion')).toBe(0);

  write(await authority.client('mnme'), dir);
  await expect.poll(() => rms.version()).toContain('simulated');
});
