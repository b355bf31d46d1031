// The tutorial's commands, as it prints them, on a real Slurm. Only the ports differ.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { freePort } from '../../src/drivers/free-port.js';
import { mnme } from '../support/cli.js';
import { ANY_PORTS, launch } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';
import { startSlurm } from './slurm.js';

const STAYS_UP = { sim: /Ctrl-C/, dev: /API +(\S+)[^]*Ctrl-C/ };

test('the tutorial leads from an export to a finished rollout', { timeout: 400_000 }, async () => {
  const cwd = scratchDir();
  symlinkSync(resolve('examples'), join(cwd, 'examples'));
  const slurm = await startSlurm(['gpu-a1-01', 'gpu-a1-02', 'gpu-a2-01', 'gpu-a3-01']);
  onTestFinished(slurm.stop);
  const job = await slurm.startJob('gpu-a1-01', '--time=3-0');
  const env = { SLURM_CONF: slurm.conf };
  const printed = {};

  async function run(line) {
    const [command, comment = ''] = line.split(' # ');
    const [program, ...args] = command.split(' ');
    if (program === 'export') return Object.assign(env, Object.fromEntries(args.map((pair) => pair.split('='))));
    if (args[0] in STAYS_UP) {
      const running = await launch(args[0] === 'dev' ? [...args, ...ANY_PORTS] : args, STAYS_UP[args[0]], { cwd, env });
      onTestFinished(async () => void (await running.stop('SIGINT')));
      return running.found[1] && Object.assign(env, { MNME_API: running.found[1] });
    }
    const [{ code, stdout, stderr }] = await Promise.all([
      mnme(args, { cwd, env }),
      args[0] === 'rollout' && endJobLast(),
    ]);
    expect(code, `${line}\n${stdout}${stderr}`).toBe(comment.startsWith('exits with 1') ? 1 : 0);
    printed[args[0]] = stdout;
  }

  /** The idle racks go first, and the busy one stays in service meanwhile. */
  async function endJobLast() {
    const drift = () => mnme(['drift', 'gpu-a[2-3]-01'], { cwd, env });
    await vi.waitFor(async () => expect((await drift()).code).toBe(0), { timeout: 200_000, interval: 3000 });
    expect(await slurm.node('gpu-a1-02')).toMatch(/^idle/);
    await slurm.run('scancel', job);
  }

  const page = readFileSync('docs/tutorial.md', 'utf8').replaceAll('8801', String(await freePort()));
  for (const [, language, text] of page.matchAll(/```(\w+)\n([^]*?)\n```/g)) {
    const siteFile = join(cwd, 'site.yaml');
    if (language === 'yaml')
      writeFileSync(siteFile, stringify({ ...parse(readFileSync(siteFile, 'utf8')), ...parse(text) }));
    else for (const line of text.split('\n')) await run(line);
  }
  expect(printed.plan).toMatch(/1\.0\.0 → 2\.0\.0[^]*--drain patient +idles/);
  expect(printed.drift).toMatch(/ 8 current/);
  expect(await slurm.run('sinfo', '--noheader', '--format=%T')).toBe('idle');
});
