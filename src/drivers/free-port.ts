import getPort, { portNumbers } from 'get-port';
import { randomInt } from 'node:crypto';

/**
 * A port for a server that has yet to start: the wanted one, if it is free. Any other is below the range that the kernel
 * hands out, where any connection could take it first.
 */
export function freePort(wanted?: number, host = '127.0.0.1'): Promise<number> {
  const first = randomInt(20_000, 32_000);
  return getPort({ host, port: [...(wanted ? [wanted] : []), ...portNumbers(first, first + 100)] });
}
