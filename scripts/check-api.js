// Runs `buf breaking` against the API of every release. Buf itself can excuse only a whole file from a rule.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';

const FIXTURES = 'test/compat/fixtures';
/** Each has its step in CHANGELOG.md. */
const REMOVED = ['RPC "RaiseLedgerRules"', 'message "RaiseLedgerRulesRequest"'];

for (const api of readdirSync(FIXTURES).filter((name) => name.endsWith('.binpb'))) {
  const { status, stdout, error } = spawnSync('buf', ['breaking', '--against', `${FIXTURES}/${api}`], {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  if (error) throw error;
  const findings = stdout.split('\n').filter(Boolean);
  const breaks = findings.filter((line) => !REMOVED.some((what) => line.includes(`Previously present ${what} `)));
  for (const line of breaks) console.error(`${api}: ${line}`);
  if (breaks.length > 0 || (status !== 0 && findings.length === 0)) process.exitCode = 1;
}
