import { execFileSync } from 'node:child_process';
import which from 'which';

export const findChromium = () =>
  ['chromium', 'chromium-browser'].map((name) => which.sync(name, { nothrow: true })).find(Boolean);

export default function install() {
  if (findChromium()) return;
  if (process.getuid?.() !== 0)
    throw new Error('npm run test:ui needs chromium on PATH, or root to install it with apt');
  const apt = (...args: string[]) =>
    execFileSync('apt-get', args, {
      stdio: ['ignore', 2, 2],
      env: { ...process.env, DEBIAN_FRONTEND: 'noninteractive' },
    });
  apt('update', '-qq');
  apt('install', '-qqy', '--no-install-recommends', 'chromium');
}
