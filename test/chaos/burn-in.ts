import { setTimeout as sleep } from 'node:timers/promises';
import { startCheck } from '../support/check.js';

const CHECK_MS = 300;

/** The site's check. */
export async function startBurnIn() {
  const doomed = new Set<string>();
  const check = await startCheck(({ id }) => sleep(CHECK_MS).then(() => doomed.delete(id) && 'it is too slow'));
  return { ...check, failOnce: (id: string) => void doomed.add(id) };
}
