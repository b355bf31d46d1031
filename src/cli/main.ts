#!/usr/bin/env node
import { Command } from 'commander';
import { readFileSync } from 'node:fs';
import { messageOf, printable } from '../core/text.js';
import { baselineCommand, driftCommand } from './client/drift.js';
import { fleetCommand } from './client/fleet.js';
import { listCommand, orderCommands, statusCommand } from './client/operations.js';
import { reportCommand } from './client/report.js';
import { rolloutCommand } from './client/rollout.js';
import { planCommand, scheduleCommand } from './client/schedule.js';
import { auditCommand, pauseCommand, raiseRulesCommand, resumeCommand } from './client/site.js';
import { takeCommand, takeOrderCommands } from './client/take.js';
import { watchCommand } from './client/watch.js';
import { demoCommand, devCommand } from './dev/commands.js';
import { doctorCommands } from './doctor/command.js';
import { EXIT, ExitError, refused } from './exit.js';
import { initCommand } from './init/command.js';
import { jsonText } from './json.js';
import { meshCommand } from './mesh/index.js';
import { nodesCommand } from './nodes.js';
import { rehearseCommand } from './rehearse/command.js';
import { serveCommand } from './serve.js';
import { simCommand } from './sim.js';

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};
const program = new Command('mnme').description('Maintenance and mesh supervision for GPU fleets').version(version);

const groups = {
  'Try it:': [demoCommand(), devCommand(), simCommand(), rehearseCommand()],
  'Ask for work:': [planCommand(), scheduleCommand(), rolloutCommand()],
  'Work by hand:': [takeCommand(), ...takeOrderCommands()],
  'Look:': [
    fleetCommand(),
    listCommand(),
    statusCommand(),
    watchCommand(),
    reportCommand(),
    nodesCommand(),
    driftCommand(),
    baselineCommand(),
    auditCommand(),
  ],
  'Step in:': [...orderCommands(), pauseCommand(), resumeCommand()],
  'Run it:': [initCommand(), serveCommand(), ...doctorCommands(), raiseRulesCommand(), meshCommand()],
};
for (const [heading, commands] of Object.entries(groups)) {
  for (const command of commands) program.addCommand(command.helpGroup(heading));
}

function exitWith({ code, message, exitCode }: ExitError): never {
  if (process.argv.includes('--json')) console.error(jsonText({ error: { code, message, exitCode } }));
  process.exit(exitCode);
}

/** Commander exits with 1 on a bad command line, which here means that an operation failed. */
function refuseBadUsage(command: Command): void {
  command.exitOverride(({ exitCode, message }) =>
    exitCode === 0 ? process.exit(EXIT.ok) : exitWith(refused(message.replace(/^error: /, ''))),
  );
  command.commands.forEach(refuseBadUsage);
}
refuseBadUsage(program);

// The reader has had enough, as with `mnme nodes | head`.
process.stdout.on('error', (error: NodeJS.ErrnoException) =>
  process.exit(error.code === 'EPIPE' ? process.exitCode : EXIT.failed),
);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`mnme: ${printable(messageOf(error))}`);
  exitWith(error instanceof ExitError ? error : new ExitError(EXIT.failed, messageOf(error)));
}
