import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command } from 'commander';
import type { DevOptions } from '../../server/dev/dev.js';
import { EXIT } from '../exit.js';
import { hostAndPort, wholeNumber } from '../options.js';
import { adoptSiteOption } from '../serve.js';
import { FOREVER, stayUp } from '../stay-up.js';
import { nextSteps } from './next-steps.js';

function withPorts(command: Command): Command {
  const port = wholeNumber(0, 65_535);
  return command
    .option('--api-port <port>', "the API's port, or 0 for any free one (default: 7070 if it is free)", port)
    .option('--temporal-port <port>', "Temporal's port (default: 7233 if it is free)", port)
    .option('--ui-port <port>', "the port of Temporal's Web UI (default: 8233 if it is free)", port)
    .option('--web-port <port>', "the fleet page's port (default: 7080 if it is free)", port);
}

export function devCommand(): Command {
  return withPorts(new Command('dev'))
    .description('run an embedded Temporal with its Web UI, a worker, the API and the fleet page, on loopback')
    .option('--site <file>', 'the site file (default: a simulated site)')
    .option('--data <folder>', 'where the database is kept', '.mnme')
    .option('--trust-local-users', 'let every user of this host reach the embedded Temporal, and so change anything')
    .option('--metrics <host:port>', 'serve Prometheus metrics there, at /metrics', hostAndPort)
    .addOption(adoptSiteOption())
    .action(async (options: DevOptions) => {
      const { startDev } = await import('../../server/dev/dev.js');
      await stayUp(
        () => startDev({ ...options, data: resolve(options.data) }),
        (dev) => {
          console.log(nextSteps(dev, true));
          return FOREVER;
        },
      );
    });
}

export function demoCommand(): Command {
  const command = withPorts(new Command('demo')).description('run a short story on a simulated site');
  return command.action(async (ports: Omit<DevOptions, 'data'>) => {
    // The story is the output.
    process.env.MNME_LOG_LEVEL ??= 'error';
    const data = mkdtempSync(join(tmpdir(), 'mnme-demo-'));
    // So that what its installs leave goes with it.
    process.env.TMPDIR = data;
    process.once('exit', () => rmSync(data, { recursive: true, force: true, maxRetries: 3 }));
    const [{ startDev }, { tellStory }] = await Promise.all([import('../../server/dev/dev.js'), import('./story.js')]);
    await stayUp(
      () => startDev({ ...ports, data, record: data }),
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
