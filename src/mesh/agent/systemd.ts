import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { messageOf } from '../../core/text.js';
import type { Host } from './host.js';

/**
 * Tells systemd that the agent is ready, then feeds its watchdog until `signal` aborts. It waits for no probe: those
 * have time limits of their own. Node cannot write to a Unix datagram socket, so `systemd-notify` does.
 */
export async function notifySystemd(host: Host, status: () => string, log: Logger, signal: AbortSignal): Promise<void> {
  if (!process.env.NOTIFY_SOCKET) return;
  const intervalMs = Number(process.env.WATCHDOG_USEC ?? 15e6) / 1000 / 5;
  while (!signal.aborted) {
    await host
      .run(['systemd-notify', '--ready', `--status=${status()}`, 'WATCHDOG=1'], intervalMs)
      .catch((error) => log.warn(`cannot notify systemd: ${messageOf(error)}`));
    await sleep(intervalMs, undefined, { signal }).catch(() => undefined);
  }
}
