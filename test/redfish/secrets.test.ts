// A password for a download is never part of a manifest, which is stored as it was sent.
import { expect, test } from 'vitest';
import { planWork } from '../../src/core/request/plan-work.js';

const SERVER = { id: 'server', kind: 'compute', updater: 'redfish' };
function plan(change) {
  const one = { file: 'a.bin', sha256: 'a'.repeat(64), expect: { BMC: '2' }, activate: 'none', ...change };
  const manifest = JSON.stringify({ name: 'm', packages: [one] });
  return planWork([{ kind: 'firmware', manifest, components: [], force: false }], [SERVER], { withoutRms: true });
}

test.for([
  { url: 'https://images.example/a.bin?user=builder&password=hunter2' },
  { url: 'https://builder:hunter2/x@images.example/a.bin' },
  { parameters: { ImageURI: 'https://builder:hunter2@images.example/a.bin' } },
  { parameters: { Username: 'builder', Password: 'hunter2' } },
  { parameters: { Oem: { Dell: { ProxyPasswd: 'hunter2' } } } },
  { oemParameters: { bios_password: 'hunter2' } },
])('a package with %j is refused, and the answer does not quote it', (change) => {
  expect(() => plan(change)).toThrow(/^(?!.*hunter2).*stored in the clear/);
});

test.for([
  { parameters: { Username: 'builder', Password: '' } },
  { parameters: { Oem: { PreservePassword: true } } },
  { expect: { HGX_FW_DebugToken: '2' } },
])('a package with %j has no secret', (change) => expect(plan(change).firmware.name).toBe('m'));
