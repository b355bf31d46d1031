#!/usr/bin/env node
import type { Command } from 'commander';
import { messageOf, printable } from '../core/text.js';
import { EXIT, ExitError, refused } from './exit.js';
import { jsonText } from './json.js';
import { createProgram } from './program.js';

const program = await createProgram(process.argv[2]);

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
