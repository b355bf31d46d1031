import { setMaxListeners } from 'node:events';
import type { Client } from '@temporalio/client';

export interface Attempts {
  /** Its calls to Temporal end at the deadline, or when the attempts are stopped. */
  make<T>(work: () => Promise<T>): Promise<T>;
  stopped: AbortSignal;
  stop(): void;
}

/** For a loop that runs as long as its process does. */
export function createAttempts(temporal: Client, answerMs: number): Attempts {
  const stopping = new AbortController();
  // The SDK never removes its listeners from a signal, so each attempt has one of its own.
  const underWay = new Set<AbortController>();
  return {
    stopped: stopping.signal,
    stop: () => [stopping, ...underWay].forEach((controller) => controller.abort()),
    async make(work) {
      stopping.signal.throwIfAborted();
      const own = new AbortController();
      setMaxListeners(0, own.signal);
      underWay.add(own);
      return temporal
        .withAbortSignal(own.signal, () => temporal.withDeadline(Date.now() + answerMs, work))
        .finally(() => underWay.delete(own));
    },
  };
}
