// Workers that start with a stale site file, with a wrong clock, or for another site (P13).
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse, stringify } from 'yaml';
import { HOUR } from '../../src/core/time.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { startCheck } from '../support/check.js';
import { wrongClock } from '../support/clock.js';
import { SMALL_RACK, writeSiteFile } from '../support/stack.js';
import type { Dice } from './dice.js';
import { startServe } from './processes.js';
import type { Rig } from './rig.js';

export async function startOneSite(dir: string) {
  /** The stale site file lacks it. */
  const newCheck = await startCheck(() => undefined, 'new');
  const staleFile = join(dir, 'stale.yaml');
  const writeStaleCopy = (siteFile: string) => {
    const site = parse(readFileSync(siteFile, 'utf8'));
    writeFileSync(staleFile, stringify({ ...site, checks: site.checks.filter(({ name }) => name !== 'new') }));
    return staleFile;
  };

  // Its racks have the same names, so a request for one would find nodes there. Its BMCs have other addresses.
  const other = await startSimulatedSite({ racks: 12, shape: SMALL_RACK, tenancy: 0 });
  for (const node of other.racks.flatMap(({ nodes }) => nodes)) Object.assign(node, { serial: node.serial + 10_000 });
  mkdirSync(join(dir, 'other'));
  const otherFile = writeSiteFile(join(dir, 'other'), other);
  return { newCheck, staleFile, writeStaleCopy, other, otherFile, stop: () => (newCheck.stop(), other.close()) };
}

export function restartStale({ daemons, oneSite }: Rig, dice: Dice) {
  return daemons.workers[0].restartWith({ siteFile: oneSite.staleFile }, () => sleep(dice.between(10_000, 20_000)));
}

/** By either clock, the freeze that is declared meanwhile does not hold. */
export function restartWithWrongClock({ daemons, dir, calendar }: Rig, dice: Dice) {
  const { env } = wrongClock(dir, dice.pick([-2 * HOUR, 72 * HOUR]));
  return daemons.workers.at(-1).restartWith({ env }, () => sleep(3000).then(() => calendar.closeFor(9000)));
}

/** It should refuse to start. If it does not, it gets time to do harm. */
export async function startStranger({ dir, oneSite, temporalAddress, count }: Rig) {
  const args = ['--site', oneSite.otherFile, '--temporal', temporalAddress, '--role', 'worker'];
  try {
    const child = await startServe(dir, 'stranger', args);
    await sleep(15_000);
    if (child.kill('SIGKILL')) await once(child, 'exit');
  } catch (error) {
    if (String(error).includes('--adopt-site')) count("another site's worker was refused");
  }
}

export function* judgeOtherSite({ oneSite }: Rig) {
  for (const { type, node } of oneSite.other.record.filter(({ type }) => type === 'mutation' || type === 'mark-placed'))
    yield { rule: 'P13', message: `${type} on ${node} of the other site` };
}
