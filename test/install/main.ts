// Installs mnme outside the checkout, as its users do, and runs it there. `--git` installs the committed HEAD instead.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { launch } from '../support/running.js';

const checkout = process.cwd();
const folder = mkdtempSync(join(tmpdir(), 'mnme-install-'));
const run = (program, args, cwd = folder) =>
  execFileSync(program, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });

const PROGRAM = `
import { connect, type MultiNodeMaintenanceStatus } from 'mnme';
const api = connect({ address: '127.0.0.1:7070' });
export const cancel = (value: string): Promise<MultiNodeMaintenanceStatus> => api.cancelMultiNodeMaintenance({ maintenanceId: { value } });
// @ts-expect-error A scope's ids are strings.
export const wrong = () => api.scheduleMultiNodeMaintenance({ scope: { machineIds: [1] } });
api.close();
`;

try {
  const source = process.argv.includes('--git')
    ? `git+${pathToFileURL(checkout)}`
    : `./${run('npm', ['pack', '--silent', '--pack-destination', folder], checkout).trim()}`;
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }');
  run('npm', ['install', '--prefer-offline', '--no-audit', '--no-fund', source]);

  const program = join(folder, 'node_modules/.bin/mnme');
  const demo = await launch(['demo'], /fleet page: (\S+)\n/, {
    program,
    cwd: folder,
    env: { MNME_LOG_LEVEL: 'error' },
  });
  for (const path of ['', 'main.js', 'overview']) assert.equal((await fetch(`${demo.found[1]}/${path}`)).status, 200);
  assert.equal(await demo.exitCode, 0, demo.output());
  assert.match(demo.output(), /The site's own record agrees/);
  assert(existsSync(join(folder, 'node_modules/mnme/proto/mnme/v1/maintenance.proto')));
  writeFileSync(join(folder, 'program.ts'), PROGRAM);
  run(join(checkout, 'node_modules/.bin/tsc'), [
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--types',
    'node',
    'program.ts',
  ]);
  run(process.execPath, ['program.js']);
  console.log(`Installed from ${source}: the demo held and served its page, and the typed client compiles and loads.`);
} finally {
  rmSync(folder, { recursive: true, force: true });
}
