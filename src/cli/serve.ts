import { setFlagsFromString } from 'node:v8';
import { Command, InvalidArgumentError, Option } from 'commander';
import { DEFAULT_API } from '../config/defaults.js';
import { address, hostAndPort } from './options.js';
import { FOREVER, stayUp } from './stay-up.js';

interface ServeFlags {
  site: string;
  temporal: string;
  namespace: string;
  data?: string;
  listen: { host: string; port: number };
  metrics?: { host: string; port: number };
  web?: { host: string; port: number };
  temporalUi?: string;
  role: 'api' | 'worker' | 'both';
  adoptSite?: boolean;
}

export function serveCommand(): Command {
  return new Command('serve')
    .description('run the API and a worker against an existing Temporal; any number may run')
    .requiredOption('--site <file>', 'the site file')
    .option('--temporal <host:port>', "Temporal's address", address, '127.0.0.1:7233')
    .option('--namespace <name>', "Temporal's namespace", 'default')
    .option(
      '--data <folder>',
      "where the record is kept, unless the site file has store (default: the user's state folder)",
    )
    .addOption(
      new Option('--listen <host:port>', "the API's address")
        .argParser(hostAndPort)
        .default(DEFAULT_API, '127.0.0.1:7070'),
    )
    .addOption(new Option('--role <role>', 'what this process runs').choices(['api', 'worker', 'both']).default('both'))
    .option('--metrics <host:port>', 'serve Prometheus metrics there, at /metrics', hostAndPort)
    .option('--web <host:port>', 'serve the fleet page there', hostAndPort)
    .option('--temporal-ui <url>', "where a browser finds Temporal's Web UI, for the fleet page's links", webAddress)
    .addOption(adoptSiteOption())
    .action(async ({ role, listen, ...flags }: ServeFlags) => {
      // On a large host V8 lets a heap grow fourfold between collections, and lets 64 MiB of new objects pile up
      // with the buffers that they hold. A worker has several heaps.
      setFlagsFromString('--heap-growing-percent=40 --max-semi-space-size=16 --minor-gc-task-trigger=20');
      const [{ startService }, { log }] = await Promise.all([
        import('../server/service.js'),
        import('../drivers/log.js'),
      ]);
      await stayUp(
        () => startService({ ...flags, listen: role === 'worker' ? undefined : listen, worker: role !== 'api' }),
        ({ apiAddress, metricsUrl, webUrl }) => {
          log.info({ role, api: apiAddress, metrics: metricsUrl, web: webUrl, temporal: flags.temporal }, 'serving');
          for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
            process.once(signal, () => log.info({ signal }, 'stopping'));
          return FOREVER;
        },
      );
    });
}

export function adoptSiteOption(): Option {
  return new Option('--adopt-site', 'give the namespace to this site although it belongs to another; it is audited');
}

function webAddress(value: string): string {
  if (/^https?:\/\/[^?#@]+$/.test(value) && URL.canParse(value)) return value;
  throw new InvalidArgumentError('expected an address such as https://temporal.example.com');
}
