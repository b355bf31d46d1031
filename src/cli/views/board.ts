import logUpdate from 'log-update';
import type { MultiNodeMaintenanceStatus } from '../../client/index.js';
import { clip } from '../../core/text.js';
import { paintState, reasonOf, stateOf } from './style.js';

/** Live progress of a few named operations: redrawn in place at a terminal, a line for each change otherwise. */
export class Board {
  private readonly rows = new Map<string, { text: string; revision: number }>();
  private closed = false;

  print(text: string): void {
    if (process.stdout.isTTY) logUpdate.clear();
    console.log(text);
    this.draw();
  }

  /** `ids` lets a reason name another operation as the board does. */
  show(name: string, status: MultiNodeMaintenanceStatus, ids: ReadonlyMap<string, string>): void {
    const state = stateOf(status);
    const named = [...ids].reduce((text, [other, id]) => text.replaceAll(id, `"${other}"`), reasonOf(status));
    const reason = named
      .replace(/\b([a-z]{2}100[a-z]{2}\w{4})\w{48}\b/g, '$1…')
      .replace(/\b([\da-f]{8})-[\da-f-]{27}\b/g, '$1…')
      .replace(/[;,] (it \w+( \w+)? at|until) \d{4}-.*$/, '');
    const text = `   ${name.padEnd(7)} ${paintState(state, state.padEnd(12))} ${clip(reason, (process.stdout.columns || 140) - 25)}`;
    const revision = parseInt(status.status?.version.slice(1) ?? '');
    const shown = this.rows.get(name);
    if (this.closed || text === shown?.text || revision < (shown?.revision ?? 0)) return;
    this.rows.set(name, { text, revision });
    if (process.stdout.isTTY) this.draw();
    else console.log(text);
  }

  close(): void {
    this.closed = true;
    if (process.stdout.isTTY) logUpdate.done();
  }

  private draw(): void {
    if (process.stdout.isTTY && this.rows.size > 0)
      logUpdate(['', ...[...this.rows.values()].map(({ text }) => text)].join('\n'));
  }
}
