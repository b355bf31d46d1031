// Nothing reaches the site until its inventory has been seen to be the one that the namespace belongs to (P13).
import type { Client } from '@temporalio/client';
import { hostname, userInfo } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { readBinding, replaceBinding, type StoredBinding } from '../app/binding.js';
import { listOpenWork, readOpenWork } from '../app/open-work.js';
import type { SiteFile } from '../config/site-file.js';
import type { AuditEntry } from '../core/audit.js';
import { operationIdOf } from '../core/names.js';
import {
  bindTo,
  describeSite,
  objectionToAdopting,
  objectionToFirstSite,
  objectionToSite,
  WAYS_PAST_BINDING,
  type Binding,
  type SiteSeen,
} from '../core/site/binding.js';
import type { Topology } from '../core/site/topology.js';
import { messageOf } from '../core/text.js';
import { HOUR } from '../core/time.js';
import { siteTime } from '../drivers/clock.js';
import type { Inventory } from '../drivers/inventory/inventory.js';
import { log } from '../drivers/log.js';

/** A large site takes longer to read, and an inventory that is away may hang. The process then starts unverified. */
const START_WAIT_MS = 10_000;
const ROUND_MS = 5000;

class WrongSite extends Error {}

export interface BoundSite {
  /** It throws until the site is verified, and passes on every edit that it sees. */
  inventory: Inventory;
  isVerified(): boolean;
  /** Throws unless the site is verified. Once it is, this costs nothing. */
  verify(): Promise<void>;
  /** Rejects if this turns out to be another site than the namespace's. */
  lost: Promise<never>;
  stop(): Promise<void>;
}

export function sourceOf({ inventory, folder }: SiteFile): string {
  if ('nico' in inventory) return `NICo at ${inventory.nico.address}`;
  return `${'file' in inventory ? inventory.file : `the meshes in ${folder}`} on ${hostname()}`;
}

/** Binds the namespace, or checks its binding, and keeps that up with the inventory. It throws for another site. */
export async function keepBinding(
  temporal: Client,
  file: SiteFile,
  inventory: Inventory,
  mayAdopt = false,
): Promise<BoundSite> {
  const { namespace } = temporal.options;
  const seenIn = ({ nodes }: Topology): SiteSeen => ({ source: sourceOf(file), nodes: [...nodes.values()] });
  /** The last topology that was found to be the namespace's site, and what the namespace remembered then. */
  let agreed: { topology: Topology; machines: string } | undefined;
  let latest: { topology: Topology; at: number } | undefined;
  let refusal: WrongSite | undefined;
  let lose: (error: WrongSite) => void;
  const lost = new Promise<never>((_, reject) => (lose = reject));
  lost.catch(() => undefined);

  /** What the namespace is to remember, with the audit's entry for an adoption. */
  async function decide(stored: Binding | undefined, topology: Topology): Promise<[Binding, AuditEntry?]> {
    // Only an edit is passed on, or two processes whose inventories differ a little would take turns.
    const isAsAgreed = topology === agreed?.topology;
    if (stored && isAsAgreed && stored.machines === agreed?.machines) return [stored];
    const seen = seenIn(topology);
    if (!stored) {
      const objection = objectionToFirstSite(namespace, await readOpenWork(temporal), seen);
      if (objection) throw new WrongSite(objection);
      return [bindTo(seen)];
    }
    const wasOurs = (): boolean =>
      agreed !== undefined &&
      (agreed.machines === stored.machines || !objectionToSite(namespace, stored, seenIn(agreed.topology)));
    const objection = wasOurs() ? undefined : objectionToSite(namespace, stored, seen);
    if (!objection) {
      // A namespace that remembered no machine would take any site.
      const followed = isAsAgreed || seen.nodes.length === 0 ? stored : bindTo(seen, stored);
      return [followed.machines === stored.machines ? stored : followed];
    }
    if (agreed || !mayAdopt) throw new WrongSite(`${objection}. ${WAYS_PAST_BINDING}`);
    const obstacle = objectionToAdopting(objection, (await listOpenWork(temporal)).map(operationIdOf));
    if (obstacle) throw new WrongSite(obstacle);
    return [bindTo(seen), adoption(stored, seen)];
  }

  async function settle(topology: Topology): Promise<void> {
    for (let stored: StoredBinding | undefined; ;) {
      stored = await readBinding(temporal);
      const [binding, entry] = await decide(stored?.binding, topology);
      const isKept = binding === stored?.binding && !stored.hasEnded;
      if (!isKept && !(await replaceBinding(temporal, stored, binding, entry))) continue;
      if (entry) log.warn(entry.values, 'the namespace has adopted this site');
      agreed = { topology, machines: binding.machines };
      return;
    }
  }

  /** One at a time, and each with the newest topology. */
  let turn = Promise.resolve();
  function settleInTurn(isNeeded: () => boolean): Promise<void> {
    const next = turn.then(() => (refusal || !latest || !isNeeded() ? undefined : settle(latest.topology)));
    turn = next.catch((error: unknown) => {
      if (error instanceof WrongSite) lose((refusal = error));
    });
    return next;
  }

  const stopped = new AbortController();
  const complain = (error: unknown): void => {
    if (!stopped.signal.aborted && !refusal) log.warn(`cannot check the namespace's site: ${messageOf(error)}`);
  };

  async function topology(freshRacks?: readonly string[]): Promise<Topology> {
    const read = await inventory.topology(freshRacks);
    const isNews = read !== latest?.topology;
    latest = { topology: read, at: siteTime() };
    if (!agreed) await settleInTurn(() => !agreed);
    else if (isNews) settleInTurn(() => latest?.topology !== agreed?.topology).catch(complain);
    if (refusal) throw refusal;
    return read;
  }

  async function verify(): Promise<void> {
    if (refusal) throw refusal;
    if (agreed) return;
    await topology().catch((error: unknown) => {
      const why = `this process has not yet seen that it has the site of namespace ${namespace}: ${messageOf(error)}`;
      throw refusal ?? new Error(why);
    });
  }

  async function keep(): Promise<never> {
    for (;;) {
      await sleep(ROUND_MS, undefined, { signal: stopped.signal, ref: false });
      // Listing all of NICo is dear, and whatever work there is does it anyway.
      if (!agreed || !('nico' in file.inventory) || siteTime() - (latest?.at ?? 0) > HOUR)
        await topology().catch(() => undefined);
      if (!stopped.signal.aborted) await settleInTurn(() => true).catch(complain);
    }
  }

  const firstRead = inventory.topology().catch(() => undefined);
  if (mayAdopt || (await Promise.race([firstRead, sleep(START_WAIT_MS, undefined, { ref: false })]))) await verify();
  keep().catch(complain);
  return {
    inventory: { topology, health: (nodes) => verify().then(() => inventory.health(nodes)) },
    isVerified: () => agreed !== undefined && !refusal,
    verify,
    lost,
    async stop() {
      stopped.abort();
      await Promise.race([turn, sleep(ROUND_MS, undefined, { ref: false })]);
    },
  };
}

function adoption(before: Binding, seen: SiteSeen): AuditEntry {
  return {
    at: siteTime(),
    caller: { name: `user:${userName()}`, verified: true },
    action: 'adopt-site',
    values: { from: before.site, to: describeSite(seen), host: hostname() },
    reason: '',
  };
}

/** In a container, the user often has no name. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.getuid?.());
  }
}
