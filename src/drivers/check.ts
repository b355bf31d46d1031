import type { CheckedNode, CheckOutline } from '../core/operation/checks.js';
import type { Note } from '../core/site/guarding.js';
import type { RunOptions } from './run-program.js';
import { runTethered } from './run-tethered.js';
import { failuresIn } from './verdicts.js';

export interface CheckSettings extends CheckOutline {
  /** The program and its arguments. */
  run: string[];
}

export interface Check extends CheckOutline {
  /** Resolves to the nodes that have failed, each with why. */
  run(operationId: string, nodes: readonly CheckedNode[], signal: AbortSignal): Promise<Note[]>;
}

const OUTPUT_MIB_MAX = 16;

/** One of the site's own programs, which proves nodes before they return. */
export function createCheck(settings: CheckSettings, place: Pick<RunOptions, 'cwd' | 'env'>): Check {
  const { name, timeoutMs } = settings;
  const [program = '', ...args] = settings.run;
  return {
    name,
    timeoutMs,
    async run(operationId, nodes, signal) {
      const input = `${JSON.stringify({ operationId, nodes })}\n`;
      const options = { ...place, input, timeoutMs, signal, outputMibMax: OUTPUT_MIB_MAX };
      return failuresIn(await runTethered(program, args, options), nodes);
    },
  };
}
