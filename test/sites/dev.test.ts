import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../src/drivers/free-port.js';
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
  expect(stdout).toMatch(/--drain patient +idles[^]*burn-in failed[^]*own record agrees[^]*mnme dev/);
  expect(stdout).toMatch(/gpu-r[67]-07.*burn-in failed/);
  expect(stdout).not.toMatch(/(fm|sw|ps)100/);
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

test('mnme dev takes the ports that it is given, and says so if one is taken', { timeout: 180_000 }, async () => {
  const [api, temporal, ui, web] = [await freePort(), await freePort(), await freePort(), await freePort()];
  const ports = [
    '--api-port',
    `${api}`,
    '--temporal-port',
    `${temporal}`,
    '--ui-port',
    `${ui}`,
    '--web-port',
    `${web}`,
  ];
  const dev = await launch(['dev', '--data', scratchDir(), ...ports], /Ctrl-C/);
  onTestFinished(() => dev.stop('SIGINT'));
  expect((await mnme(['list', '--api', `127.0.0.1:${api}`])).code).toBe(0);
  expect((await fetch(`http://127.0.0.1:${ui}`)).status).toBe(200);
  expect((await (await fetch(`http://127.0.0.1:${web}/overview`)).json()).workflowsUrl).toContain(`:${ui}/`);
  expect(await mnme(['demo', ...ports])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`port ${temporal} is taken`),
  });
});
