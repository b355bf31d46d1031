// A site's check whose verdicts a test gives.
import { startProgram } from '../../src/sim/program.js';

/** `faultOf(node, operationId)` says why a node fails, if it does, and may take its time. */
export async function startCheck(faultOf, name = 'burn-in') {
  /** Every run that has begun. One that was cut off has no `endedAt`. */
  const runs = [];
  const program = await startProgram(async ({ operationId, nodes }, _, signal) => {
    const run = { operationId, nodes, startedAt: Date.now(), endedAt: undefined, passed: [], isOpen: true };
    runs.push(run);
    signal.addEventListener('abort', () => (run.isOpen = false));
    const faults = await Promise.all(nodes.map((node) => faultOf(node, operationId)));
    signal.throwIfAborted();
    const verdicts = nodes.map(({ id }, at) => ({ id, ok: !faults[at], detail: faults[at] || undefined }));
    Object.assign(run, { endedAt: Date.now(), passed: verdicts.filter(({ ok }) => ok).map(({ id }) => id) });
    return { nodes: verdicts };
  });
  return { config: { name, run: program.run }, runs, stop: program.close };
}
