import { Command, InvalidArgumentError, Option } from 'commander';
import { NODE_KINDS } from '../../core/site/node.js';
import { address } from '../options.js';
import type { InitOptions } from './init.js';

export function initCommand(): Command {
  return new Command('init')
    .description('write a first site file from the files that you have, and list what is still missing')
    .requiredOption('--inventory <file>', "a table of nodes, such as NetBox's export of devices")
    .option('--topology <file>', "Slurm's topology.conf or topology.yaml, for the NVLink domains")
    .option(
      '--kind <role=kind>',
      'what a role of the table is: compute, switch, power_shelf or ignore (repeatable)',
      perRole('compute', (value) => [...NODE_KINDS, 'ignore'].find((kind) => kind === value)),
    )
    .option(
      '--updater <role=updater>',
      'what updates the nodes of a role: rms or redfish (repeatable)',
      perRole('redfish', (value) => ['rms', 'redfish'].find((name) => name === value)),
    )
    .option(
      '--gpus <role=number>',
      'how many GPUs each node of a role has (repeatable)',
      perRole('8', (value) => (/^\d{1,3}$/.test(value) ? Number(value) : undefined)),
    )
    .option('--rms <host:port>', "RMS's address", address)
    .addOption(
      new Option('--guard <kind>', 'what places work on the nodes (default: slurm, with --topology)').choices([
        'slurm',
        'kubernetes',
      ]),
    )
    .option('-o, --output <file>', 'the site file to write, which must not exist', 'site.yaml')
    .action(async (options: InitOptions) => console.log(await (await import('./init.js')).init(options)));
}

/** A parser for a repeatable flag that says something of one role. */
function perRole<T>(
  example: string,
  parse: (value: string) => T | undefined,
): (text: string, earlier?: Record<string, T>) => Record<string, T> {
  return (text, earlier) => {
    const [, name, written = ''] = /^(.+)=(\w+)$/.exec(text) ?? [];
    const value = parse(written);
    if (!name || value === undefined)
      throw new InvalidArgumentError(`Expected a role and its value, such as "GPU Server=${example}".`);
    return { ...earlier, [name]: value };
  };
}
