#!/usr/bin/env node
import { Command } from 'commander';
import { messageOf, printable } from '../core/text.js';
import { simCommand } from './sim.js';
import { nodesCommand } from './nodes.js';
import { meshCommand } from './mesh/index.js';

const program = new Command('mnme').description('Maintenance and mesh supervision for GPU fleets');
program.addCommand(simCommand());
program.addCommand(nodesCommand());
program.addCommand(meshCommand());

try {
  await program.parseAsync();
} catch (error) {
  console.error(`mnme: ${printable(messageOf(error))}`);
  process.exit(1);
}
