import { readBinding, replaceBinding, SITE_ID } from '../app/binding.js';
import { inputOfWork, listOpenWork } from '../app/open-work.js';
import type { Caller } from '../core/audit.js';
import { Refusal } from '../core/refusal.js';
import { someOf } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { log } from '../drivers/log.js';
import type { Backend } from './backend.js';

const DROPS_KEPT = 1000;

/** Lets all the work that has been accepted so far go without a check that has left the site file. */
export async function dropCheck(backend: Backend, name: string, reason: string, caller: Caller): Promise<void> {
  const { temporal } = backend;
  backend.requireSiteFile();
  if (backend.checks.some((check) => check.name === name))
    throw new Refusal('FAILED_PRECONDITION', `name: the site file still has the check ${name}; remove it there first`);
  await requirePromised(backend, name);

  for (let isStored = false; !isStored;) {
    const [stored, at] = [await readBinding(temporal), siteTime()];
    if (!stored) throw new Refusal('UNAVAILABLE', 'the namespace has no site yet; see "mnme doctor"');
    const others = stored.binding.droppedChecks.filter((one) => one.name !== name);
    const binding = { ...stored.binding, droppedChecks: [...others, { name, at }].slice(-DROPS_KEPT) };
    const entry = { at, caller, action: 'drop-check', values: { check: name }, reason };
    isStored = await replaceBinding(temporal, stored, binding, entry);
  }
  await backend.follower.noteSiteAudit(SITE_ID);
  log.warn({ caller: caller.name, check: name, reason }, 'drop-check');
}

/** A misspelt name must not look like a success. */
async function requirePromised({ temporal }: Backend, name: string): Promise<void> {
  const promised = new Set<string>();
  for (const workflowId of await listOpenWork(temporal)) {
    for (const check of (await inputOfWork(temporal, workflowId))?.promised?.checks ?? []) promised.add(check.name);
    if (promised.has(name)) return;
  }
  const others = promised.size > 0 ? `, only ${someOf([...promised], 16)}` : '';
  throw new Refusal('NOT_FOUND', `name: no open work was promised the check ${name}${others}`);
}
