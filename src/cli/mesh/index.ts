import { Command, InvalidArgumentError, Option } from 'commander';
import parseDuration from 'parse-duration';
import { OUTAGE_REASON_LENGTH } from '../../core/mesh/commands.js';
import { nonEmpty, repeated } from '../options.js';
import type * as actions from './actions.js';

/** Everything past parsing is loaded on use, so that `mnme --help` starts at once. */
function lazily(name: keyof typeof actions): (this: Command) => Promise<void> {
  return async function () {
    await (await import('./actions.js'))[name](this.opts<actions.MeshOptions>(), this.args);
  };
}

function secondsOption(flags: string, description: string, fallback: number, least: number, most: number): Option {
  return new Option(flags, description).default(fallback).argParser((text) => {
    if (/^\d+(\.\d+)?$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Expected a number of seconds from ${least} to ${most}.`);
  });
}

function duration(text: string): number {
  const milliseconds = /^(\d{1,6}(\.\d+)?[smhd])+$/i.test(text) && parseDuration(text);
  if (milliseconds) return milliseconds;
  throw new InvalidArgumentError('Expected a duration such as 90s, 20m or 1h30m.');
}

function outageReason(text: string): string {
  if (text.length <= OUTAGE_REASON_LENGTH) return nonEmpty(text);
  throw new InvalidArgumentError(`It may have ${OUTAGE_REASON_LENGTH} characters.`);
}

export function meshCommand(): Command {
  const mesh = new Command('mesh').description('supervise the ranks of a RoCE inference mesh');
  const command = (name: Exclude<keyof typeof actions, 'demo'>, description: string): Command =>
    mesh
      .command(name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`))
      .description(description)
      .option('--config <file>', "a rank's service config", '/etc/mnme/mesh.json')
      .action(lazily(name));
  const timeout = (): Option => secondsOption('--timeout <seconds>', 'how long to wait for the gate', 60, 0, 900);

  command('init', "write this rank's service config from what the host has")
    .argument('[command...]', 'the model, if it is a plain command; put -- before it')
    .requiredOption('--ranks <addresses>', "every rank's management address, in rank order, with commas between")
    .option('--name <name>', 'a name for the mesh, the same on every rank', 'mesh')
    .option('--unit <service>', 'the model, if it is a systemd service', nonEmpty)
    .option('--container <name>', 'the model, if it is a Docker container', nonEmpty)
    .option('--port <netdev>', 'watch only this RoCE port (repeatable)', repeated);
  command('run', "run this rank's agent");
  command('check', "check this rank's files and host, and change nothing").option('--json', 'print JSON');
  command('status', "show each rank's phase, latches and time left")
    .option('--json', 'print JSON')
    .option('--check', 'exit 1 if anything is amiss, and 3 if the mesh is held for maintenance');
  command('gate', 'wait until a model may start; exit 1 if it may not').addOption(timeout());
  command('start', 'pass the gate, and start the model on every rank').addOption(timeout());
  command('stop', 'stop the model on every rank, leaving the mesh armed').option(
    '--reachable',
    'stop it on the ranks that answer, although some do not',
  );
  command('expectOutage', 'lengthen the grace once, for a planned outage of the management network')
    .option('--for <duration>', 'how long from now the outage may last, such as 20m', duration)
    .option('--reason <text>', 'what is going on', outageReason)
    .addOption(new Option('--cancel', 'call the planned outage off').conflicts(['for', 'reason']));
  command('recover', 'start a failed mesh anew, and wait for the gate').addOption(timeout());
  command('release', 'take off a maintenance mark that a forced release could not reach')
    .requiredOption('--operation <id>', 'the operation whose mark it is')
    .addOption(timeout());
  command('cleanup', 'stop the model and remove the forwarding that a killed agent left on this rank');
  mesh
    .command('demo')
    .description('show outages and a fabric fault on a simulated ring; needs no root')
    .addOption(secondsOption('--grace <seconds>', 'the grace', 6, 2, 300))
    .action(lazily('demo'));
  return mesh;
}
