import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';

const run = promisify(execFile);
const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/**
 * Builds an earlier release from the repository's history in `dir`, and returns its folder. It has the versions of its
 * own dependencies. Those that are today's too are borrowed, which saves most of an install.
 */
export async function buildRelease(commit, dir) {
  const [own, release] = [join(dir, 'own'), join(dir, 'own', 'release')];
  mkdirSync(release, { recursive: true });
  await run('git', ['archive', '--output', join(dir, 'release.tar'), commit]);
  await run('tar', ['-xf', join(dir, 'release.tar'), '-C', release]);

  const { dependencies, devDependencies } = readJson(release, 'package.json');
  const tools = ['@bufbuild/buf', 'ts-proto', 'typescript', 'esbuild', 'preact'];
  const needed = [
    ...Object.entries(dependencies),
    ...Object.entries(devDependencies).filter(([name]) => tools.includes(name)),
  ];
  const isToday = ([name, version]) =>
    existsSync(join('node_modules', name, 'package.json')) &&
    readJson('node_modules', name, 'package.json').version === version;
  const lacking = Object.fromEntries(needed.filter((one) => !isToday(one)));
  writeFileSync(join(own, 'package.json'), JSON.stringify({ dependencies: lacking }));
  if (Object.keys(lacking).length > 0)
    await run('npm', ['install', '--ignore-scripts', '--prefer-offline', '--no-audit', '--no-fund'], { cwd: own });

  // Node looks in each folder above a file: first the release's own packages, then today's.
  symlinkSync(resolve('node_modules'), join(dir, 'node_modules'));
  // Its build names the tools by their paths.
  for (const path of [...tools, '.bin/buf', '.bin/tsc']) {
    const from = [own, dir].map((folder) => join(folder, 'node_modules', path)).find(existsSync);
    mkdirSync(join(release, 'node_modules', path, '..'), { recursive: true });
    if (from) symlinkSync(from, join(release, 'node_modules', path));
  }
  await run(process.execPath, ['scripts/build.js', '--quick'], {
    cwd: release,
    env: { ...process.env, npm_command: '' },
  });
  return release;
}
