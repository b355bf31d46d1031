import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** Builds an earlier release from the repository's history, with today's dependencies. Returns its command. */
export function buildRelease(commit, dir) {
  const archive = execFileSync('git', ['archive', commit], { maxBuffer: 1 << 28 });
  execFileSync('tar', ['-x', '-C', dir], { input: archive });
  symlinkSync(resolve('node_modules'), join(dir, 'node_modules'));
  execFileSync(process.execPath, ['scripts/build.js', '--quick'], {
    cwd: dir,
    env: { ...process.env, npm_command: '' },
  });
  return join(dir, 'dist/cli/main.js');
}
