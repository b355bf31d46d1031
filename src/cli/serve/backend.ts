import type { Client } from '@temporalio/client';
import type { Backend } from '../../api/backend.js';
import { Intake } from '../../api/intake.js';
import type { Policy } from '../../core/ledger/messages.js';
import type { WorkDefaults } from '../../core/plan-work.js';
import { Refusal } from '../../core/refusal.js';
import { messageOf } from '../../core/text.js';
import { createKeyring } from '../../drivers/keyring.js';
import { readManifest } from '../read-manifest.js';
import type { OpenSite } from '../site/open-site.js';
import type { SiteFile } from '../site/site-file.js';

/** Roles, keys and default manifests follow the file as it is edited. Everything else is as it was at the start. */
export function backendOf(latest: () => SiteFile, site: OpenSite, temporal: Client): Backend {
  const { rms, safeguard, budget, gpusPerTray } = latest();
  const keyring = createKeyring(() => latest().secrets.keys);
  const { pollIntervalMs: guardPollMs, ...guarding } = safeguard;
  const { pollIntervalMs: rmsPollMs, jobTimeoutMs, unknownTimeoutMs, verifyTimeoutMs } = rms;
  const defaults: WorkDefaults = {
    manifest: (activity) => readDefaultManifest(latest(), activity),
    hasFabricTopology: rms.topologyType !== undefined,
    seal: keyring.seal,
  };
  return {
    ...site,
    temporal,
    keyring,
    intake: new Intake(),
    budget: budget.maxUnavailable,
    timings: { ...guarding, guardPollMs, rmsPollMs, jobTimeoutMs, unknownTimeoutMs, verifyTimeoutMs },
    gpusPerTray,
    workDefaults: defaults,
    roles: () => latest().api,
  };
}

export function policyOf({ budget, breaker, admission }: SiteFile): Policy {
  return {
    hasBudget: budget.maxUnavailable !== undefined,
    failuresInARow: breaker.failuresInARow,
    livenessMs: admission.livenessIntervalMs,
  };
}

export function readDefaultManifest({ manifests }: SiteFile, activity: 'firmware' | 'nvos'): string | undefined {
  const path = manifests[activity];
  try {
    return path && readManifest(path);
  } catch (error) {
    throw new Refusal('FAILED_PRECONDITION', `manifests.${activity}: ${messageOf(error)}`);
  }
}
