import { countRoundAsFailed } from '../../core/operation/apply.js';
import { isForced } from '../../core/operation/operation.js';
import type { NodeRecord } from '../../core/operation/record.js';
import { expectedHealthy, holdFaultyNodes, recordHealthSeen } from '../../core/operation/release.js';
import { keepLooking } from '../calls.js';
import { OperationRun } from './run.js';

/** Waits for changed nodes to boot and look well, and holds those that do not. `onRecovered` gets the early ones. */
export async function waitForHealth(
  run: OperationRun,
  onRecovered?: (nodes: NodeRecord[]) => Promise<void>,
): Promise<void> {
  const { op } = run;
  if (!op.record.touched || expectedHealthy(op).length === 0) return;
  const deadline = Date.now() + op.input.timings.returnTimeoutMs;
  const looks = keepLooking('lookAtHealth', {
    summary: 'Wait for the nodes to be healthy',
    input: () => ({
      ref: run.ref,
      remedy: op.input.work.remedy,
      nodes: expectedHealthy(op).map(({ id, kind, hostname, knownAlerts, oldBoots }) => ({
        id,
        kind,
        hostname,
        knownAlerts,
        oldBoots,
      })),
    }),
    pollMs: op.input.timings.guardPollMs,
    deadline: () => deadline,
    interrupted: () => isForced(op),
  });
  for await (const seen of looks) {
    const recovered = run.apply(recordHealthSeen, seen, deadline);
    if (recovered === 'sick' && run.has('count-sick-nodes-as-failures')) run.apply(countRoundAsFailed);
    if (typeof recovered === 'string') break;
    await onRecovered?.(recovered);
  }
  run.apply(holdFaultyNodes);
}
