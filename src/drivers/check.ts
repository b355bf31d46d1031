import { resolve } from 'node:path';
import { failuresIn } from '../core/operation/verdicts.js';
import { outlineOf, type CheckedNode, type CheckOutline } from '../core/operation/checks.js';
import type { Note } from '../core/site/guarding.js';
import type { Guard } from './guards/guard.js';
import { traysAmong } from './guards/names.js';
import type { RunOptions } from './run-program.js';
import { runTethered } from './run-tethered.js';

/** `run` is a program and its arguments, and `sbatch` the path of a Slurm job's script. */
export type CheckSettings = CheckOutline & ({ run: string[] } | { sbatch: string });

export interface Check extends CheckOutline {
  /** Resolves to the nodes that have failed, each with why. */
  run(
    operationId: string,
    nodes: readonly CheckedNode[],
    signal: AbortSignal,
    guards?: readonly Guard[],
  ): Promise<Note[]>;
}

const OUTPUT_MIB_MAX = 16;

/** One of the site's own programs or jobs, which proves nodes before they return. */
export function createCheck(settings: CheckSettings, place: Pick<RunOptions, 'cwd' | 'env'>): Check {
  const { timeoutMs } = settings;
  return {
    ...outlineOf(settings),
    async run(operationId, nodes, signal, guards = []) {
      if ('sbatch' in settings) {
        const job = { script: resolve(place.cwd ?? '', settings.sbatch), cwd: place.cwd, timeoutMs };
        const runJob = guards.find((guard) => guard.runJob)?.runJob;
        if (!runJob) throw new Error('it is a Slurm job, and this worker has no slurm guard');
        return runJob(operationId, traysAmong(nodes), job, signal);
      }
      const [program = '', ...args] = settings.run;
      const input = `${JSON.stringify({ operationId, nodes: nodes.map(({ domain, drainReason, ...told }) => told) })}\n`;
      const options = { ...place, input, timeoutMs, signal, outputMibMax: OUTPUT_MIB_MAX };
      return failuresIn(await runTethered(program, args, options), nodes);
    },
  };
}
