// Writes docs/commands.md from the commands themselves. With --check, it fails if that page is out of date.
import { readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { createProgram } from '../dist/cli/program.js';

const PAGE = 'docs/commands.md';
const COMMON = ['--json', '--api', '--ca', '--cert', '--key'];
const program = await createProgram();
const below = (parent, path) =>
  parent.commands.flatMap((command) => {
    const name = `${path} ${command.name()}`;
    return [{ name, command }, ...below(command, name)];
  });

/** A flag that means the same for several commands is described once. */
const described = new Set();
const sections = below(program, 'mnme').map(({ name, command }) => {
  const options = command.options.filter(({ long, hidden }) => !hidden && !COMMON.includes(long));
  const known = options.filter(({ flags, description }) => described.has(flags + description));
  const rows = options
    .filter((option) => !known.includes(option))
    .map(
      (option) => `- \`${option.flags}\`: ${command.createHelp().optionDescription(option).replace(/[*_<]/g, '\\$&')}`,
    );
  for (const { flags, description } of options) described.add(flags + description);
  const usage = command.registeredArguments.map((one) =>
    one.required ? ` ${one.name().toUpperCase()}` : ` [${one.name().toUpperCase()}]`,
  );
  const also =
    known.length > 0
      ? ` It ${rows.length > 0 ? 'also ' : ''}takes ${known.map(({ long }) => `\`${long}\``).join(', ')}, as above.`
      : '';
  const purpose = command.description().replace(/^./, (first) => first.toUpperCase());
  return `## ${name}${usage.join('')}\n\n${purpose}.${also}\n\n${rows.join('\n')}`;
});
const head = `# Every command

This page is generated from the commands by \`node scripts/commands.js\`. [The command line](cli.md) explains how to name nodes, connect and read exit codes.`;
const text = await format([head, ...sections].join('\n\n'), { ...(await resolveConfig(PAGE)), filepath: PAGE });

if (!process.argv.includes('--check')) writeFileSync(PAGE, text);
else if (readFileSync(PAGE, 'utf8') !== text) throw new Error(`${PAGE} is out of date; run node scripts/commands.js`);
