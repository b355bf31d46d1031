import { createInterface } from 'node:readline/promises';
import { EXIT, ExitError } from '../exit.js';

/** Shows what is about to happen, and asks. A script has nobody to ask, so it must say `--yes`. */
export async function confirm(yes: boolean | undefined, describe: () => Promise<string>): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw new ExitError(EXIT.refused, 'there is no terminal to ask at; add --yes');
  console.error(await describe());
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question('\nGo ahead? [y/N] ').catch(() => '');
  terminal.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new ExitError(EXIT.cancelled, 'nothing was scheduled');
}
