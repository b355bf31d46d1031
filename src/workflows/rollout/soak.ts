import { recordSoak } from '../../core/rollout/decide.js';
import type { RolloutInput } from '../../core/rollout/input.js';
import { isOpen, type RolloutRecord } from '../../core/rollout/record.js';
import type { Soak } from '../../core/rollout/soak.js';
import { runInterruptibly } from '../calls.js';
import { activities, cutAtExpiry, tracked, WATCH_MS } from './calls.js';
import { showState } from './orders.js';

/** Returns when the soak has passed, a node has fallen sick, an order has come or there is something new to say. */
export async function watchSoak(
  input: RolloutInput,
  record: RolloutRecord,
  soak: Soak,
  mustHandOver: () => boolean,
): Promise<void> {
  soak.until ??= Date.now() + (input.pace.soakMs ?? 0);
  showState(input, record);
  const forMs = cutAtExpiry(input, WATCH_MS);
  const steps = activities(record.wave === 0 ? 'Soak the canary' : `Soak wave ${record.wave}`, forMs);
  const seen = await runInterruptibly(
    () => record.stop !== undefined || mustHandOver(),
    () => steps.watchSoak(input.id, tracked(record, isOpen), forMs),
  );
  if (seen) recordSoak(input, record, seen, seen.news);
}
