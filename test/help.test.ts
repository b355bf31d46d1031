import { expect, test } from 'vitest';
import { EXAMPLES } from '../src/cli/examples.js';
import { createProgram } from '../src/cli/program.js';

const commandsOf = (parent, path = []) =>
  parent.commands.flatMap((command) => {
    const names = [...path, command.name()];
    return [[names.join(' '), command], ...commandsOf(command, names)];
  });

test('every command has an example', async () => {
  const names = commandsOf(await createProgram()).map(([name]) => name);
  expect([...Object.keys(EXAMPLES), 'mesh'].sort()).toEqual(names.sort());
});

test.for(Object.entries(EXAMPLES).flatMap(([name, examples]) => examples.map((args) => [name, args])))(
  'mnme %s %s is understood',
  async ([name, args]) => {
    const program = await createProgram();
    const reached = [];
    for (const [path, command] of commandsOf(program)) command.exitOverride().action(() => void reached.push(path));
    await program.parseAsync(`${name} ${args}`.match(/"[^"]*"|\S+/g), { from: 'user' });
    expect(reached).toEqual([name]);
  },
);
