import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';

/** A workflow that is new between releases is recorded under another label, given as the argument. */
export const version = process.argv[2] ?? JSON.parse(readFileSync('package.json', 'utf8')).version;

/** It never replaces a fixture, which stands for what is out there. */
export function keep(name, content) {
  const file = join('test/compat/fixtures', name);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content, { flag: 'wx' });
}

export async function keepHistory(name, handle) {
  // Nothing of the machine that recorded it is kept.
  const anonymous = (key, value) =>
    key === 'stackTrace' ? undefined : typeof value === 'string' ? value.replace(`@${hostname()}`, '@host') : value;
  const json = JSON.stringify(JSON.parse(historyToJSON(await handle.fetchHistory()), anonymous));
  keep(`histories/${name}-${version}.json.gz`, gzipSync(json));
}
