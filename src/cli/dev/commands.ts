import { Command } from 'commander';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { DevOptions } from '../../server/dev/dev.js';
import { EXIT } from '../exit.js';
import { hostAndPort } from '../options.js';
import { FOREVER, stayUp } from '../stay-up.js';
import { nextSteps } from './next-steps.js';

export function devCommand(): Command {
  return new Command('dev')
    .description('run an embedded Temporal with its Web UI, a worker and the API, on loopback')
    .option('--site <file>', 'the site file (default: a simulated site)')
    .option('--data <folder>', 'where the database is kept', '.mnme')
    .option('--metrics <host:port>', 'serve Prometheus metrics there, at /metrics', hostAndPort)
    .action(async ({ site, data, metrics }: DevOptions) => {
      const { startDev } = await import('../../server/dev/dev.js');
      await stayUp(
        () => startDev({ site, data: resolve(data), metrics }),
        (dev) => {
          console.log(nextSteps(dev, true));
          return FOREVER;
        },
      );
    });
}

export function demoCommand(): Command {
  return new Command('demo').description('run a short story on a simulated site').action(async () => {
    // The story is the output.
    process.env.MNME_LOG_LEVEL ??= 'error';
    const data = mkdtempSync(join(tmpdir(), 'mnme-demo-'));
    process.once('exit', () => rmSync(data, { recursive: true, force: true, maxRetries: 3 }));
    const [{ startDev }, { tellStory }] = await Promise.all([import('../../server/dev/dev.js'), import('./story.js')]);
    await stayUp(
      () => startDev({ data }),
      async (dev) => {
        // An interrupted story has not held.
        process.exitCode = EXIT.failed;
        await tellStory(dev);
        process.exitCode = EXIT.ok;
        const staysUp = process.stdout.isTTY && process.stdin.isTTY;
        console.log(`\n${nextSteps(dev, staysUp)}`);
        if (staysUp) await FOREVER;
      },
    );
  });
}
