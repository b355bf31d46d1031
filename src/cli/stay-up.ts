import { setTimeout as sleep } from 'node:timers/promises';

/** A call to RMS that is on its way gets this long to come back, so that its job's id is not lost. */
const STOP_MS = 40_000;

/**
 * Starts something and runs it until `work` is done, it dies, or the process is told to stop. Then it is stopped in good
 * order, and the process exits. A second signal, or one during the start, exits at once, which ends our children too.
 */
export async function stayUp<Thing extends { running: Promise<unknown>; stop(): Promise<void> }>(
  start: () => Promise<Thing>,
  work: (thing: Thing) => Promise<unknown>,
): Promise<never> {
  let onSignal = (): void => process.exit(130);
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => onSignal());
  const thing = await start();

  const signalled = new Promise<void>((resolve) => {
    onSignal = () => {
      // Under npm, one Ctrl-C arrives twice: from the terminal, and passed on.
      const firstAt = Date.now();
      onSignal = () => void (Date.now() - firstAt > 500 && process.exit(130));
      resolve();
    };
  });
  try {
    await Promise.race([work(thing), signalled, thing.running]);
  } finally {
    await Promise.race([thing.stop(), sleep(STOP_MS)]);
  }
  process.exit();
}

export const FOREVER: Promise<never> = new Promise(() => undefined);
