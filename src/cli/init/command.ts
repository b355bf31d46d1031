import { Command, InvalidArgumentError, Option } from 'commander';
import { NODE_KINDS } from '../../core/site/node.js';
import { address } from '../options.js';
import type { InitOptions } from './init.js';

export function initCommand(): Command {
  return new Command('init')
    .description('write a first site file from the files that you have, and list what is still missing')
    .requiredOption('--inventory <file>', "a table of nodes, such as NetBox's export of devices")
    .option('--topology <file>', "Slurm's topology.conf, for the NVLink domains")
    .option(
      '--kind <role=kind>',
      'what a role of the table is: compute, switch, power_shelf or ignore (repeatable)',
      role,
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

function role(text: string, earlier: InitOptions['kind'] = {}): InitOptions['kind'] {
  const [, name, written] = /^(.+)=(\w+)$/.exec(text) ?? [];
  const kind = [...NODE_KINDS, 'ignore' as const].find((known) => known === written);
  if (!name || !kind) throw new InvalidArgumentError('Expected ROLE=KIND, such as "GPU Server=compute".');
  return { ...earlier, [name]: kind };
}
