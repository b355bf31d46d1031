import logUpdate from 'log-update';
import { shortenIds } from '../../core/text.js';
import { paintState } from './style.js';

/** Live progress of a few named things: redrawn in place at a terminal, a line for each change otherwise. */
export class Board {
  private readonly rows = new Map<string, string>();

  print(text: string): void {
    if (process.stdout.isTTY) logUpdate.clear();
    console.log(shortenIds(text));
    this.draw();
  }

  /** The state gives the words their colour. */
  show(name: string, state: string, words: string): void {
    const text = `   ${name.padEnd(20)} ${paintState(state, words)}`;
    if (text === this.rows.get(name)) return;
    this.rows.set(name, text);
    if (process.stdout.isTTY) this.draw();
    else if (state !== 'Scheduled') console.log(text);
  }

  close(): void {
    if (process.stdout.isTTY) logUpdate.done();
    this.rows.clear();
  }

  private draw(): void {
    if (process.stdout.isTTY && this.rows.size > 0) logUpdate(['', ...this.rows.values()].join('\n'));
  }
}
