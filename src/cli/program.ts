import { Command } from 'commander';
import { readFileSync } from 'node:fs';
import { baselineCommand, driftCommand } from './client/drift.js';
import { fleetCommand } from './client/fleet.js';
import { nodeCommand } from './client/node.js';
import { listCommand, orderCommands, statusCommand } from './client/operations.js';
import { retirementCommands, remediationCommand } from './client/remediation.js';
import { reportCommand } from './client/report.js';
import { rolloutCommand } from './client/rollout.js';
import { planCommand, scheduleCommand } from './client/schedule.js';
import { auditCommand, dropCheckCommand, pauseCommand, resumeCommand } from './client/site.js';
import { takeCommand, takeOrderCommands } from './client/take.js';
import { watchCommand } from './client/watch.js';
import { demoCommand, devCommand } from './dev/commands.js';
import { doctorCommands } from './doctor/command.js';
import { addExamples } from './examples.js';
import { refused } from './exit.js';
import { initCommand } from './init/command.js';
import { loginCommand } from './login.js';
import { meshCommand } from './mesh/index.js';
import { nodesCommand } from './nodes.js';
import { rehearseCommand } from './rehearse/command.js';
import { serveCommand } from './serve.js';
import { simCommand } from './sim.js';

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

/** Every command, in the groups of `mnme --help`. */
export function createProgram(): Command {
  const program = new Command('mnme').description('Maintenance and mesh supervision for GPU fleets').version(version);

  const groups = {
    'Try it:': [demoCommand(), devCommand(), simCommand(), rehearseCommand()],
    'Ask for work:': [planCommand(), scheduleCommand(), rolloutCommand()],
    'Work by hand:': [takeCommand(), ...takeOrderCommands(), ...retirementCommands()],
    'Look:': [
      fleetCommand(),
      listCommand(),
      statusCommand(),
      watchCommand(),
      reportCommand(),
      nodesCommand(),
      nodeCommand(),
      driftCommand(),
      baselineCommand(),
      remediationCommand(),
      auditCommand(),
    ],
    'Step in:': [...orderCommands(), pauseCommand(), resumeCommand(), dropCheckCommand()],
    'Run it:': [initCommand(), loginCommand(), serveCommand(), ...doctorCommands(), meshCommand()],
  };
  for (const [heading, commands] of Object.entries(groups)) {
    for (const command of commands) program.addCommand(command.helpGroup(heading));
  }
  addExamples(program);
  program.hook('preAction', (_, command) => refuseBlanks(command));
  return program;
}

/** A command that mnme suggests has "..." where a person must say something. */
function refuseBlanks(command: Command): void {
  const given = [...command.args, ...Object.values(command.optsWithGlobals())];
  if (given.some((value) => value === '...' || value === '…')) throw refused('put your own words in place of "..."');
}
