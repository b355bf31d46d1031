// Writes the certificates, secrets and manifest that site.yaml names into a folder, unless they are there already.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority } from '../../dist/server/dev/certificates.js';
import { manifestFor } from '../../dist/sim/manifest.js';

const [folder = 'state'] = process.argv.slice(2);
const write = (name, text) => writeFileSync(join(folder, name), text, { mode: 0o600 });

if (!existsSync(join(folder, 'ca.pem'))) {
  mkdirSync(folder, { recursive: true });
  const authority = await createAuthority();
  const identities = {
    server: await authority.server(['localhost', '127.0.0.1']),
    admin: await authority.client('admin'),
    viewer: await authority.client('viewer'),
  };
  for (const [name, { cert, key }] of Object.entries(identities)) {
    write(`${name}.pem`, cert);
    write(`${name}.key`, key);
  }
  write('device-password', randomBytes(18).toString('base64url'));
  write('encryption-key', randomBytes(32).toString('base64'));
  write('manifest.json', manifestFor('2.0.0'));
  // Last, so that a run that is cut short is done again.
  write('ca.pem', authority.ca);
}
