import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { mnme } from '../support/cli.js';
import { launch } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';

const processesUsing = (dir) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args='], { encoding: 'utf8', maxBuffer: 1 << 26 })
    .split('\n')
    .filter((line) => line.includes(dir));

test('the demo tells its story, exits with 0 and leaves nothing behind', { timeout: 180_000 }, async () => {
  const dir = scratchDir();
  const { code, stdout, stderr } = await mnme(['demo'], { env: { TMPDIR: dir } });
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/Cancelled[^]*mnme dev/);
  expect(processesUsing(dir)).toEqual([]);
  expect(readdirSync(dir).filter((name) => name.startsWith('mnme'))).toEqual([]);
});

test('mnme dev keeps 90 days, and Ctrl-C leaves no process', { timeout: 180_000 }, async () => {
  const dir = scratchDir();
  const dev = await launch(['dev', '--data', dir], /Temporal +(\S+)\nSite file +(\S+)[^]*Ctrl-C/);
  onTestFinished(() => dev.stop('SIGINT'));
  const [, temporal, site] = dev.found;
  expect((await mnme(['doctor', '--site', site, '--temporal', temporal])).stdout).toMatch(/^ok +retention +90 d$/m);
  expect(processesUsing(dir)).toHaveLength(2);

  expect(await dev.stop('SIGINT')).toBe(0);
  expect(processesUsing(dir)).toEqual([]);
});
