// No secret may reach Temporal's database, a log, a status or a notice (P8).
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PASSWORD as BMC_PASSWORD } from '../redfish/support.js';
import type { Rig } from './rig.js';

export const ACCESS_TOKEN = 'access-token-for-tests';

export function secretSettings(dir: string) {
  writeFileSync(join(dir, 'key'), randomBytes(32).toString('base64'));
  return { secrets: { keys: [{ id: 'only', keyFile: 'key' }] } };
}

export function* judgeSecrets({ dir, receiver }: Rig, statuses: unknown) {
  const read = (name: string) => readFileSync(join(dir, name), 'latin1');
  const secrets = [ACCESS_TOKEN, BMC_PASSWORD, read('password'), read('key'), ...receiver.secrets];
  const stored = readdirSync(dir).filter((name) => /^temporal\.db|\.log$/.test(name));
  const places = [
    ...stored.map((name) => [name, read(name)]),
    ['a status', JSON.stringify(statuses)],
    ['a notice', JSON.stringify(receiver.json)],
  ];
  for (const [place, text] of places)
    for (const secret of secrets) if (text.includes(secret)) yield { rule: 'P8', message: `${place} has ${secret}` };
}
