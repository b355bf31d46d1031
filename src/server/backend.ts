import type { Client } from '@temporalio/client';
import type { Backend } from '../api/backend.js';
import { Intake } from '../api/intake.js';
import { inNamespace } from '../app/namespace-guards.js';
import { withRetired } from '../app/retired.js';
import { longestWarningMs } from '../config/guards.js';
import type { LatestSiteFile } from '../config/live-site-file.js';
import type { SiteFile } from '../config/site-file.js';
import { updaterTimings } from '../config/updaters.js';
import { digestOf } from '../core/hash.js';
import type { Policy } from '../core/ledger/messages.js';
import { Refusal } from '../core/refusal.js';
import { retiredKnownForMs } from '../core/site/retired.js';
import { createKeyring } from '../drivers/keyring.js';
import type { OpenRecord } from './open-record.js';
import type { OpenSite } from './open-site.js';
import { workDefaultsOf } from './work-defaults.js';

/** Roles, keys, the calendar, budgets, checks and default manifests follow the file as it is edited. Everything else is as it was at the start. */
export function backendOf(
  latest: () => LatestSiteFile,
  site: OpenSite,
  temporal: Client,
  { store, follower }: OpenRecord,
  tellLedger: Backend['tellLedger'],
): Backend {
  const { safeguard, gpusPerTray, guards } = latest();
  const keyring = createKeyring(() => latest().secrets.keys);
  const { pollIntervalMs: guardPollMs, drain, ...guarding } = safeguard;
  return {
    ...site,
    inventory: withRetired(site.inventory, temporal, retiredKnownForMs({ guardPollMs })),
    guards: inNamespace(site.guards, temporal),
    temporal,
    store,
    follower,
    keyring,
    intake: new Intake(),
    tellLedger,
    get checks() {
      return site.checks;
    },
    get installers() {
      return latest().installers;
    },
    get remediation() {
      return latest().remediation;
    },
    get budget() {
      return latest().budget.maxUnavailable;
    },
    get groupBudgets() {
      return latest().budget.per;
    },
    siteFileAgeMs: () => performance.now() - latest().readAt,
    requireSiteFile() {
      const { broken } = latest();
      if (broken) throw new Refusal('UNAVAILABLE', `no new work starts until the site file is mended: ${broken.why}`);
    },
    calendar: latest,
    timings: {
      ...guarding,
      guardPollMs,
      evictionTimeoutMs: guarding.evictionTimeoutMs + longestWarningMs(guards),
      ...updaterTimings(latest()),
    },
    drain,
    evictionBar: guards.some((guard) => guard.kind === 'nico' && !guard.evictionWipesHosts)
      ? "NICo evicts a tenant by wiping its host, and the site's nico guard does not have evictionWipesHosts"
      : undefined,
    gpusPerTray,
    workDefaults: workDefaultsOf(latest, keyring),
    roles: () => latest().api,
  };
}

export function policyOf({ budget, breaker, admission }: SiteFile): Policy {
  return {
    hasBudget: budget.maxUnavailable !== undefined || budget.per.length > 0,
    budgetDigest: digestOf(budget),
    failuresInARow: breaker.failuresInARow,
    livenessMs: admission.livenessIntervalMs,
  };
}
